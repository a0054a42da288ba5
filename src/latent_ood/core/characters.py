"""A text's spelling as a tensor, which also holds what a tokenizer would call unknown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text, words

MOST_BYTES = 512


def characters_of(texts: Sequence[str]) -> Tensor:
    """[texts, bytes]: the start of each in UTF-8, case-folded and with one space around each word, then zeros."""
    spelt = [f" {' '.join(words(text[: 2 * MOST_BYTES]))} ".encode()[:MOST_BYTES] for text in texts]
    return torch.from_numpy(np.array(spelt).view(np.uint8).reshape(len(spelt), -1))


def with_characters(latents: Latents, rows: Sequence[Text]) -> Latents:
    """Pairs get none. Characters cost less to compute than to read, so the cache does not hold them."""
    texts = [row for row in rows if isinstance(row, str)]
    return replace(latents, characters=characters_of(texts)) if texts else latents
