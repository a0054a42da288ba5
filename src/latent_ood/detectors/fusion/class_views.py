"""The views that notice a new class among known ones. Both work in the joint space, and count alike."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.compute.products import gram, inner
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import CHUNK_ROWS
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.fusion.views import Column, Family, Sample, View, joint, spaces

# Fitting costs O(rows · landmarks²), and more than these changed little.
_LANDMARKS = 2048
_RIDGE = 0.1
# Added to the diagonal, outright and as a share of its mean, so that equal landmarks leave it invertible.
_JITTER, _RELATIVE_JITTER = 1e-3, 1e-6


class _ClassView(View):
    family = Family.CLASSES
    with_wording_: bool

    def shares(self, standard: Tensor) -> Tensor:
        return standard.new_tensor([0.5])

    def _joint(self, latents: Latents) -> Tensor:
        return joint(*spaces(latents.mean), self.with_wording_)


class RelativeDistance(_ClassView, kind="relative_distance"):
    """min_c d_c² − d_0², as `RelativeMahalanobis`."""

    gaussians_: TiedGaussians

    @property
    def columns(self) -> list[Column]:
        return [Column("relative Mahalanobis")]

    def fit(self, sample: Sample) -> Self:
        self.with_wording_ = sample.with_wording
        self.gaussians_ = TiedGaussians().fit(sample.joint, sample.classes, relative=True)
        return self

    def __call__(self, latents: Latents) -> Tensor:
        return self.gaussians_.relative_distances(self.gaussians_.whiten(self._joint(latents))).amin(1, keepdim=True)


class KernelRidge(_ClassView, kind="kernel_ridge"):
    """Minus the top output of a Nyström kernel ridge regression onto one-hot classes, with k = exp(2 (cos − 1))."""

    landmarks_: Tensor
    """[landmarks, width]: evenly spaced reference rows."""
    coefficients_: Tensor
    """[classes, landmarks]"""

    @property
    def columns(self) -> list[Column]:
        return [Column("kernel ridge")]

    def fit(self, sample: Sample) -> Self:
        rows, count = sample.joint, min(len(sample.rows), _LANDMARKS)
        self.with_wording_ = sample.with_wording
        self.landmarks_ = rows[torch.linspace(0, len(rows) - 1, count).round().long()]
        # In float32, the Gram matrix of near-equal landmarks holds more rounding error than the ridge can absorb.
        landmarks = self.landmarks_.double()
        normal = _RIDGE * _kernel(landmarks, landmarks)
        targets = normal.new_zeros(int(sample.classes.max()) + 1, count)
        for chunk, classes in zip(rows.split(CHUNK_ROWS), sample.classes.split(CHUNK_ROWS), strict=True):
            kernel = _kernel(chunk.double(), landmarks)
            normal += gram([kernel])
            targets.index_add_(0, classes, kernel)
        normal.diagonal().add_(_JITTER + _RELATIVE_JITTER * normal.diagonal().mean())
        self.coefficients_ = torch.linalg.solve(normal, targets.T).T.to(rows.dtype).contiguous()
        return self

    def __call__(self, latents: Latents) -> Tensor:
        return -inner(_kernel(self._joint(latents), self.landmarks_), self.coefficients_).amax(1, keepdim=True)


def _kernel(rows: Tensor, landmarks: Tensor) -> Tensor:
    return inner(rows, landmarks).sub_(1).mul_(2).exp_()
