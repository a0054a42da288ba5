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
# Frequencies are taken over at least this many tokens, or each word of a short list would seem common.
_COMMONEST, _FEWEST_TOKENS = 1500, 600
# The later pieces of a word say less than its first.
_LATER_PIECE = 0.3
# The log-odds that it takes to cut a clause off, and each word besides if no punctuation or line break ends it.
_CLAUSE, _WORD_OF_A_CLAUSE = 0.5, 1.5
# Such a cut leaves at least this many tokens, with at most these log-odds: "good job" is no courtesy before "job".
_FEWEST_LEFT, _SURELY_CONTENT = 3, -2
_WORDS_IN_A_SIGNATURE_LINE, _CHARACTERS_IN_A_CHINESE_NAME = 8, 4
_MOST_TOKENS_AT_AN_END, _HOPELESS = 48, -8
_ENDS_A_CLAUSE = re.compile(r"[.,!?:;)\-–—]\s|\n|[。，！？、：]")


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
        self,
        embeddings: np.ndarray,
        courtesies: Sequence[Sequence[Tokens]],
        general: Sequence[Tokens],
        texts: Sequence[Tokens],
    ) -> Self:
        """Content is `general` and the user's `texts`. Those may hold courtesies too, which a first fit takes off.

        `courtesies` has a list for each language.
        """
        units = embeddings - embeddings.mean(0)
        units /= np.linalg.norm(units, axis=1, keepdims=True).clip(min=1e-12)
        as_courtesy = sum(_smoothed(units, (tokens.ids for tokens in own)) for own in courtesies) + _LEAST_AS_COURTESY
        content = [tokens.ids[len(tokens.ids) // 4 : -len(tokens.ids) // 4] for tokens in texts]
        for _ in range(2):
            as_content = _smoothed(units, [*content, *(tokens.ids for tokens in general)]) + _LEAST_AS_CONTENT
            self.weights_ = (
                np.log(_PRIOR * as_courtesy / as_content).clip(_LEAST_WEIGHT, _MOST_WEIGHT).astype(np.float32)
            )
            cores = ((tokens, self.core(tokens, whole_clauses=True)) for tokens in texts)
            content = [tokens.ids[core.first : core.end] for tokens, core in cores if core.has_content]
        return self

    def core(self, tokens: Tokens, whole_clauses: bool = False) -> Core:
        """The tokens between the courtesies. A text of nothing else keeps a whole clause or more."""
        count, weights = len(tokens.ids), self.weights_[tokens.ids].tolist()
        for at, (start, end) in enumerate(tokens.spans):
            # A space that is a token by itself may be given the place of the next one.
            if not tokens.text[start:end].strip().isalnum() or (at + 1 < count and tokens.spans[at + 1][0] == start):
                weights[at] = 0
            elif not tokens.starts_word(at):
                weights[at] *= _LATER_PIECE
        openings = _cuts(tokens, weights, range(min(count, _MOST_TOKENS_AT_AN_END)))
        backwards = _sparing_signature(tokens, weights)[::-1]
        closings = _cuts(tokens, backwards, range(count, max(count - _MOST_TOKENS_AT_AN_END, 0), -1))
        options = []
        for opening, closing in itertools.product(openings, closings):
            left = weights[opening.place : closing.place]
            leaves_content = len(left) >= _FEWEST_LEFT and sum(left) < _SURELY_CONTENT
            if left and ((leaves_content and not whole_clauses) or (opening.ends_clause and closing.ends_clause)):
                # A part with content wins by what goes. Failing that, the part that is least like courtesy wins.
                rank = (1, opening.odds + closing.odds) if sum(left) < 0 else (0, -sum(left) / len(left))
                options.append((rank, opening.place, closing.place))
        _, first, end = max(options, default=(None, 0, count))
        end -= first + 1 < end < count and tokens.part(end - 1, end) in (",", "-", ";")
        return Core(first, end, sum(weights[first:end]) < 0)


def _smoothed(units: np.ndarray, texts: Iterable[Sequence[int]]) -> np.ndarray:
    """Σ_u frequency(u) · likeness(token, u), for each token of the vocabulary."""
    counts = np.bincount(np.fromiter(itertools.chain.from_iterable(texts), np.int64), minlength=1)
    common = np.argsort(-counts, kind="stable")[: min(_COMMONEST, np.count_nonzero(counts))]
    frequencies = (counts[common] / max(counts.sum(), _FEWEST_TOKENS)).astype(np.float32)
    scaled = _SHARPNESS * units[common].T
    parts = np.array_split(units, math.ceil(len(units) / 1024))
    return np.concatenate([np.exp(part @ scaled - _SHARPNESS) @ frequencies for part in parts])


def _cuts(tokens: Tokens, weights: list[float], places: range) -> list[_Cut]:
    """Cutting nothing, at the first of `places`, and each later one that is better than those before it.

    `weights` are in the order of `places`.
    """
    cuts, clause_from, clauses, before = [_Cut(places.start, 0, True)], places.start, 0, 0.0
    for place, odds in zip(places[1:], itertools.accumulate(weights), strict=False):
        if odds < _HOPELESS:
            break
        text, end, start = tokens.text, tokens.spans[place - 1][1], tokens.spans[place][0]
        start += text[start : start + 1].isspace()  # Some tokenizers give a word the space before it.
        total, counted = odds, clauses + (odds != before)  # A clause that is neutral costs nothing.
        odds -= _CLAUSE * counted
        if ends_clause := bool(_ENDS_A_CLAUSE.search(text, end - 1, start)):
            clause_from, clauses, before = place, counted, total
        else:
            odds -= _WORD_OF_A_CLAUSE * abs(place - clause_from) if start > end else math.inf
        if odds > max(cut.odds for cut in cuts if cut.ends_clause or not ends_clause):
            cuts.append(_Cut(place, odds, ends_clause))
    return cuts


def _sparing_signature(tokens: Tokens, weights: list[float]) -> list[float]:
    """Closing lines that hold a name or an address are neutral, so the sign-off above them decides."""
    text, spared, end = tokens.text, weights.copy(), len(weights)
    line_end = len(text)
    while end and (start := text.rfind("\n", 0, line_end) + 1):
        first = end
        while first and tokens.spans[first - 1][1] > start:
            first -= 1
        if sum(spared[first:end]) < 0:
            if not _is_name_or_address(text[start:line_end].strip()):
                break
            spared[first:end] = [0] * (end - first)
        end, line_end = first, start - 1
    return spared


def _is_name_or_address(line: str) -> bool:
    words = line.split()
    if line.endswith("?") or len(words) > _WORDS_IN_A_SIGNATURE_LINE:
        return False
    if line.lower() == line.upper():
        return sum(map(str.isalpha, line)) <= _CHARACTERS_IN_A_CHINESE_NAME
    return all(not word[0].islower() or word in ("of", "and") or re.search(r"[@.]\w", word) for word in words)
