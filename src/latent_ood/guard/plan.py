"""Which texts play which part in a guard's fit. Nothing here runs a model."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from latent_ood.calibration.conformal import require_rows, rows_needed
from latent_ood.core.errors import LatentOODError
from latent_ood.data.corpus import Corpus, joined
from latent_ood.data.slips import with_a_slip
from latent_ood.data.splits import distinct, repeat_groups
from latent_ood.data.traffic import Traffic, known_in_scope
from latent_ood.detectors.folds import ENOUGH_ROWS, FOLDS, stratified_folds
from latent_ood.encoders.windowed import WindowedEncoder
from latent_ood.guard.documents import in_sections, read_within_budget
from latent_ood.guard.files import ThresholdSource
from latent_ood.guard.rows import capped, rows_seen_by, usable_for_calibration, with_new_classes
from latent_ood.reading import Reading

log = logging.getLogger(__name__)

# The share of tried examples that get a slip is this many over the number of examples, within these bounds.
# A small set is likely to be written, and a large one to be collected.
_SLIPS, _LEAST_SHARE, _MOST_SHARE = 330, 0.12, 0.7
_LARGE = 2500
_SECTIONS_FOR_EACH_NEEDED, _WORDS_IN_A_WINDOW = 10, 50


@dataclass(frozen=True, eq=False)
class Examples:
    in_dist: Corpus
    calibration: Corpus | None = None
    validation: Corpus | None = None
    """A split that came with `in_dist`. It sets the threshold if neither `calibration` nor `traffic` does."""
    ood_train: Corpus | None = None
    traffic: Corpus | None = None
    unseen: bool = False
    """Whether the caller vouches that the model was trained on none of `in_dist`."""


@dataclass(frozen=True, eq=False)
class Plan:
    reference: Corpus
    """Distinct rows of `in_dist`, and then the in-scope traffic."""
    readings: list[Reading]
    """Of the reference."""
    groups: Tensor
    """A number for each reference row, shared by repeats and by the sections of one document."""
    own_rows: int
    """How many of those are from `in_dist`."""
    ood: Corpus | None
    traffic: Traffic | None
    apart: Corpus | None
    """Calibration rows, if there are any."""
    threshold_from: ThresholdSource
    folds: list[Tensor]
    counted: Tensor
    """Whether each reference row may stand for the texts to come."""
    seen: set[int]
    """The texts that the model was trained on."""

    @classmethod
    def of(cls, examples: Examples, encoder: WindowedEncoder, rate: float, most: int | None, seed: int) -> "Plan":
        checkpoint = encoder.encoder.checkpoint
        own, needed = distinct(examples.in_dist.in_scope()), rows_needed(rate)
        traffic = Traffic.of(examples.traffic, own, seed) if examples.traffic else None
        live = traffic.in_scope.sample(most, seed) if traffic else own.take([])
        own = traffic.corrected(own) if traffic else own
        other_rows = bool(examples.calibration is not None or examples.validation or len(live) >= needed)
        seen = rows_seen_by(checkpoint, own, examples.unseen, other_rows) if checkpoint else set()
        own = capped(own, most, seen, seed)
        documents = len(own)
        if encoder.reader and not seen and documents < needed:
            own = in_sections(own, read_within_budget(encoder, own.texts, most), _SECTIONS_FOR_EACH_NEEDED * needed)
        reference = joined(own, live)
        assert reference is not None
        if len(reference) < 2:
            raise LatentOODError(f"{own.origin} has {len(reference)} distinct in-scope texts: too few to fit on.")

        readings = read_within_budget(encoder, reference.texts, most)
        groups = torch.tensor(repeat_groups([reading.text for reading in readings]))
        if FOLDS <= documents < len(own):
            groups[: len(own)] = len(reference) + torch.tensor(own.rows)
        counted = _may_count(reference, groups, {*with_new_classes(own, seen, seed)}, needed)
        is_live = torch.arange(len(reference)) >= len(own)
        apart, source = _apart(examples, reference, seen, rate, int((counted & is_live).sum()) >= needed)
        counted &= is_live | (source != "traffic")
        if not apart and counted.sum() < needed:
            model = " that the model was not trained on" * bool(seen)
            if documents < len(own):
                raise LatentOODError(
                    f"A false-rejection rate of {rate:g} needs about {_WORDS_IN_A_WINDOW * needed:,} words of "
                    f"documents, and {own.origin} has fewer. Add documents, give questions as calibration=, or raise "
                    "false_rejection_rate."
                )
            raise LatentOODError(
                f"A false-rejection rate of {rate:g} needs at least {needed} distinct texts{model}, and {own.origin} "
                f"has {int(counted.sum())}. Add texts, here or with calibration=, or raise false_rejection_rate."
            )
        enough = ENOUGH_ROWS if apart else max(ENOUGH_ROWS, 10 * needed)
        if source == "traffic":
            folds = _folds_of_traffic(reference, groups, is_live, seed, enough)
        else:
            folds = _folds(reference, groups, counted if counted.sum() >= needed else None, seed, enough)
        ood = _ood_examples(examples, traffic, reference, apart, most, seed)
        return cls(reference, readings, groups, len(own), ood, traffic, apart, source, folds, counted, seen)

    def slipped(self, seed: int) -> dict[int, Reading]:
        """For some examples in the folds, the row's number and its text with a slip of the keyboard.

        The slip is not mended. It stands for all the ways in which live texts are less tidy than examples.
        """
        rows = [at for at in torch.cat(self.folds).tolist() if at < self.own_rows]
        share = min(max(_SLIPS / max(self.own_rows, 1), _LEAST_SHARE), _MOST_SHARE)
        chosen = np.random.default_rng(seed).permutation(rows)[: round(share * len(rows))].tolist()
        slipped = {}
        for at in sorted(chosen):
            own = self.readings[at]
            if len(own.windows) == 1 and isinstance(text := with_a_slip(own.text, seed), str) and text != own.text:
                slipped[at] = Reading(text, text, [text], own.tokens)
        return slipped


def _folds(rows: Corpus, groups: Tensor, wanted: Tensor | None, seed: int, enough: int) -> list[Tensor]:
    numbers = {name: at for at, name in enumerate(dict.fromkeys(rows.labels or ()))}
    classes = torch.tensor([numbers[label] for label in rows.labels or ()] or [0] * len(rows))
    return stratified_folds(classes, seed, groups if len(groups.unique()) >= FOLDS else None, wanted, enough)


def _folds_of_traffic(reference: Corpus, groups: Tensor, is_live: Tensor, seed: int, enough: int) -> list[Tensor]:
    """Live rows are left out by themselves: a fit that also lacked a fifth of the examples would score them too high.

    Folds of the examples are still needed, on which fusion standardises its views.
    """
    own = int((~is_live).sum())
    live = [own + fold for fold in _folds(reference.where(is_live.tolist()), groups[own:], None, seed, enough)]
    if own > _LARGE:  # Each fold costs a long fit.
        live = [torch.cat(live[start::2]) for start in range(min(2, len(live)))]
    examples = _folds(reference.take(range(own)), groups[:own], None, seed, ENOUGH_ROWS // 2) if own else []
    return examples + live


def _may_count(reference: Corpus, groups: Tensor, seen: Collection[int], needed: int) -> Tensor:
    """Rows that are new to the model, as are their repeats. A class's only row would be tried as an outsider."""
    fresh = ~torch.isin(groups, groups[torch.tensor([text in seen for text in reference.identities])])
    sizes = Counter(reference.labels or ())
    in_company = fresh & torch.tensor([sizes[label] > 1 for label in reference.labels or ()] or [True])
    return in_company if in_company.sum() >= needed else fresh


