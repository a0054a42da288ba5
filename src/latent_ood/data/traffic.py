"""Live texts, sorted by what they can teach."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from latent_ood.core.errors import LatentOODError, listed, suggestion
from latent_ood.data.corpus import Corpus
from latent_ood.data.layout import NONE
from latent_ood.data.splits import distinct

log = logging.getLogger(__name__)

# A label that is no class of the examples is a new class, unless its name says that it is a verdict.
_SAYS_OUT = re.compile(
    r"oo[sd]|out(of(scope|domain|distribution)|lier|side)?|offtopic|others?|none|unknown|fallback|irrelevant"
    r"|reject(ed)?|no(nodesdetected|intent|match)"
)
_SAYS_IN = re.compile(r"in(scope|domain|dist(ribution)?|lier|side)?|id|ontopic|ok|valid|relevant|accept(ed)?")
_SAYS_EITHER = re.compile(r"[01]|true|false|yes|no")
_SAYS_NOTHING = re.compile(r"|nan?|unsure|unclear|skip|todo|tbd|unlabell?ed")
# Every unlabelled row is compared with every other.
_MOST_UNLABELLED = 5000


@dataclass(frozen=True, eq=False)
class Traffic:
    """No text is in it twice."""

    in_scope: Corpus
    """A row that is only known to be in scope has the label None."""
    out_of_scope: Corpus
    unlabelled: Corpus

    @classmethod
    def of(cls, rows: Corpus, reference: Corpus, seed: int) -> "Traffic":
        rows = rows.spelt_as(reference.classes)
        new = [name for name in rows.classes if name not in reference.classes]
        _require_no_verdicts(rows, new)
        in_scope = {name for name in new if _says(name, _SAYS_IN) or (any(rows.outside) and _says(name, _SAYS_EITHER))}
        blank = {name for name in new if _says(name, _SAYS_NOTHING)}
        for name in (name for name in new if name not in in_scope | blank):
            log.info("The label %r of %s is a new class.%s", name, rows.origin, suggestion(name, reference.classes))
        judged = _by_majority(rows, blank)
        outside, inside = judged.out_of_scope(), judged.in_scope()
        inside = replace(inside, labels=[None if label in in_scope else label for label in inside.labels or ()])
        unlabelled = distinct(rows).without({*judged.identities, *reference.identities})
        if len(unlabelled) > _MOST_UNLABELLED:
            log.info("Using %d of the %d unlabelled rows of %s.", _MOST_UNLABELLED, len(unlabelled), rows.origin)
        return cls(inside, outside, unlabelled.sample(_MOST_UNLABELLED, seed))

    def corrected(self, reference: Corpus) -> Corpus:
        """`reference` without the texts that have a label here, since the later word counts."""
        return reference.without({*self.in_scope.identities, *self.out_of_scope.identities})

    def warn_of_unused(self, detector: str, uses_ood: bool, uses_unlabelled: bool) -> None:
        if count := len(self.out_of_scope) * (not uses_ood) + len(self.unlabelled) * (not uses_unlabelled):
            log.warning("%s learns nothing from %d rows of the traffic. detector=fusion would.", detector, count)


def _require_no_verdicts(rows: Corpus, new: Collection[str]) -> None:
    if any(rows.outside):
        if other := next((name for name in new if _says(name, _SAYS_OUT)), None):
            raise LatentOODError(
                f"Besides the ood_label, {rows.origin} has the label {other!r}. Give its out-of-scope rows one label, "
                "or this one another name if it is a new class."
            )
    elif not rows.outside and (name := next((name for name in new if _says(name, _SAYS_OUT, _SAYS_EITHER)), None)):
        otherwise = "rename it" if name.casefold() == NONE else "add ood_label=none"
        raise LatentOODError(
            f"{rows.origin} has the label {name!r}, which is none of the examples' classes. If it marks out-of-scope "
            f"rows, add ood_label={shlex.quote(name)}. If it is a new class, {otherwise}."
        )


def _by_majority(rows: Corpus, blank: Collection[str]) -> Corpus:
    """One row for each text that has a label or a mark: one with its commonest."""
    votes: dict[int, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    labels, marks = rows.labels or [None] * len(rows), rows.outside or [False] * len(rows)
    for at, (text, label, marked) in enumerate(zip(rows.identities, labels, marks, strict=True)):
        if marked or (label is not None and label not in blank):
            votes[text][label].append(at)
    if disputed := sum(len(options) > 1 for options in votes.values()):
        log.info("%d texts of %s have several labels, and get their commonest.", disputed, rows.origin)
    return rows.take(sorted(max(options.values(), key=len)[0] for options in votes.values()))


def warn_of_verdicts(examples: Corpus) -> None:
    if not examples.outside and (name := next((name for name in examples.classes if _says(name, _SAYS_OUT)), None)):
        log.info("%r is served as a class. If its rows are out of scope, add ood_label=%s.", name, shlex.quote(name))


def _says(label: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(re.sub(r"[\W_]", "", label.casefold())) for pattern in patterns)


def known_in_scope(rows: Corpus, classes: Collection[str]) -> Corpus:
    """The rows that may set the threshold of a guard with `classes`. A label that it lacks is not taken on trust."""
    marked, rows = any(rows.outside), rows.spelt_as(classes)
    new = [name for name in rows.classes if name not in classes and not _says(name, _SAYS_IN)]
    if marked:
        new = [name for name in new if not _says(name, _SAYS_EITHER)]
    if not classes and rows.outside:
        new = []
    elif new and len(new) == len(rows.classes) and None not in (rows.in_scope().labels or ()):
        raise LatentOODError(
            f"The guard has none of the labels of {rows.origin}: {listed(new)}. If every row is in scope, drop "
            "that column or add label_column=none. If one label marks the others, name it with ood_label=."
        )
    kept = rows.in_scope()
    kept = kept.where(label not in new for label in kept.labels) if kept.labels else kept
    if len(kept) < len(rows):
        why = f"have a label that the guard lacks ({listed(new, 5)})" if new else "are marked as out of scope"
        log.info("Left out %d rows of %s that %s.", len(rows) - len(kept), rows.origin, why)
    return kept
