"""What an aggregation is, and those that have nothing to learn."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.core.errors import LatentOODError


class Aggregation(Component, kind="aggregation"):
    """Maps states [texts, L, width], of layers 1 to L, to vectors [texts, width]."""

    config_group = "aggregation"

    @property
    def needs_ood(self) -> bool:
        return False

    def candidates(self) -> Sequence["Aggregation"]:
        """The settings among which a detector should choose on held-back rows."""
        return [self]

    def fit(self, reference: Tensor, ood: Tensor | None = None) -> Self:
        return self

    def __call__(self, states: Tensor) -> Tensor:
        raise NotImplementedError


class Mean(Aggregation, kind="mean"):
    """z = (1/L) Σ_l h_l (Colombo et al. 2022)."""

    def __call__(self, states: Tensor) -> Tensor:
        return states.mean(1)


class Last(Aggregation, kind="last"):
    """z = h_L."""

    def __call__(self, states: Tensor) -> Tensor:
        return states[:, -1]


class Layer(Aggregation, kind="layer"):
    """z = h_l, for a layer l counted from 1, or from the last as -1."""

    layer: int

    def __init__(self, *, layer: int = 1) -> None:
        self.layer = layer

    def fit(self, reference: Tensor, ood: Tensor | None = None) -> Self:
        if not 1 <= abs(self.layer) <= reference.shape[1]:
            raise LatentOODError(f"aggregation.layer is {self.layer}, and the layers are 1 to {reference.shape[1]}.")
        return self

    def __call__(self, states: Tensor) -> Tensor:
        return states[:, self.layer - (self.layer > 0)]
