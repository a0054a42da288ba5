"""Mending slips of the keyboard, by the words of the reference."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from latent_ood.core.component import Component
from latent_ood.reading.hashes import hashes_of, places_in
from latent_ood.reading.tokens import Tokens

_WORD = re.compile(r"\b[^\W\d_]{3,20}\b(?:'[a-z]{1,2}\b)?")
# A shorter word is one edit from many. It keeps its first letter, and becomes only a word that several texts have.
_LONG_WORD = 6
_MOST_LETTERS = 40


class Vocabulary(Component, kind="vocabulary"):
    """A word that neither the tokenizer nor the reference knows becomes the commonest known word one edit away."""

    words_: np.ndarray
    """The hashes of the reference's words, sorted."""
    counts_: np.ndarray
    """How many texts have each."""
    letters_: str

    def fit(self, texts: Sequence[str]) -> Self:
        counts = Counter(word for text in texts for word in set(_WORD.findall(text.lower())) if word.islower())
        hashes = hashes_of(counts)
        order = hashes.argsort()
        self.words_, self.counts_ = hashes[order], np.fromiter(counts.values(), np.int64)[order]
        self.letters_ = "".join(sorted(dict(Counter("".join(sorted(counts))).most_common(_MOST_LETTERS))))
        return self

    def mended(self, tokens: Tokens, first: int, end: int) -> str:
        """The text of the tokens from `first` to before `end`."""
        joins = [tokens.spans[at][0] for at in range(first + 1, end) if not tokens.starts_word(at)]
        if not joins:
            return tokens.part(first, end)
        start, stop = tokens.spans[first][0], tokens.spans[end - 1][1]

        def mend(word: re.Match[str]) -> str:
            in_pieces = any(word.start() < join - start < word.end() for join in joins)
            return self._meant(word[0]) if in_pieces else word[0]

        return _WORD.sub(mend, tokens.text[start:stop]).strip()

    def _meant(self, word: str) -> str:
        typed = word.lower()
        # In a script with no case, such as Chinese, one character is a whole syllable or word.
        if not typed.islower() or not len(self.words_) or places_in(self.words_, hashes_of([typed]))[0] >= 0:
            return word
        candidates = self._edits(typed)
        places = places_in(self.words_, hashes_of(candidates))
        counts = np.where(places >= 0, self.counts_[places], 0)
        if counts.max() <= (len(typed) < _LONG_WORD):
            return word
        meant = candidates[int(counts.argmax())]
        return meant.capitalize() if word.istitle() else meant

    def _edits(self, word: str) -> list[str]:
        """`word` with two neighbours swapped, or one letter lost, replaced or added."""
        splits = [(word[:at], word[at:]) for at in range(len(word) + 1)]
        edits = [start + rest[1] + rest[0] + rest[2:] for start, rest in splits[:-2]]
        for start, rest in splits[len(word) < _LONG_WORD :]:
            edits.append(start + rest[1:])
            edits += [start + letter + end for end in {rest: None, rest[1:]: None} for letter in self.letters_]
        return edits
