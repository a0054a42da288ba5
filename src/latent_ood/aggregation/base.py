"""What an aggregation is, and the two that have nothing to learn."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor

from latent_ood.core.component import Component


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
