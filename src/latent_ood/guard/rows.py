"""Which rows a guard is fitted on, and which may calibrate it without breaking its promise."""

import logging
import math
from collections import Counter
from collections.abc import Collection

import numpy as np

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.core.errors import LatentOODError
from latent_ood.data.corpus import Corpus
from latent_ood.data.splits import repeat_groups

log = logging.getLogger(__name__)

_KEPT_OF_EACH_CLASS = 50


def rows_seen_by(checkpoint: Checkpoint, corpus: Corpus, unseen: bool, has_other_rows: bool) -> set[int]:
    """The texts that the model was, or may have been, trained on. `unseen`: the caller vouches for `corpus`."""
    record = TrainingRecord.read(checkpoint.folder)
    seen = set(record.seen if record else ())
    if unseen or (record.complete if record else not checkpoint.may_have_learnt(corpus.classes)):
        return seen
    if not has_other_rows:
        raise LatentOODError(
            f"{checkpoint.backbone.name!r} was fine-tuned elsewhere, perhaps on these rows, and a threshold set on "
            "rows that it has seen would reject more than promised. Give rows that it has not seen with "
            "calibration=<file>, or state that it saw none of these with unseen=true."
        )
    return seen.union(corpus.identities)


def with_new_classes(corpus: Corpus, seen: Collection[int], seed: int) -> Collection[int]:
    """`seen`, and as large a share of each class that the model never saw, which would else crowd out the others."""
    learnt = corpus.where(text in seen for text in corpus.identities)
    new_classes = set(corpus.classes) - set(learnt.classes)
    if not learnt or not new_classes:
        return seen
    share = len(learnt) / len(corpus.of_classes(set(learnt.classes)))
    kept = (corpus.of_classes({name}) for name in sorted(new_classes))
    return {*seen, *(text for rows in kept for text in rows.sample(math.ceil(share * len(rows)), seed).identities)}


def capped(corpus: Corpus, most: int | None, seen: Collection[int], seed: int) -> Corpus:
    """A sample that keeps some rows of every class, and of those that the model never saw."""
    if most is None or len(corpus) <= most:
        return corpus
    labels, order = corpus.labels or [None] * len(corpus), np.random.default_rng(seed).permutation(len(corpus))
    floor = min(_KEPT_OF_EACH_CLASS, max(most // (2 * len(set(labels))), 1))
    taken: Counter[str | None] = Counter()
    first = []
    for at in order.tolist():
        taken[labels[at]] += 1
        first += [at] * (taken[labels[at]] <= floor)
    new_to_model = [at for at in order.tolist() if corpus.identities[at] not in seen][: most // 4]
    chosen = list(dict.fromkeys([*first, *new_to_model, *order.tolist()]))[: max(most, len(first))]
    log.info(
        "Fitting on %s of the %s rows, with some of each class: see max_train.", f"{len(chosen):,}", f"{len(corpus):,}"
    )
    return corpus.take(sorted(chosen))


def usable_for_calibration(rows: Corpus, reference: Corpus | None, learnt: Collection[int]) -> Corpus:
    """`rows` with their repeats, less the copies and excerpts of texts that were learnt from.

    Those would make the threshold too tight. But a learnt text that recurs among mostly new ones is a stock message
    of real traffic, and is kept.
    """
    groups = repeat_groups(rows.texts + (reference.texts if reference else []))
    own, copies = groups[: len(rows)], Counter(rows.identities)
    known = set(groups[len(rows) :]) | {
        group for group, text in zip(own, rows.identities, strict=True) if text in learnt
    }
    stale = {text for group, text in zip(own, rows.identities, strict=True) if group in known}
    if 2 * len(stale) < len(copies):
        stale = {text for text in stale if copies[text] == 1}
    usable = rows.without(stale)
    if len(usable) < len(rows):
        log.info("Left out %d calibration rows that were learnt from.", len(rows) - len(usable))
    return usable
