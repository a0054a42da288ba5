"""A reference of documents: rows to fit on where there are few, and sentences that stand in for questions."""

import itertools
import logging
import math
import random
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import replace

from latent_ood.core.texts import Text
from latent_ood.data.corpus import Corpus
from latent_ood.encoders.windowed import WindowedEncoder
from latent_ood.reading import Reading
from latent_ood.reading.windows import spread

log = logging.getLogger(__name__)

# A reference whose median text has this many tokens is taken for documents.
_DOCUMENT_TOKENS = 48
# A fit reads this many windows for each row that max_train allows.
_WINDOWS_FOR_EACH_ROW = 8
_SENTENCES, _FEWEST_WORDS, _MOST_WORDS = 600, 4, 22
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])|\n\s*\n")
# Where a script has no spaces, two characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff]{1,2}|\S+")


def read_within_budget(encoder: WindowedEncoder, rows: Sequence[Text], max_train: int | None) -> list[Reading]:
    """A reference of a few books is read whole. One of very many long texts is read in part, evenly."""
    budget = _WINDOWS_FOR_EACH_ROW * (max_train or sys.maxsize)
    readings = encoder.read(rows, budget)
    counts = sorted(len(reading.windows) for reading in readings)
    for done, (count, before) in enumerate(zip(counts, itertools.accumulate(counts, initial=0), strict=False)):
        if count > (most := max((budget - before) // (len(counts) - done), 2)):
            log.info("Reading %d windows, evenly spread, of %d long texts: see max_train.", most, len(counts) - done)
            return [reading._replace(windows=spread(reading.windows, most)) for reading in readings]
    return readings


def in_sections(documents: Corpus, readings: Sequence[Reading], wanted: int) -> Corpus:
    """About `wanted` sections, or as many as there are windows. Each keeps its document's row number and label."""
    size = math.ceil(sum(len(reading.windows) for reading in readings) / wanted)
    starts = [(at, start) for at, own in enumerate(readings) for start in range(0, len(own.windows), size)]
    if len(starts) == len(documents):
        return documents
    log.info("There are too few texts to set a threshold, so they are cut into %d sections.", len(starts))
    texts = [" ".join(readings[at].windows[start : start + size]) for at, start in starts]
    return replace(documents.take(at for at, _ in starts), texts=list(texts))


def short_for(readings: Sequence[Reading]) -> int:
    """The number of tokens below which a text is much shorter than these, or 0 if they are no documents."""
    lengths = sorted(reading.tokens for reading in readings)
    median = statistics.median(lengths)
    return 0 if median < _DOCUMENT_TOKENS else int(max(median / 4, 0.8 * lengths[len(lengths) // 50]))


def sentences_of(readings: Sequence[Reading], seed: int) -> list[tuple[int, str]]:
    """A sample of passages as long as a question, each with the number of its window among all the windows."""
    windows = list(enumerate(itertools.chain.from_iterable(reading.windows for reading in readings)))
    draw = random.Random(seed)
    found = []
    for at, window in draw.sample(windows, min(len(windows), _SENTENCES)):
        sentences = [(text, list(_WORD.finditer(text))) for text in _SENTENCE_END.split(window)]
        whole = [text for text, words in sentences if _FEWEST_WORDS <= len(words) <= _MOST_WORDS]
        text, words = max(sentences, key=lambda sentence: len(sentence[1]))
        found += [(at, text) for text in whole or [text[: words[: _MOST_WORDS // 2][-1].end()]]]
    return draw.sample(found, min(len(found), _SENTENCES))
