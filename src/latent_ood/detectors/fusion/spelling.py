"""A text's character n-grams as a dense vector, by tensor operations alone."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.detectors.neighbours import unit

# An n-gram's bucket is Σ multiplier · byte, modulo a prime. Bucket 0 stands for padding.
_MULTIPLIERS, _BUCKETS = (40503, 27191, 58339, 12347, 50021), 65521
# Buckets are summed with mixed signs into this many dimensions, which moves a cosine by about 1/√width.
_WIDTH = 1024
_CHUNK_ROWS = 1024


class Spelling(Component, kind="spelling"):
    """The unit TF-IDF vector of a text's 2- to 5-grams of bytes. An n-gram that the reference lacks weighs most."""

    weights_: Tensor
    """[buckets]: 1 + ln((1 + n) / (1 + df)), with the bucket's sign."""

    def fit(self, characters: Tensor) -> Self:
        frequency = torch.zeros(_BUCKETS, dtype=torch.long, device=characters.device)
        for chunk in characters.split(_CHUNK_ROWS):
            ordered = _buckets(chunk).sort(1).values
            ordered[:, 1:] *= ordered.diff(dim=1) > 0  # Once for each text.
            frequency += ordered.flatten().bincount(minlength=_BUCKETS)
        signs = 1 - 2 * (torch.arange(_BUCKETS, device=characters.device) // _WIDTH % 2)
        self.weights_ = signs * (1 + ((1 + len(characters)) / (1 + frequency)).log())
        self.weights_[0] = 0
        return self

    def __call__(self, characters: Tensor) -> Tensor:
        buckets = _buckets(characters)
        sums = self.weights_.new_zeros(buckets.shape[0], _WIDTH).scatter_add(
            1, buckets % _WIDTH, self.weights_[buckets]
        )
        return unit(sums)


def _buckets(characters: Tensor) -> Tensor:
    """[texts, 4 · bytes]."""
    padded = torch.nn.functional.pad(characters.int(), (0, len(_MULTIPLIERS) - 1))
    windows = torch.stack([padded[:, at : at + characters.shape[1]] for at in range(len(_MULTIPLIERS))], dim=1)
    sums = (windows * windows.new_tensor(_MULTIPLIERS)[:, None]).cumsum(1, dtype=torch.int32)
    return (sums % _BUCKETS * (windows > 0))[:, 1:].flatten(1).long()
