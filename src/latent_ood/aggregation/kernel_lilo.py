"""LiLO with a kernel, which combines the layers non-linearly."""

from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor

from latent_ood.aggregation.base import Aggregation
from latent_ood.aggregation.lilo import least_direction, moments, required_examples
from latent_ood.core.checks import Count, Positive

# The features' directions that are kept have at least this share of the largest eigenvalue.
_LEAST_EIGENVALUE = 1e-4
_TEXTS_AT_ONCE = 64


class KernelLilo(Aggregation, kind="kernel_lilo"):
    """z_i = Σ_m c_m exp(−γ ‖x_i − u_m‖² / d̄), where x_i holds coordinate i of the L unit layers.

    LiLO is z_i = aᵀx_i. Here the function of x_i has unit norm in the space of a Gaussian kernel, on Nyström's
    features of `landmarks` points u_m, and minimises the same objective. d̄ is the landmarks' mean squared distance.
    A text costs O(L · width · landmarks).
    """

    gamma: Positive
    landmarks: Count
    points_: Tensor | None = None
    """[landmarks, L]"""
    sharpness_: float = 1.0
    coefficients_: Tensor | None = None

    def __init__(self, *, gamma: float = 1.0, landmarks: int = 32) -> None:
        self.gamma, self.landmarks = gamma, landmarks

    @property
    def needs_ood(self) -> bool:
        return True

    def fit(self, reference: Tensor, ood: Tensor | None = None) -> Self:
        ood, draw = required_examples(ood), torch.Generator().manual_seed(0)
        texts, columns = (torch.randint(size, (self.landmarks,), generator=draw) for size in reference.shape[::2])
        self.points_ = torch.nn.functional.normalize(reference[texts], dim=2)[torch.arange(len(texts)), :, columns]
        among = torch.cdist(self.points_, self.points_).double().square()
        self.sharpness_ = self.gamma / max(float(among.mean()), 1e-12)
        values, vectors = torch.linalg.eigh((-self.sharpness_ * among).exp())
        kept = values > _LEAST_EIGENVALUE * values[-1]
        whitening = vectors[:, kept] / values[kept].sqrt()

        def features(states: Tensor) -> Iterator[Tensor]:
            return (whitening.T @ self._kernel(chunk).double() for chunk in states.split(_TEXTS_AT_ONCE))

        direction = least_direction(moments(features(reference)), moments(features(ood)))
        self.coefficients_ = (whitening @ direction).to(reference.dtype)
        return self

    def __call__(self, states: Tensor) -> Tensor:
        assert self.coefficients_ is not None
        chunks = [states] if torch.compiler.is_exporting() else states.split(_TEXTS_AT_ONCE)
        return torch.cat([self.coefficients_ @ self._kernel(chunk) for chunk in chunks])

    def _kernel(self, states: Tensor) -> Tensor:
        """[texts, landmarks, width]"""
        assert self.points_ is not None
        units = torch.nn.functional.normalize(states, dim=2)
        norms = units.square().sum(1, keepdim=True) + self.points_.square().sum(1, keepdim=True)
        return (self.sharpness_ * (2 * self.points_ @ units - norms)).exp()
