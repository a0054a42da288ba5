"""The views of a translation. On development rows, meaning found most hallucinations, and probability fewest."""

from torch import Tensor

from latent_ood.core.latents import Latents
from latent_ood.detectors.fusion.views import Column, Family, View
from latent_ood.detectors.wasserstein import distance_to_uniform

_ATTENTION_SHARE = 7 / 8
_REPETITION_SHARE, _MEANING_SHARE = 0.55, 1.45


class AttentionSpread(View, kind="attention_spread"):
    """½‖π − u‖₁ of the cross-attention, as `WassToUniform`."""

    @property
    def columns(self) -> list[Column]:
        return [Column("attention", Family.TRANSLATION, _ATTENTION_SHARE, short_discount=None)]

    def __call__(self, latents: Latents) -> Tensor:
        return distance_to_uniform(latents.require("attention"), latents.require("lengths")).float()[:, None]


class LogProbability(View, kind="log_probability"):
    """Minus the mean log-probability of the translation's tokens."""

    @property
    def columns(self) -> list[Column]:
        return [Column("log-probability", Family.TRANSLATION, 1 - _ATTENTION_SHARE, short_discount=None)]

    def __call__(self, latents: Latents) -> Tensor:
        return -latents.require("log_probability")[:, None]


class Repetition(View, kind="repetition"):
    """How much more of a translation is repeated words than of its source, or 0."""

    @property
    def columns(self) -> list[Column]:
        return [Column("repeated words", Family.TRANSLATION, _REPETITION_SHARE, short_discount=None)]

    def __call__(self, latents: Latents) -> Tensor:
        return latents.require("repetition").clamp(min=0)[:, None]


class Disagreement(View, kind="disagreement"):
    """Minus the cosine between the meanings of a translation and its source."""

    @property
    def columns(self) -> list[Column]:
        return [Column("meaning", Family.TRANSLATION, _MEANING_SHARE, short_discount=None)]

    def __call__(self, latents: Latents) -> Tensor:
        return -latents.require("agreement")[:, None]
