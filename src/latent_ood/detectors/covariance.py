"""Shrunk covariances, whitening, and class Gaussians that share one covariance."""

from collections.abc import Iterator
from typing import Literal, Self

import torch
from torch import Tensor

from latent_ood.compute.products import gram, inner
from latent_ood.core.checks import Share
from latent_ood.core.component import Component
from latent_ood.detectors.classes import class_means

Shrinkage = Share | Literal["auto"]
# LayerNorm leaves a direction with no variance, where float32 holds only rounding error.
_LEAST_SHRINKAGE = 1e-6


def scatter(vectors: Tensor, means: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance S of rows about their class means, and the mean of ‖x‖⁴ about them, in float64."""
    norms = []

    def centred() -> Iterator[Tensor]:
        for chunk, ids in zip(vectors.split(1024), classes.split(1024), strict=True):
            offsets = means.index_select(0, ids).sub_(chunk)
            norms.append(offsets.norm(dim=1))
            yield offsets

    return gram(centred()) / len(vectors), torch.cat(norms).double().pow(4).mean()


def covariance(vectors: Tensor, means: Tensor, classes: Tensor, shrinkage: Shrinkage = "auto") -> Tensor:
    """(1 − s) S + s (tr S / d) I, with Ledoit and Wolf's (2004) s for "auto"."""
    sample, fourth = scatter(vectors, means, classes)
    width = len(sample)
    scale = float(sample.trace()) / width
    if not scale:  # Every row equals its class's mean.
        return torch.eye(width, dtype=sample.dtype, device=sample.device)
    if isinstance(shrinkage, str):
        square = float(sample.square().sum())
        noise, signal = (float(fourth) - square) / len(vectors), square - width * scale**2
        # With two rows the estimate of the noise is zero, where nothing at all is known.
        shrinkage = (
            max(min(noise / signal, 1), _LEAST_SHRINKAGE) if signal > 0 and noise > 1e-6 * square / len(vectors) else 1
        )
    sample *= 1 - shrinkage
    sample.diagonal().add_(shrinkage * scale)
    return sample


def whitening(matrix: Tensor, shrinkage: Shrinkage = "auto") -> Tensor:
    """W [d, d] such that ‖Wx‖² = xᵀ Σ⁻¹ x; without shrinkage, through the pseudo-inverse."""
    if shrinkage:
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed:
            identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
            return torch.linalg.solve_triangular(factor, identity, upper=False).contiguous()
    # On the correlations, so that a dimension's scale does not decide whether it is kept.
    spread = matrix.diagonal().sqrt().clamp(min=1e-150)
    values, axes = torch.linalg.eigh(matrix / spread / spread[:, None])
    kept = values > 1e-7 * values[-1]
    return (torch.where(kept, values.rsqrt(), 0)[:, None] * axes.T * (spread > 1e-150) / spread).contiguous()


class TiedGaussians(Component, kind="tied_gaussians"):
    """A mean for each class, and one covariance. Whitened once, so a row costs O(d² + classes · d)."""

    centre_: Tensor
    whitening_: Tensor
    means_: Tensor
    """[classes, width], whitened."""
    background_: Tensor | None = None
    """For relative distances: the axes along which one Gaussian over all rows is wider."""

    def fit(self, vectors: Tensor, classes: Tensor, shrinkage: Shrinkage = "auto", relative: bool = False) -> Self:
        means = class_means(vectors, classes)
        shares = (classes.bincount() / len(classes)).to(means.dtype)
        self.centre_ = shares @ means
        within = covariance(vectors, means, classes, shrinkage)
        self.whitening_ = whitening(within, shrinkage).to(vectors.dtype)
        self.means_ = self.whiten(means)
        if relative:
            # The background's covariance is within + between: I + MᵀPM once whitened. Its inverse differs from
            # I only along the few axes of the class means, which is all that has to be kept.
            _, spread, axes = torch.linalg.svd(self.means_.double() * shares.sqrt()[:, None], full_matrices=False)
            self.background_ = (axes * (spread / (1 + spread**2).sqrt())[:, None]).to(vectors.dtype).contiguous()
        return self

    def whiten(self, vectors: Tensor) -> Tensor:
        return inner(vectors - self.centre_, self.whitening_)

    def squared_distance(self, whitened: Tensor, classes: Tensor | None = None) -> Tensor:
        """To each row's given class, or to its nearest."""
        classes = self.nearest(whitened) if classes is None else classes
        return (whitened - self.means_[classes]).norm(dim=1).square()

    def relative_distances(self, whitened: Tensor) -> Tensor:
        """d_c² − d_0², [rows, classes]. The large ‖w‖² of both cancels before anything is rounded."""
        assert self.background_ is not None
        explained = inner(whitened, self.background_).square().sum(1, keepdim=True)
        return explained + self.less_own_norm(whitened)

    def nearest(self, whitened: Tensor) -> Tensor:
        return self.less_own_norm(whitened).argmin(1)

    def less_own_norm(self, whitened: Tensor) -> Tensor:
        """d_c² − ‖w‖², [rows, classes]."""
        return inner(whitened, -2 * self.means_, self.means_.square().sum(1))
