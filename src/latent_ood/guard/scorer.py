"""A whole guard as one module of tensor operations."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from latent_ood.backbone.batching import Batch
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.detectors.fusion.views import windows_from
from latent_ood.encoders import Encoder, TransformerEncoder

Outputs = tuple[Tensor, ...]
"""The fields of a `Judgement`."""


class VectorScorer(nn.Module):
    def __init__(self, calibrated: CalibratedDetector) -> None:
        super().__init__()
        self.calibrated = calibrated

    def forward(self, vectors: Tensor) -> Outputs:
        return tuple(self.calibrated(Latents.of_vectors(vectors)))


class TokenScorer(nn.Module):
    def __init__(self, encoder: TransformerEncoder, calibrated: CalibratedDetector) -> None:
        super().__init__()
        self.transformer, self.calibrated = encoder.module, calibrated
        self.added_tokens = encoder.module.batcher.max_length - encoder.module.batcher.room
        self.takes_questions = bool(calibrated.passages_ and calibrated.passages_.questions_)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, characters: Tensor) -> Outputs:
        """The first two are [texts, tokens], padded on the right. The third is `characters_of` the texts."""
        lengths = attention_mask.sum(1)
        batch = Batch(rows=lengths, ids=input_ids, lengths=lengths, truncated=lengths < 0)
        latents = replace(self.transformer.latents(batch), characters=characters)
        windows = windows_from(latents.mean, torch.ones_like(lengths), lengths - self.added_tokens)
        return tuple(self.calibrated(latents, windows if self.takes_questions else None))


def scorer(encoder: Encoder, calibrated: CalibratedDetector) -> nn.Module:
    """A module that checks nothing and branches on no value, so that `torch.export` accepts it."""
    if encoder.translates:
        raise LatentOODError("A guard on a translation model generates text, so it is no pure tensor function.")
    if not calibrated.detector.exportable:
        name = type(calibrated.detector).__name__
        raise LatentOODError(f"{name}, as set up here, branches on values, so it cannot be exported. Fusion can.")
    return TokenScorer(encoder, calibrated) if isinstance(encoder, TransformerEncoder) else VectorScorer(calibrated)
