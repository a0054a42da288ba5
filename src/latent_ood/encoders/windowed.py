"""From texts that were read in windows to their latents."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from latent_ood.core.characters import characters_of
from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text
from latent_ood.core.windows import Windows
from latent_ood.detectors import Detector
from latent_ood.detectors.base import NEEDS_BESIDE_LATENTS
from latent_ood.detectors.fusion.views import windows_from
from latent_ood.encoders.base import CHUNK_ROWS, Encoder
from latent_ood.encoders.transformer import TransformerEncoder
from latent_ood.reading import Reading, TextReader
from latent_ood.reading.windows import MOST_WINDOWS

log = logging.getLogger(__name__)


class Encoded(NamedTuple):
    latents: Latents
    """A row for each text."""
    windows: Windows | None = None


class WindowedEncoder:
    """An encoder behind a `TextReader`. A long text's states are the mean of its windows'.

    A head or a detector that needs more than states gets the model's own pass over the start of the text instead.
    A head's logits are always those of the text as it was given, so that a guard's label is the classifier's.
    With no reader, each row goes to the encoder as it is.
    """

    def __init__(self, encoder: Encoder, reader: TextReader | None, detector: Detector) -> None:
        self.encoder, self.reader = encoder, reader
        self.classifies = bool(encoder.checkpoint and encoder.checkpoint.classifies)
        self.pools = not self.classifies and not detector.checked_needs - NEEDS_BESIDE_LATENTS - {"cls", "mean"}

    def read(self, rows: Sequence[Text], most_windows: int = MOST_WINDOWS) -> list[Reading]:
        texts = cast("Sequence[str]", rows)  # Pairs and vectors have no reader, and only pass through.
        if self.reader is None:
            return [Reading(text, text, [text], 0) for text in texts]
        plain = self.encoder.plain
        assert isinstance(plain, TransformerEncoder)
        plain.require_texts(rows)
        return self.reader.read(texts, plain.module.batcher.tokens_of, most_windows)

    def chunks(self, rows: Sequence[Text]) -> Iterator[tuple[Sequence[Reading], Encoded]]:
        """A part at a time, so that memory grows with neither the number of rows nor their length."""
        for start in range(0, len(rows), CHUNK_ROWS):
            yield from ((part, self.encode(part)) for part in _in_chunks(self.read(rows[start : start + CHUNK_ROWS])))

    def prepare(self, readings: Sequence[Reading]) -> None:
        self.encoder.prepare([text for reading in readings for text in self._passes(reading)])

    def encode(self, readings: Sequence[Reading]) -> Encoded:
        if self.reader is None:
            return Encoded(self.encoder.encode([reading.given for reading in readings]))
        if len(chunks := list(_in_chunks(readings))) == 1:
            return Encoded(*self._encoded(readings))
        self.prepare(readings)
        windows = []

        def pieces() -> Iterator[tuple[Tensor, Latents]]:
            for rows, chunk in zip(torch.arange(len(readings)).split(list(map(len, chunks))), chunks, strict=True):
                latents, own = self._encoded(chunk)
                windows.append(own)
                yield rows, latents

        return Encoded(Latents.assemble(len(readings), pieces()), Windows.concatenate(windows))

    def _passes(self, reading: Reading) -> list[str]:
        """What the model runs on: the windows, then the text without its dress, then the text as given."""
        others = [] if self.pools else [reading.text, reading.given] if self.classifies else [reading.text]
        return reading.windows + [text for text in dict.fromkeys(others) if [text] != reading.windows]

    def _encoded(self, readings: Sequence[Reading]) -> tuple[Latents, Windows]:
        passes = list(map(self._passes, readings))
        latents = self.encoder.encode(list(itertools.chain.from_iterable(passes)))
        counts = torch.tensor([len(reading.windows) for reading in readings])
        tokens = torch.tensor([reading.tokens for reading in readings])
        if self.pools:
            return _pooled(latents, readings), windows_from(latents.mean, counts, tokens)
        starts = list(itertools.accumulate(map(len, passes), initial=0))
        rows = list(zip(starts, passes, readings, strict=False))
        whole = latents[[start + own.index(reading.text) for start, own, reading in rows]]
        if self.classifies:
            as_given = [start + own.index(reading.given) for start, own, reading in rows]
            whole = replace(whole, logits=latents.require("logits")[as_given])
        places = [start + at for start, _, reading in rows for at in range(len(reading.windows))]
        return whole, windows_from(latents.mean[places], counts, tokens)


def reader_for(encoder: Encoder, rows: Sequence[Text], labels: Sequence[str | None] | None) -> TextReader | None:
    """None for pairs, vectors, a translation model and a user's function, which get their rows as they are."""
    if not isinstance(encoder, TransformerEncoder) or encoder.translates:
        return None
    encoder.require_texts(rows)
    batcher = encoder.module.batcher
    if len(texts := [row for row in rows if isinstance(row, str)]) < len(rows):
        return None
    if not batcher.finds_places:
        log.warning("The tokenizer of %r cannot say where its tokens stand, so read=start is used.", encoder.name)
        return None
    embeddings = encoder.module.model.get_input_embeddings().weight.detach().float().cpu().numpy()
    return TextReader(batcher.room, batcher.tokenizer.unk_token_id).fit(texts, labels, batcher.tokens_of, embeddings)


def _pooled(windows: Latents, readings: Sequence[Reading]) -> Latents:
    """For each text, the mean of the states of its windows, which are about equally long."""
    if len(windows) == len(readings):
        return Latents(cls=windows.cls, mean=windows.mean, lengths=windows.lengths, characters=windows.characters)
    counts = torch.tensor([len(reading.windows) for reading in readings])
    owners = torch.repeat_interleave(counts)

    def summed(values: Tensor) -> Tensor:
        return values.new_zeros(len(counts), *values.shape[1:]).index_add_(0, owners, values)

    cls, mean = (summed(states) / counts[:, None, None] for states in (windows.cls, windows.mean))
    characters = characters_of([reading.text for reading in readings])
    return Latents(cls=cls, mean=mean, lengths=summed(windows.require("lengths")), characters=characters)


def _in_chunks(readings: Sequence[Reading]) -> Iterator[Sequence[Reading]]:
    """Runs of texts that have about `CHUNK_ROWS` windows."""
    start = windows = 0
    for end, reading in enumerate(readings, 1):
        windows += len(reading.windows)
        if windows >= CHUNK_ROWS or end == len(readings):
            yield readings[start:end]
            start, windows = end, 0