def _apart(
    examples: Examples, reference: Corpus, seen: Collection[int], rate: float, enough_traffic: bool
) -> tuple[Corpus | None, ThresholdSource]:
    def usable(rows: Corpus) -> Corpus:
        return usable_for_calibration(known_in_scope(rows, reference.classes), reference, seen)

    if examples.calibration is not None:
        rows = usable(examples.calibration)
        require_rows(len(rows), rate, "Add rows, or raise false_rejection_rate.")
        return rows, "calibration"
    if enough_traffic:
        return None, "traffic"
    if examples.validation and len(rows := usable(examples.validation)) >= rows_needed(rate):
        return rows, "calibration"
    return None, "examples"


def _ood_examples(
    examples: Examples, traffic: Traffic | None, reference: Corpus, apart: Corpus | None, most: int | None, seed: int
) -> Corpus | None:
    given = examples.ood_train and examples.ood_train.sample(most, seed)
    rows = joined(traffic.out_of_scope if traffic else None, examples.in_dist.out_of_scope(), given)
    if not rows:
        return None
    kept = distinct(rows).without({*reference.identities, *(apart.identities if apart else ())})
    if clashes := len(distinct(rows)) - len(kept):
        log.info("Left out %d OOD examples that are also given as in scope.", clashes)
    return replace(kept, labels=None) or None
