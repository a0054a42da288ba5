"""Components on disk as JSON and safetensors. Nothing is unpickled, and nothing is imported on a file's say."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash
from pydantic import BaseModel, ConfigDict

from latent_ood.core.component import FORMATS, Component, declared_fields, declaring_class
from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.storage.files import checksum

FORMAT = 2
DESCRIPTION, TENSORS = "guard.json", "guard.safetensors"

Migration = Callable[[dict[str, Any], Mapping[str, str]], dict[str, Any]]
"""From format 1's content, and the kind that each trusted class builds on, to today's content."""


class _Entry(BaseModel):
    """One stored component."""

    model_config = ConfigDict(extra="forbid", strict=True)
    kind: str
    version: int
    fields: dict[str, Any]
    outside_class: str | None = None
    attributes: dict[str, Any] = {}
    """What an outside class holds besides the fields of its base."""


class _UnreadableError(LatentOODError):
    """The files are sound, but hold something that this release or this caller does not know."""


def write(folder: Path, content: dict[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}
    encoded = _encoded_items(content, "", tensors)
    safetensors.torch.save_file(tensors, folder / TENSORS)
    description = {"format": FORMAT, "checksum": _checksum(encoded, folder), "content": encoded}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")
    (folder / TENSORS).chmod((folder / DESCRIPTION).stat().st_mode)  # safetensors ignores the umask.


def read(folder: Path, from_format_1: Migration, trusted: Iterable[type] = ()) -> dict[str, Any]:
    if not (folder / DESCRIPTION).is_file():
        raise LatentOODError(f"{folder} is not a guard: it has no {DESCRIPTION}. Make one with latent-ood fit.")
    outside = {_import_path(kind): kind for kind in trusted if issubclass(kind, Component)}
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise _UnreadableError(
                f"has format version {description['format']}, and this release reads up to {FORMAT}. Upgrade "
                "latent-ood."
            )
        content = description["content"]
        if description["checksum"] != _checksum(content, folder):
            raise ValueError("its files do not match their checksum")
        if description["format"] == 1:
            content = from_format_1(content, {name: FORMATS[declaring_class(c)].kind for name, c in outside.items()})
        # Read, not mapped: the files may be replaced while the guard is serving.
        tensors = safetensors.torch.load((folder / TENSORS).read_bytes())
        return {name: _decoded(value, tensors, outside) for name, value in content.items()}
    except _UnreadableError as error:
        raise LatentOODError(f"The guard {folder} {error}") from None
    except (OSError, ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError) as error:
        raise LatentOODError(f"The guard {folder} is damaged ({first_line(error)}). Restore or refit it.") from error


def _checksum(encoded: Any, folder: Path) -> str:
    return xxhash.xxh3_128_hexdigest((json.dumps(encoded, sort_keys=True) + checksum(folder / TENSORS)).encode())


def _import_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _encoded_items(items: Mapping[str, Any], path: str, tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    return {name: _encoded(item, f"{path}.{name}".lstrip("."), tensors) for name, item in items.items()}


def _encoded(value: Any, path: str, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        tensors[path] = value.detach().to("cpu", copy=True).contiguous()
        return {"tensor": path}
    if isinstance(value, np.ndarray):
        tensors[path] = torch.tensor(value)
        return {"array": path}
    if isinstance(value, Component):
        return _entry_of(value, path, tensors).model_dump(exclude_defaults=True)
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"fields": _encoded_items(value, path, tensors)}
    if isinstance(value, tuple):
        return {"tuple": _encoded(list(value), path, tensors)}
    if isinstance(value, list):
        return [_encoded(item, f"{path}.{at}", tensors) for at, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    raise LatentOODError(f"{path} is a {type(value).__name__}, which cannot be saved. Keep it as a tensor.")


def _entry_of(component: Component, path: str, tensors: dict[str, torch.Tensor]) -> _Entry:
    kind, state = type(component), vars(component)
    base, declared = declaring_class(kind), declared_fields(kind)
    fields = {field.stored_as: state[name] for name, field in declared.items() if name in state}
    # What the base annotates and does not store, such as its device, belongs to the running process.
    transient = {name for parent in base.__mro__ for name in vars(parent).get("__annotations__", ())}
    others = {name: value for name, value in state.items() if name not in transient}
    if others and kind is base:
        raise TypeError(f"{kind.__name__} holds {', '.join(others)}, which it does not declare.")
    return _Entry(
        **vars(FORMATS[base]),
        fields=_encoded_items(fields, path, tensors),
        outside_class=None if kind is base else _import_path(kind),
        attributes=_encoded_items(others, f"{path}.attributes", tensors),
    )


def _decoded(value: Any, tensors: dict[str, torch.Tensor], outside: Mapping[str, type[Component]]) -> Any:
    def decoded_items(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decoded(item, tensors, outside) for name, item in items.items()}

    if isinstance(value, list):
        return [_decoded(item, tensors, outside) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    if "array" in value:
        return tensors[value["array"]].numpy()
    if "tuple" in value:
        return tuple(_decoded(value["tuple"], tensors, outside))
    if "kind" not in value:
        return decoded_items(value["fields"])
    entry = _Entry.model_validate(value)
    kind = _class_of(entry, outside)
    component, fields = object.__new__(kind), decoded_items(entry.fields)
    vars(component).update(decoded_items(entry.attributes))
    for name, field in declared_fields(kind).items():
        if field.stored_as in fields:
            setattr(component, name, fields.pop(field.stored_as))
        elif not hasattr(kind, name) and entry.outside_class is None:  # An outside class may not use them all.
            raise ValueError(f"its {entry.kind} lacks the field {field.stored_as!r}")
    if fields:
        raise ValueError(f"its {entry.kind} has the unknown field {min(fields)!r}")
    return component


def _class_of(entry: _Entry, outside: Mapping[str, type[Component]]) -> type[Component]:
    if entry.outside_class is not None and entry.outside_class not in outside:
        raise _UnreadableError(
            f"uses the class {entry.outside_class}, which is not part of latent-ood. If you trust it, name it in "
            "trusted_classes."
        )
    known = {(form.kind, form.version): kind for kind, form in FORMATS.items()}
    if (entry.kind, entry.version) not in known:
        raise _UnreadableError(
            f"holds version {entry.version} of {entry.kind!r}, which this release does not know. Upgrade latent-ood."
        )
    return outside[entry.outside_class] if entry.outside_class else known[entry.kind, entry.version]
