"""The paper's exponential aggregation."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from torch import Tensor

from latent_ood.aggregation.base import Aggregation
from latent_ood.core.checks import Positive
from latent_ood.core.errors import LatentOODError

_GRID = (0.001, 0.003, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.25, 0.32)
# Covariance shrinkage takes fourth powers, and float64 ends near exp(709).
_LARGEST_EXPONENT = 160


class AlphaOverflowError(LatentOODError):
    pass


class Exponential(Aggregation, kind="exponential"):
    """z_i = (1/L) Σ_l expm1(α l h_l,i) (Marey and Saban).

    The paper has exp. The constant changes no distance, and keeping it would lose the digits of a small α.
    `alpha="auto"` lets the detector choose among values across the paper's range.
    """

    alpha: Positive | Literal["auto"]

    def __init__(self, *, alpha: float | Literal["auto"] = 0.236) -> None:
        self.alpha = alpha

    @property
    def needs_ood(self) -> bool:
        return self.alpha == "auto"

    def candidates(self) -> Sequence[Aggregation]:
        return [Exponential(alpha=alpha) for alpha in _GRID] if self.alpha == "auto" else [self]

    def fit(self, reference: Tensor, ood: Tensor | None = None) -> Self:
        exponents = self._scales(reference) * reference.amax((0, 2))
        if exponents.max() > _LARGEST_EXPONENT:
            raise AlphaOverflowError(
                f"aggregation.alpha={self.alpha:g} overflows: α·l·h reaches {exponents.max():.0f} at layer "
                f"{exponents.argmax() + 1}, and must stay under {_LARGEST_EXPONENT}. Choose a smaller alpha."
            )
        return self

    def __call__(self, states: Tensor) -> Tensor:
        """A row that overflows is infinite."""
        total = states.new_zeros(states.shape[0], states.shape[2], dtype=torch.float64)
        scales = self._scales(states)
        for scale, state in zip(scales, states.unbind(1), strict=True):
            total += state.to(torch.float64, copy=True).mul_(scale).expm1_()
        overflows = (states.amax(2) * scales).amax(1, keepdim=True) > _LARGEST_EXPONENT
        return (total / states.shape[1]).masked_fill_(overflows, torch.inf)

    def _scales(self, states: Tensor) -> Tensor:
        """α·l for each layer."""
        if isinstance(self.alpha, str):
            raise LatentOODError("alpha='auto' has no value until a detector is fitted with it.")
        return self.alpha * torch.arange(1, states.shape[1] + 1, dtype=torch.float64, device=states.device)
