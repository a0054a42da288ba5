"""Greetings, thanks and sign-offs at the ends of a text, found by what their tokens mean to the model."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from latent_ood.core.component import Component
from latent_ood.reading.tokens import Tokens

# Two tokens count for each other by exp(_SHARPNESS · (cosine − 1)).
_SHARPNESS = 10
# Added to a token's smoothed frequency as courtesy and as content. One that is like neither is then content.
_LEAST_AS_COURTESY, _LEAST_AS_CONTENT = 1e-4, 3e-4
# The odds of courtesy, for a token near an end of a text.
_PRIOR = 1.2
_LEAST_WEIGHT, _MOST_WEIGHT = -3, 4
_COMMONEST = 1500
# The later pieces of a word say less than its first.
_LATER_PIECE = 0.3
# The log-odds that it takes to cut a clause off, and each word besides if no punctuation or line break ends it.
_CLAUSE, _WORD_OF_A_CLAUSE = 0.5, 1.0
# A closing line of a few capitalised words and numbers, such as a name or an address, costs at most this.
_SIGNATURE_LINE = 0.5
_MOST_TOKENS_AT_AN_END, _HOPELESS = 48, -8
_ENDS_A_CLAUSE = re.compile(r"[.,!?:;)\-–—]\s|\n|[。，！？、]")
_NAME_OR_ADDRESS = re.compile(r"(?:(?:[^\sa-z]\S*+|\S*[@.]\w\S*+|of|and)(?: +|$)){1,6}")


class Core(NamedTuple):
    first: int
    end: int
    has_content: bool


class _Cut(NamedTuple):
    place: int
    odds: float
    """The log-odds that what it cuts off is courtesy."""
    ends_clause: bool


class Courtesy(Component, kind="courtesy"):
    """Naive Bayes on tokens, whose counts are smoothed over similar embeddings, so that other wordings are covered."""

    weights_: np.ndarray
    """[vocabulary]: each token's log-odds of being courtesy, not content."""

    def fit(
        self, embeddings: np.ndarray, courtesies: Sequence[Tokens], general: Sequence[Tokens], texts: Sequence[Tokens]
    ) -> Self:
        """Content is `general` and the user's `texts`. Those may hold courtesies too, which a first fit takes off."""
        units = embeddings - embeddings.mean(0)
        units /= np.linalg.norm(units, axis=1, keepdims=True).clip(min=1e-12)
        as_courtesy = _smoothed(units, map(_whole_words, courtesies)) + _LEAST_AS_COURTESY
        content = [tokens.ids[len(tokens.ids) // 4 : -len(tokens.ids) // 4] for tokens in texts]
        for _ in range(2):
            as_content = _smoothed(units, [*content, *(tokens.ids for tokens in general)]) + _LEAST_AS_CONTENT
            self.weights_ = (
                np.log(_PRIOR * as_courtesy / as_content).clip(_LEAST_WEIGHT, _MOST_WEIGHT).astype(np.float32)
            )
            cores = zip(texts, map(self.core, texts), strict=True)
            content = [tokens.ids[core.first : core.end] for tokens, core in cores if core.has_content]
        return self

    def core(self, tokens: Tokens) -> Core:
        """The tokens between the courtesies. A text of nothing else keeps a whole clause."""
        count, weights = len(tokens.ids), self.weights_[tokens.ids].tolist()
        for at, (start, end) in enumerate(tokens.spans):
            if not tokens.text[start:end].strip().isalnum():
                weights[at] = 0
            elif not tokens.starts_word(at):
                weights[at] *= _LATER_PIECE
        openings = _cuts(tokens, weights, range(min(count, _MOST_TOKENS_AT_AN_END)))
        backwards = _sparing_signature(tokens, weights)[::-1]
        closings = _cuts(tokens, backwards, range(count, max(count - _MOST_TOKENS_AT_AN_END, 0), -1))
        first, end = 0, count
        for opening, closing in sorted(
            itertools.product(openings, closings), key=lambda cut: -cut[0].odds - cut[1].odds
        ):
            first, end = opening.place, closing.place
            if first < end and (sum(weights[first:end]) < 0 or (opening.ends_clause and closing.ends_clause)):
                break
        end -= first + 1 < end < count and tokens.part(end - 1, end) in (",", "-", ";")
        return Core(first, end, sum(weights[first:end]) < 0)


def _whole_words(tokens: Tokens) -> list[int]:
    """Pieces of words that the model lacks would make every rare piece look like courtesy."""
    starts = [*map(tokens.starts_word, range(len(tokens.ids))), True]
    return [token for at, token in enumerate(tokens.ids) if starts[at] and starts[at + 1]]


def _smoothed(units: np.ndarray, texts: Iterable[Sequence[int]]) -> np.ndarray:
    """Σ_u frequency(u) · likeness(token, u), for each token of the vocabulary."""
    counts = np.bincount(np.fromiter(itertools.chain.from_iterable(texts), np.int64), minlength=1)
    common = np.argsort(-counts, kind="stable")[: min(_COMMONEST, np.count_nonzero(counts))]
    frequencies = (counts[common] / counts.sum()).astype(np.float32)
    scaled = _SHARPNESS * units[common].T
    parts = np.array_split(units, math.ceil(len(units) / 1024))
    return np.concatenate([np.exp(part @ scaled - _SHARPNESS) @ frequencies for part in parts])


def _cuts(tokens: Tokens, weights: list[float], places: range) -> list[_Cut]:
    """Cutting nothing, at the first of `places`, and each later one that is better than those before it.

    `weights` are in the order of `places`.
    """
    cuts, clause_from, clauses = [_Cut(places.start, 0, True)], places.start, 1
    for place, odds in zip(places[1:], itertools.accumulate(weights), strict=False):
        if odds < _HOPELESS:
            break
        text, end, start = tokens.text, tokens.spans[place - 1][1], tokens.spans[place][0]
        start += text[start : start + 1].isspace()  # Some tokenizers give a word the space before it.
        odds -= _CLAUSE * clauses
        if ends_clause := bool(_ENDS_A_CLAUSE.search(text, end - 1, start)):
            clause_from, clauses = place, clauses + 1
        else:
            odds -= _WORD_OF_A_CLAUSE * abs(place - clause_from) if start > end else math.inf
        if odds > max(cut.odds for cut in cuts if cut.ends_clause or not ends_clause):
            cuts.append(_Cut(place, odds, ends_clause))
    return cuts


def _sparing_signature(tokens: Tokens, weights: list[float]) -> list[float]:
    text, spared, end = tokens.text, weights.copy(), len(weights)
    line_end = len(text)
    while end and (start := text.rfind("\n", 0, line_end) + 1):
        line, first = text[start:line_end].strip(), end
        if line and (line.endswith("?") or not _NAME_OR_ADDRESS.fullmatch(line)):
            break
        while first and tokens.spans[first - 1][1] > start:
            first -= 1
        if sum(spared[first:end]) < -_SIGNATURE_LINE:
            spared[first:end] = [-_SIGNATURE_LINE] + [0] * (end - first - 1)
        end, line_end = first, start - 1
    return spared
