"""The kinds of value that settings and stored fields may hold, checked by pydantic."""

from collections.abc import Collection, Iterable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from latent_ood.core.errors import LatentOODError, suggestion

Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more")]
Seed = Annotated[int, Field(ge=0, description="a whole number, 0 or more")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, description="a number above 0")]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False, description="a number from 0")]
Share = Annotated[float, Field(ge=0, le=1, description="a number from 0 to 1")]
Rate = Annotated[float, Field(gt=0, lt=1, description="a number above 0 and below 1")]

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a text", NoneType: "null"}


def checked(name: str, value: Any, kind: Any) -> Any:
    """`value`, if it is of the type `kind`. Otherwise an error that says what `name` must be."""
    if type(value).__module__ == "numpy" and value.ndim == 0:
        value = value.item()
    try:
        return _adapter(kind).validate_python(value, strict=True)
    except ValidationError:
        raise LatentOODError(f"{name} must be {_described(kind)}, not {repr(value)[:80]}.") from None


def check_fields(settings: Any, prefix: str = "") -> None:
    """Check each field of a frozen dataclass against its annotation."""
    owner: type = type(settings)
    for name, kind in _annotations(owner).items():
        object.__setattr__(settings, name, checked(prefix + name, getattr(settings, name), kind))


def require_known(names: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in names:
        if name not in known:
            raise LatentOODError(f"{owner} has no setting {name!r}.{suggestion(name, known)}")


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


@cache
def _adapter(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))


def _described(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        said = (part.description for part in parts if isinstance(part, FieldInfo) and part.description)
        return next(said, None) or _described(parts[0])
    if origin in (Union, UnionType):
        return ", or ".join(map(_described, parts))
    if origin is Literal:
        return f"one of {', '.join(map(str, parts))}" if len(parts) > 1 else str(parts[0])
    return _WORDS.get(kind) or f"a {getattr(kind, '__name__', kind)}"
