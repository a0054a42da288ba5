"""The paper's learnt linear aggregation."""

from typing import Literal, Self

import torch
from torch import Tensor

from latent_ood.aggregation.base import Aggregation
from latent_ood.core.errors import LatentOODError


class Lilo(Aggregation, kind="lilo"):
    """z = Eᵀa, where E holds the layers scaled to unit length (Marey and Saban).

    The unit vector a minimises the mean squared distances within the reference and within the OOD-train set,
    less the one between them. That is aᵀGa, with G = S_in + S_out − ΔΔᵀ, S = mean(EEᵀ) − Ē Ēᵀ and
    Δ = Ē_in − Ē_out. `objective="printed"` takes G as the paper prints it, without the −Ē Ēᵀ terms.
    Fitting costs O(rows · L² · width).
    """

    objective: Literal["derived", "printed"]
    weights_: Tensor | None = None
    """[L]: the vector a."""

    def __init__(self, *, objective: Literal["derived", "printed"] = "derived") -> None:
        self.objective = objective

    @property
    def needs_ood(self) -> bool:
        return True

    def fit(self, reference: Tensor, ood: Tensor | None = None) -> Self:
        if ood is None:
            raise LatentOODError("LiLO learns from OOD examples: pass ood=.")
        (mean_in, square_in), (mean_out, square_out) = _moments(reference), _moments(ood)
        gap = mean_in - mean_out
        objective = square_in + square_out - gap @ gap.T
        if self.objective == "derived":
            objective -= mean_in @ mean_in.T + mean_out @ mean_out.T
        weights = torch.linalg.eigh(objective).eigenvectors[:, 0]
        self.weights_ = (weights * weights[weights.abs().argmax()].sign()).to(reference.dtype)
        return self

    def __call__(self, states: Tensor) -> Tensor:
        if self.weights_ is None:
            raise LatentOODError("LiLO has no weights yet: call fit first.")
        return ((self.weights_ / states.norm(dim=2).clamp(min=1e-12))[:, None] @ states)[:, 0]


def _moments(states: Tensor) -> tuple[Tensor, Tensor]:
    """Ē [L, width] and mean(EEᵀ) [L, L]."""
    _, layers, width = states.shape
    total = states.new_zeros(layers, width, dtype=torch.float64)
    square = total.new_zeros(layers, layers)
    for chunk in states.split(64):
        units = torch.nn.functional.normalize(chunk.double(), dim=2)
        total += units.sum(0)
        square += (units @ units.mT).sum(0)
    return total / len(states), square / len(states)
