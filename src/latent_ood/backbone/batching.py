"""Texts to token ids, and token ids to length-sorted batches under a budget."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import Text, parts
from latent_ood.reading import Tokens

# Texts are tokenised this many at a time, which bounds memory and lets the model start early.
WINDOW = 4096
# The target that cross-entropy and transformers skip.
IGNORED = -100
_CHARACTERS_PER_TOKEN = 8
_MOST_CHARACTERS_PER_TOKEN = 512


@dataclass
class Batch:
    """Not frozen, because Lightning moves a dataclass to its device field by field."""

    rows: Tensor
    ids: Tensor
    """[texts, tokens], padded on the right."""
    lengths: Tensor
    truncated: Tensor
    targets: Tensor | None = None
    """[texts, tokens] of the translations, padded with `IGNORED`."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def mask(self) -> Tensor:
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]

    def to(self, device: torch.device | str) -> "Batch":
        return replace(self, **{name: value.to(device) for name, value in vars(self).items() if value is not None})

    def __getitem__(self, rows: slice) -> "Batch":
        return replace(self, **{name: value[rows] for name, value in vars(self).items() if value is not None})


def padded(sequences: Sequence[Sequence[int]], value: int) -> Tensor:
    table = np.full((len(sequences), max(map(len, sequences))), value, dtype=np.int64)
    for row, sequence in zip(table, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(table)


def group(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Row numbers, longest first, in groups whose padded size is within `budget`, or that hold one row."""
    groups: list[list[int]] = []
    wasted = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if groups:
            longest = lengths[groups[-1][0]]
            wasted += longest - lengths[row]
            # Past this much padding, another call of the model is cheaper.
            if longest * (len(groups[-1]) + 1) <= budget and wasted <= budget // 16:
                groups[-1].append(row)
                continue
        groups.append([row])
        wasted = 0
    return groups


class Batcher:
    def __init__(self, tokenizer: Any, max_length: int, prefix: str | None) -> None:
        self.tokenizer, self.max_length, self.prefix = tokenizer, max_length, prefix or ""
        # A fast tokenizer's truncation is mutable state, which two threads must not set at once.
        self._lock = threading.Lock()

    def batches(self, texts: Sequence[Text], budget: int, rows: Sequence[int] | None = None) -> Iterator[Batch]:
        """Batches that cover `rows` (default: all) of `texts` once."""
        if len({len(parts(text)) for text in texts}) > 1:
            raise LatentOODError("Some rows are pairs of source and translation, and others single texts.")
        ordered = sorted(range(len(texts)) if rows is None else rows, key=lambda row: -size(texts[row]))
        for start in range(0, len(ordered), WINDOW):
            window = ordered[start : start + WINDOW]
            ids, cut = self.tokenize([parts(texts[row])[0] for row in window])
            lengths, targets = list(map(len, ids)), None
            if not isinstance(texts[0], str):
                targets, cut_targets = self.tokenize([parts(texts[row])[1] for row in window], targets=True)
                cut = [source or target for source, target in zip(cut, cut_targets, strict=True)]
                lengths = [max(length, len(target)) for length, target in zip(lengths, targets, strict=True)]
            for members in group(lengths, budget):
                yield Batch(
                    rows=torch.tensor([window[at] for at in members]),
                    ids=padded([ids[at] for at in members], self.tokenizer.pad_token_id),
                    lengths=torch.tensor([len(ids[at]) for at in members]),
                    truncated=torch.tensor([cut[at] for at in members]),
                    targets=padded([targets[at] for at in members], IGNORED) if targets else None,
                )

    def tokenize(self, texts: Sequence[str], *, targets: bool = False) -> tuple[list[list[int]], list[bool]]:
        """Each text's kept ids, and whether any were dropped. Only the start of a long text is read."""
        prefix = "" if targets else self.prefix
        ids: list[list[int]] = [[] for _ in texts]
        cut = [False] * len(texts)
        pending, reach = list(range(len(texts))), _CHARACTERS_PER_TOKEN * self.max_length
        while pending:
            last_try = reach >= _MOST_CHARACTERS_PER_TOKEN * self.max_length
            # A margin of tokens past the limit shows that cutting the characters changed no kept token.
            found = self._encode([prefix + texts[at][:reach] for at in pending], targets, self.max_length + 32)
            again = []
            for at, tokens in zip(pending, found, strict=True):
                unread = len(texts[at]) > reach
                if unread and len(tokens) < self.max_length + 32 and not last_try:
                    again.append(at)
                else:
                    ids[at], cut[at] = self._kept(tokens), unread or len(tokens) > self.max_length
            pending, reach = again, reach * 4
        return ids, cut

    @property
    def finds_places(self) -> bool:
        """Whether the tokenizer can say where its tokens stand. A few that are written in Python cannot."""
        return hasattr(self.tokenizer, "backend_tokenizer")

    @property
    def room(self) -> int:
        """How many tokens of a text fit beside the prompt and the special tokens."""
        return self.max_length - len(self._encode([self.prefix], False, self.max_length)[0])

    def tokens_of(self, texts: Sequence[str]) -> list[Tokens]:
        """Every token of each text, with its place."""
        with self._lock:  # transformers sets both again whenever it is called.
            backend = self.tokenizer.backend_tokenizer
            backend.no_truncation()
            backend.no_padding()
            found = [backend.encode(text, add_special_tokens=False) for text in texts]
        return [Tokens(text, own.ids, own.offsets) for text, own in zip(texts, found, strict=True)]

    def _kept(self, tokens: list[int]) -> list[int]:
        if len(tokens) <= self.max_length:
            return tokens or [self.tokenizer.pad_token_id]
        return tokens[: self.max_length - self.closing] + tokens[len(tokens) - self.closing :]

    @cached_property
    def closing(self) -> int:
        """How many special tokens the tokenizer puts after a text."""
        with self._lock:
            special = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return special[::-1].index(0)

    def _encode(self, texts: list[str], targets: bool, limit: int) -> list[list[int]]:
        with self._lock:
            return self.tokenizer(
                **{"text_target" if targets else "text": texts},
                truncation=True,
                max_length=limit,
                return_attention_mask=False,
                return_token_type_ids=False,
            )["input_ids"]


def size(text: Text) -> int:
    return sum(map(len, parts(text)))
