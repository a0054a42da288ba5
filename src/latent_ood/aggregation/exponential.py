"""The paper's exponential aggregation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from latent_ood.aggregation.base import Aggregation
from latent_ood.errors import LatentOODError, number

_GRID = (0.001, 0.003, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.25, 0.32)
# Covariance shrinkage takes fourth powers, and float64 ends near exp(709).
_LARGEST_EXPONENT = 160


class AlphaOverflowError(LatentOODError):
    pass


class Exponential(Aggregation):
    """z_i = (1/L) Σ_l expm1(α l h_l,i) (Marey and Saban).

    The paper has exp. The constant changes no distance, and keeping it would lose the digits of a small α.
    `alpha="auto"` lets the detector choose among values across the paper's range.
    """

    def __init__(self, *, alpha: float | str = 0.236) -> None:
        self.alpha = alpha if alpha == "auto" else number("aggregation.alpha (or 'auto')", alpha)

    @property
    def needs_ood(self) -> bool:
        return self.alpha == "auto"

    def candidates(self) -> Sequence[Aggregation]:
        return [Exponential(alpha=alpha) for alpha in _GRID] if self.alpha == "auto" else [self]

    def __call__(self, states: Tensor) -> Tensor:
        if isinstance(self.alpha, str):
            raise LatentOODError("alpha='auto' has no value until a detector is fitted with it.")
        total = states.new_zeros(len(states), states.shape[2], dtype=torch.float64)
        for layer, state in enumerate(states.unbind(1), 1):
            if (exponent := self.alpha * layer * float(state.max())) > _LARGEST_EXPONENT:
                raise AlphaOverflowError(
                    f"aggregation.alpha={self.alpha:g} overflows: α·l·h reaches {exponent:.0f} at layer {layer}, "
                    f"and must stay under {_LARGEST_EXPONENT}. Choose a smaller alpha."
                )
            total += state.to(torch.float64, copy=True).mul_(self.alpha * layer).expm1_()
        return total / states.shape[1]
