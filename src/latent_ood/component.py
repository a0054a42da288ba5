"""The base of everything that a guard stores: detectors, aggregations and their estimators."""

from typing import Any, Self

import torch


class Component:
    """An object whose attributes are tensors, JSON values, other components, or lists of these.

    That is all it takes to move one between devices, and to save it without pickle.
    """

    def to(self, device: torch.device | str) -> Self:
        vars(self).update({name: _moved(value, device) for name, value in vars(self).items()})
        return self


def _moved(value: Any, device: torch.device | str) -> Any:
    if isinstance(value, list):
        return [_moved(item, device) for item in value]
    return value.to(device) if isinstance(value, torch.Tensor | Component) else value
