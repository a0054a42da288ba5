"""The base of everything that a guard stores: detectors, aggregations, views and their estimators."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self, get_origin, get_type_hints

import torch

from latent_ood.core.checks import checked


@dataclass(frozen=True)
class StoredAs:
    """In a field's annotation: its name in the stored format, which lets the attribute be named freely."""

    name: str


@dataclass(frozen=True)
class DeclaredField:
    stored_as: str
    type: Any


@dataclass(frozen=True)
class Format:
    kind: str
    version: int


class Component:
    """An object whose state is tensors, arrays, JSON values, other components, or lists of these.

    That is all it takes to move one between devices, and to save it without pickle. The package's own components
    declare their format, and a field is checked whenever it is set, by a constructor or by loading:

        class Median(Component, kind="median", version=1):
            centre_: Tensor  # stored as "centre"

    A class from outside the package declares nothing: its attributes are stored as they are.
    """

    config_group: ClassVar[str] = ""
    """The config group that its settings belong to, which messages name."""

    def __init_subclass__(cls, kind: str | None = None, version: int = 1) -> None:
        if kind is not None:
            FORMATS[cls] = Format(kind, version)

    def __setattr__(self, name: str, value: Any) -> None:
        if field := declared_fields(type(self)).get(name):
            value = checked(f"{self.config_group}.{name}".lstrip("."), value, field.type)
        super().__setattr__(name, value)

    def to(self, device: torch.device | str) -> Self:
        vars(self).update({name: _moved(value, device) for name, value in vars(self).items()})
        return self


FORMATS: dict[type[Component], Format] = {Component: Format("component", 1)}


def declaring_class(kind: type[Component]) -> type[Component]:
    """`kind`, or for a class from outside the package, the nearest of its bases that has a format."""
    return next(base for base in kind.__mro__ if base in FORMATS)


def declared_fields(kind: type[Component]) -> dict[str, DeclaredField]:
    """By attribute. A field is stored under the attribute's name, less a final underscore, unless `StoredAs` says."""
    base: type = declaring_class(kind)
    return _fields_of(base)


@cache
def _fields_of(base: type) -> dict[str, DeclaredField]:
    fields = {}
    for name, hint in get_type_hints(base, include_extras=True).items():
        if get_origin(hint) is not ClassVar and not name.startswith("_"):
            renamed = (mark.name for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, StoredAs))
            fields[name] = DeclaredField(next(renamed, name.removesuffix("_")), hint)
    return fields


def _moved(value: Any, device: torch.device | str) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_moved(item, device) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor | Component) else value
