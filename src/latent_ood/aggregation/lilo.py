"""The paper's learnt linear aggregation."""

from collections.abc import Iterable
from typing import Literal, Self

import torch
from torch import Tensor

from latent_ood.aggregation.base import Aggregation
from latent_ood.core.errors import LatentOODError

Objective = Literal["derived", "printed", "l1"]
Moments = tuple[Tensor, Tensor]
# The ℓ1 objective is estimated on this many pairs of each kind, and followed downhill for this many steps.
_PAIRS, _STEPS, _STEP_SIZE = 512, 150, 0.05


class Lilo(Aggregation, kind="lilo"):
    """z = Eᵀa, where E holds the layers scaled to unit length (Marey and Saban).

    The unit vector a minimises the mean squared distances within the reference and within the OOD-train set,
    less the one between them. That is aᵀGa, with G = S_in + S_out − ΔΔᵀ, S = mean(EEᵀ) − Ē Ēᵀ and
    Δ = Ē_in − Ē_out. `objective="printed"` takes G as the paper prints it, without the −Ē Ēᵀ terms.
    `objective="l1"` takes ℓ1 distances for the squared ones, and is solved numerically. Fitting costs
    O(rows · L² · width).
    """

    objective: Objective
    weights_: Tensor | None = None
    """[L]: the vector a."""

    def __init__(self, *, objective: Objective = "derived") -> None:
        self.objective = objective

    @property
    def needs_ood(self) -> bool:
        return True

    def fit(self, reference: Tensor, ood: Tensor | None = None) -> Self:
        ood = required_examples(ood)
        inside, outside = (moments(map(_units, states.split(64))) for states in (reference, ood))
        weights = least_direction(inside, outside, centred=self.objective != "printed")
        if self.objective == "l1":
            weights = _least_in_l1(reference, ood, weights)
        self.weights_ = (weights * weights[weights.abs().argmax()].sign()).to(reference.dtype)
        return self

    def __call__(self, states: Tensor) -> Tensor:
        if self.weights_ is None:
            raise LatentOODError("LiLO has no weights yet: call fit first.")
        return ((self.weights_ / states.norm(dim=2).clamp(min=1e-12))[:, None] @ states)[:, 0]


def required_examples(ood: Tensor | None) -> Tensor:
    if ood is None:
        raise LatentOODError("LiLO learns from OOD examples: pass ood=.")
    return ood


def moments(chunks: Iterable[Tensor]) -> Moments:
    """Ē [L, width] and mean(EEᵀ) [L, L], of matrices E that come in chunks [texts, L, width]."""
    totals, squares, counts = zip(*((c.sum(0), (c @ c.mT).sum(0), len(c)) for c in chunks), strict=True)
    return torch.stack(totals).sum(0) / sum(counts), torch.stack(squares).sum(0) / sum(counts)


def least_direction(inside: Moments, outside: Moments, *, centred: bool = True) -> Tensor:
    """The unit eigenvector of G's least eigenvalue."""
    (mean_in, square_in), (mean_out, square_out) = inside, outside
    gap = mean_in - mean_out
    objective = square_in + square_out - gap @ gap.T
    if centred:
        objective -= mean_in @ mean_in.T + mean_out @ mean_out.T
    return torch.linalg.eigh(objective).eigenvectors[:, 0]


def _units(states: Tensor) -> Tensor:
    return torch.nn.functional.normalize(states.double(), dim=2)


def _least_in_l1(reference: Tensor, ood: Tensor, start: Tensor) -> Tensor:
    """Descent on the unit sphere, along the subgradient. It is not convex, so every single layer is tried too."""
    draw = torch.Generator().manual_seed(0)

    def gaps(one: Tensor, other: Tensor) -> Tensor:
        first, second = (_units(rows[torch.randint(len(rows), (_PAIRS,), generator=draw)]) for rows in (one, other))
        return (first - second).float().transpose(0, 1).flatten(1)

    kinds = ((1, gaps(reference, reference)), (1, gaps(ood, ood)), (-1, gaps(reference, ood)))
    weights = best = torch.cat([start[None].float(), torch.eye(len(start), device=start.device)])
    least = torch.full_like(weights[:, 0], torch.inf)
    for step in range(_STEPS):
        slopes = torch.stack([sign * (weights @ pairs).sign_() @ pairs.T for sign, pairs in kinds]).sum(0)
        values = (slopes * weights).sum(1)  # The objective is homogeneous, so it is aᵀ∇.
        best, least = torch.where((values < least)[:, None], weights, best), least.minimum(values)
        downhill = torch.nn.functional.normalize(values[:, None] * weights - slopes)
        weights = torch.nn.functional.normalize(weights + _STEP_SIZE * (1 - step / _STEPS) * downhill)
    return best[least.argmin()].double()
