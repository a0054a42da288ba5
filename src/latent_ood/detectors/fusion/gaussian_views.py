"""The views that notice another domain."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.compute.products import stacked_inner
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import finite
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.fusion.views import Column, Family, Sample, View

# The last layer's mean is the best single Gaussian on most corpora, so it counts for this much besides.
_LAST_LAYER_SHARE = 0.2
# Keeps the logarithm finite for a text that sits on a class mean.
_LEAST_SQUARED_DISTANCE = 1e-3


class LayerGaussians(View, kind="layer_gaussians"):
    """log min_c (h − μ_c)ᵀ Σ⁻¹ (h − μ_c), for each layer and pooling h. A row costs O(layers · d²)."""

    cls_layers_: list[int]
    mean_layers_: list[int]
    centres_: Tensor
    """[columns, 1, width]"""
    whitenings_: Tensor
    """[columns, width, width]"""
    means_: Tensor
    """[columns, classes, width], whitened."""
    mean_norms_: Tensor
    """[columns, 1, classes]: their squared lengths."""

    @property
    def columns(self) -> list[Column]:
        names = [f"{pooling} {layer}" for pooling, layer in self._states]
        shares = [(1 - _LAST_LAYER_SHARE) / len(names)] * len(names)
        shares[-1] += _LAST_LAYER_SHARE
        return [
            Column(name, Family.GAUSSIANS, share, short_discount=1) for name, share in zip(names, shares, strict=True)
        ]

    def fit(self, sample: Sample) -> Self:
        layers = list(range(sample.reference.mean.shape[1]))
        # The first token's embedding is the same in every text, so it has no view.
        self.cls_layers_, self.mean_layers_ = (layers[1:], layers) if sample.with_wording else ([], layers[-1:])
        gaussians = [TiedGaussians().fit(finite(sample.states(*state)), sample.classes) for state in self._states]
        self.centres_ = torch.stack([fitted.centre_ for fitted in gaussians])[:, None]
        self.whitenings_ = torch.stack([fitted.whitening_ for fitted in gaussians])
        self.means_ = torch.stack([fitted.means_ for fitted in gaussians])
        self.mean_norms_ = self.means_.square().sum(2)[:, None]
        return self

    def __call__(self, latents: Latents) -> Tensor:
        states = torch.stack([getattr(latents, pooling)[:, layer] for pooling, layer in self._states]).to(self.centres_)
        whitened = stacked_inner(states - self.centres_, self.whitenings_)
        to_nearest = (self.mean_norms_ - 2 * stacked_inner(whitened, self.means_)).amin(2)
        return (whitened.norm(dim=2).square() + to_nearest).clamp(min=_LEAST_SQUARED_DISTANCE).log().T

    @property
    def _states(self) -> list[tuple[str, int]]:
        return [("cls", layer) for layer in self.cls_layers_] + [("mean", layer) for layer in self.mean_layers_]
