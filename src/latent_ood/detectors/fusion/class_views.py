"""The views that measure against each class's mean."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.compute.products import inner
from latent_ood.core.latents import Latents, widened
from latent_ood.detectors.base import CHUNK_ROWS
from latent_ood.detectors.classes import class_means
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.fusion.views import Column, Family, Sample, View
from latent_ood.detectors.neighbours import unit


class MeanOverLayers(View, kind="mean_over_layers"):
    """min_c d_c² − d_0², as `RelativeMahalanobis`, on the mean over tokens and layers."""

    gaussians_: TiedGaussians

    @property
    def columns(self) -> list[Column]:
        return [Column("relative Mahalanobis", Family.CLASSES, 0.3)]

    def fit(self, sample: Sample) -> Self:
        chunks = (sample.reference.mean[rows].to(sample.classes.device) for rows in sample.rows.split(CHUNK_ROWS))
        self.gaussians_ = TiedGaussians().fit(torch.cat(list(map(_averaged, chunks))), sample.classes, relative=True)
        return self

    def __call__(self, latents: Latents) -> Tensor:
        return self.gaussians_.relative_distances(self.gaussians_.whiten(_averaged(latents.mean))).amin(1, keepdim=True)


def _averaged(mean: Tensor) -> Tensor:
    return widened(mean[:, 1:]).mean(1)


class ClassCentres(View, kind="class_centres"):
    """Minus the largest mean cosine to the rows of one class, on the last layer."""

    centres_: Tensor

    @property
    def columns(self) -> list[Column]:
        return [Column("class centre", Family.NEIGHBOURS, 0.13, short_discount=0.5)]

    def fit(self, sample: Sample) -> Self:
        self.centres_ = class_means(sample.spaces[1], sample.classes)
        return self

    def __call__(self, latents: Latents) -> Tensor:
        return -inner(unit(widened(latents.mean[:, -1])), self.centres_).amax(1, keepdim=True)
