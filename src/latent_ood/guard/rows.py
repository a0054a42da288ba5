"""Which rows a guard is fitted on, and which may calibrate it without breaking its promise."""

import logging
import math
from collections.abc import Collection

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.calibration.conformal import require_rows, rows_needed
from latent_ood.core.errors import LatentOODError
from latent_ood.data.corpus import Corpus
from latent_ood.data.splits import distinct, hold_back, novel

log = logging.getLogger(__name__)

# With this many calibration rows a 5% threshold is right to about half a point.
_ENOUGH = 2000


def rows_seen_by(checkpoint: Checkpoint, corpus: Corpus, vouched: bool) -> set[int]:
    """The texts that the model was trained on. `vouched`: calibration rows are known to be new to it."""
    record = TrainingRecord.read(checkpoint.folder)
    accounted_for = record.complete if record else not checkpoint.may_have_learnt(corpus.classes)
    if not accounted_for and not vouched:
        raise LatentOODError(
            f"{checkpoint.backbone.name!r} was fine-tuned elsewhere, perhaps on these rows, and a threshold set on "
            "rows that it has seen would reject more than promised. Give rows that it has not seen with "
            "calibration=<file>, or state that it saw none of these with unseen=true."
        )
    return set(record.seen if record else ())


def divide_for_calibration(
    corpus: Corpus, calibration: Corpus | None, seen: Collection[int], rate: float, seed: int
) -> tuple[Corpus, Corpus]:
    """Distinct reference rows, and calibration rows that repeat neither those, each other, nor `seen`."""
    corpus = distinct(corpus)
    if calibration is not None:
        return corpus, usable_for_calibration(calibration, corpus, seen, rate)
    needed = rows_needed(rate)
    seen = _with_new_classes(corpus, seen, seed)
    trained_on = sum(text in seen for text in corpus.identities)
    wanted = max(len(corpus) // 5, needed, len(corpus) - trained_on if 2 * trained_on >= len(corpus) else 0)
    reference, held = hold_back(corpus, min(wanted, max(_ENOUGH, 10 * needed)), seed, seen)
    if len(corpus) < 2 * needed or len(reference) < 2:
        raise LatentOODError(
            f"A false-rejection rate of {rate:g} needs at least {needed} calibration rows and as many to fit on: "
            f"{max(2 * needed, needed + 2)} distinct texts, and {corpus.origin} has {len(corpus)}. Add texts, or "
            "raise false_rejection_rate."
        )
    require_rows(len(held), rate, "Give more with calibration=<file>, or raise false_rejection_rate.")
    return reference, held


def _with_new_classes(corpus: Corpus, seen: Collection[int], seed: int) -> Collection[int]:
    """`seen`, and as large a share of each class that the model never saw, which would else all be held back."""
    learnt = corpus.where(text in seen for text in corpus.identities)
    new_classes = set(corpus.classes) - set(learnt.classes)
    if not learnt or not new_classes:
        return seen
    share = len(learnt) / len(corpus.of_classes(set(learnt.classes)))
    kept = (corpus.of_classes({name}) for name in sorted(new_classes))
    return {*seen, *(text for rows in kept for text in rows.sample(math.ceil(share * len(rows)), seed).identities)}


def usable_for_calibration(rows: Corpus, reference: Corpus | None, seen: Collection[int], rate: float) -> Corpus:
    usable = novel(rows, reference, seen)
    if len(usable) < len(rows):
        log.info("Left out %d calibration rows that repeat others, or that were learnt from.", len(rows) - len(usable))
    require_rows(len(usable), rate, "Add rows, or raise false_rejection_rate.")
    return usable
