"""Live texts, sorted by what they can teach."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from latent_ood.core.errors import LatentOODError, listed
from latent_ood.data.corpus import Corpus
from latent_ood.data.splits import distinct

log = logging.getLogger(__name__)

# A label that is no class of the examples is a new class, unless its name says that it is a verdict.
_SAYS_OUT = re.compile(
    r"oo[sd]|out(of(scope|domain|distribution)|lier|side)?|offtopic|others?|none|unknown|fallback|irrelevant"
    r"|reject(ed)?|no(nodesdetected|intent|match)"
)
_SAYS_IN = re.compile(r"in(scope|domain|dist(ribution)?|lier|side)?|id|ontopic|ok|valid|relevant|accept(ed)?")
_SAYS_EITHER = re.compile(r"[01]|true|false|yes|no")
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
        if not rows.outside and (doubtful := [name for name in new if _says(name, _SAYS_OUT, _SAYS_EITHER)]):
            raise LatentOODError(
                f"{rows.origin} has the label {doubtful[0]!r}, which the examples lack. If it marks out-of-scope "
                f"rows, add ood_label={doubtful[0]}. If it is a new class, add ood_label=none."
            )
        verdicts = {name for name in new if _says(name, _SAYS_IN) or (any(rows.outside) and _says(name, _SAYS_EITHER))}
        if classes := [name for name in new if name not in verdicts]:
            log.info("These labels of %s are new classes: %s.", rows.origin, listed(classes))
        outside, rest = distinct(rows.out_of_scope()), rows.in_scope()
        inside = distinct(rest.of_classes(set(rest.classes))).without(set(outside.identities))
        inside = replace(inside, labels=[None if label in verdicts else label for label in inside.labels or ()])
        unlabelled = distinct(rest).without({*outside.identities, *inside.identities, *reference.identities})
        if len(unlabelled) > _MOST_UNLABELLED:
            log.info("Using %d of the %d unlabelled rows of %s.", _MOST_UNLABELLED, len(unlabelled), rows.origin)
        return cls(inside, outside, unlabelled.sample(_MOST_UNLABELLED, seed))

    def corrected(self, reference: Corpus) -> Corpus:
        """`reference` without the texts that have a label here, since the later word counts."""
        return reference.without({*self.in_scope.identities, *self.out_of_scope.identities})

    def warn_of_unused(self, detector: str, uses_ood: bool, uses_unlabelled: bool) -> None:
        if count := len(self.out_of_scope) * (not uses_ood) + len(self.unlabelled) * (not uses_unlabelled):
            log.warning("%s learns nothing from %d rows of the traffic. detector=fusion would.", detector, count)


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
            f"The guard has none of the labels of {rows.origin}: {listed(new)}. If every row is in scope, add "
            "label_column=none. If one label marks those that are not, name it with ood_label=."
        )
    kept = rows.in_scope()
    kept = kept.where(label not in new for label in kept.labels) if kept.labels else kept
    if len(kept) < len(rows):
        why = f"have a label that the guard lacks ({listed(new, 5)})" if new else "are marked as out of scope"
        log.info("Left out %d rows of %s that %s.", len(rows) - len(kept), rows.origin, why)
    return kept
