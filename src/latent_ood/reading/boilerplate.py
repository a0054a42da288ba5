"""Passages that many reference texts share, such as a prompt, a disclaimer or a page's menu."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from latent_ood.core.component import Component
from latent_ood.reading.hashes import hashes_of, places_in

# A run of this many words is boilerplate if it stands in this share of the texts, and in at least so many.
_RUN, _SHARE, _FEWEST = 8, 0.2, 5
_WORD = re.compile(r"\w+")
_LEADING_MARKS = re.compile(r"^[^\w\s]*\s*")


class Boilerplate(Component, kind="boilerplate"):
    runs_: np.ndarray
    """The hashes of those runs of words, sorted."""

    def fit(self, texts: Sequence[str], labels: Sequence[str | None] | None) -> Self:
        """A run that only one class of several uses says something about that class, and is kept."""
        found = [np.unique(_runs_of(_WORD.findall(text))) for text in texts]
        runs, counts = np.unique(np.concatenate(found), return_counts=True)
        self.runs_ = runs[counts >= max(_SHARE * len(texts), _FEWEST)]
        if labels and len(self.runs_) and len(classes := set(labels)) > 1:
            users = {name: np.zeros(len(self.runs_) + 1, bool) for name in classes}
            for own, label in zip(found, labels, strict=True):
                users[label][places_in(self.runs_, own)] = True
            self.runs_ = self.runs_[np.sum(list(users.values()), 0)[:-1] > 1]
        return self

    def __call__(self, text: str) -> str:
        """`text` without boilerplate, unless it has no other words."""
        if not len(self.runs_) or len(words := list(_WORD.finditer(text))) < _RUN:
            return text
        starts = places_in(self.runs_, _runs_of([word[0] for word in words])) >= 0
        covered = np.convolve(starts, np.ones(_RUN)) > 0
        if covered.all() or not covered.any():
            return text
        edges = np.flatnonzero(np.diff(covered, prepend=False, append=False)).reshape(-1, 2)
        cuts = [0, *(place for first, end in edges for place in (words[first].start(), words[end - 1].end())), None]
        first, *others = (text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        kept = [first, *(_LEADING_MARKS.sub("", piece) for piece in others)]
        return "\n".join(piece.strip() for piece in kept if _WORD.search(piece))


def _runs_of(words: list[str]) -> np.ndarray:
    folded = ["0" if word.isdigit() else word.casefold() for word in words]  # A date or a number may vary.
    return hashes_of(" ".join(folded[at : at + _RUN]) for at in range(len(words) - _RUN + 1))
