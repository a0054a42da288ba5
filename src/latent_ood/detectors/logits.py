"""Detectors that read a classifier's logits, or a translation's log-probability. None learns anything."""

import torch
from torch import Tensor

from latent_ood.core.checks import Positive
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import Detector


class LogitDetector(Detector):
    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"logits", "softmax"})

    def _score(self, latents: Latents) -> Tensor:
        return self._score_logits(latents.require("logits").double())

    def _score_logits(self, logits: Tensor) -> Tensor:
        raise NotImplementedError


class MSP(LogitDetector, kind="msp"):
    """1 − max softmax (Hendrycks and Gimpel 2017), summed over the other classes so that sure rows do not tie."""

    def _score_logits(self, logits: Tensor) -> Tensor:
        return logits.softmax(1).scatter(1, logits.argmax(1, keepdim=True), 0).sum(1)


class Energy(LogitDetector, kind="energy"):
    """−T · logsumexp(logits / T) (Liu et al. 2020)."""

    temperature: Positive

    def __init__(self, *, temperature: float = 1.0) -> None:
        self.temperature = temperature

    def _score_logits(self, logits: Tensor) -> Tensor:
        return -self.temperature * (logits / self.temperature).logsumexp(1)


class MaxLogit(LogitDetector, kind="max_logit"):
    """−max logits (Hendrycks et al. 2022). It also suits a multi-label head."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"logits"})

    def _score_logits(self, logits: Tensor) -> Tensor:
        return -logits.amax(1)


class Entropy(LogitDetector, kind="entropy"):
    """−Σ p log p of the softmax."""

    def _score_logits(self, logits: Tensor) -> Tensor:
        return torch.special.entr(logits.softmax(1)).sum(1)


class SequenceLogProbability(Detector, kind="sequence_log_probability"):
    """Minus the mean log-probability of a translation's tokens (Guerreiro, Voita and Martins 2023)."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"log_probability"})

    def _score(self, latents: Latents) -> Tensor:
        return -latents.require("log_probability")
