"""The views of a translation. On development rows, attention found far more hallucinations than probability."""

from torch import Tensor

from latent_ood.core.latents import Latents
from latent_ood.detectors.fusion.views import Column, Family, View
from latent_ood.detectors.wasserstein import distance_to_uniform

_ATTENTION_SHARE = 7 / 8


class AttentionSpread(View, kind="attention_spread"):
    """½‖π − u‖₁ of the cross-attention, as `WassToUniform`."""

    family = Family.TRANSLATION

    @property
    def columns(self) -> list[Column]:
        return [Column("attention")]

    def __call__(self, latents: Latents) -> Tensor:
        return distance_to_uniform(latents.require("attention"), latents.require("lengths")).float()[:, None]

    def shares(self, standard: Tensor) -> Tensor:
        return standard.new_tensor([_ATTENTION_SHARE])


class LogProbability(View, kind="log_probability"):
    """Minus the mean log-probability of the translation's tokens."""

    family = Family.TRANSLATION

    @property
    def columns(self) -> list[Column]:
        return [Column("log-probability")]

    def __call__(self, latents: Latents) -> Tensor:
        return -latents.require("log_probability")[:, None]

    def shares(self, standard: Tensor) -> Tensor:
        return standard.new_tensor([1 - _ATTENTION_SHARE])
