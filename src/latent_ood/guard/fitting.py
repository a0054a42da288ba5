"""From rows that have been read to the parts of a guard. The command line and `Guard.fit` both come here."""

import itertools
from typing import Literal

import torch
from torch import Tensor

from latent_ood.calibration.conformal import checked_rate
from latent_ood.calibration.fitting import Material, calibrated_detector
from latent_ood.calibration.passages import WindowMaterial
from latent_ood.calibration.questions import Questions
from latent_ood.compute.devices import device_for_scores
from latent_ood.core.checks import Count, Seed, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.core.texts import kind_of
from latent_ood.core.windows import Windows
from latent_ood.data.splits import distinct
from latent_ood.data.traffic import warn_of_verdicts
from latent_ood.detectors import Detector, Fusion
from latent_ood.detectors.folds import Trial
from latent_ood.encoders import Encoder
from latent_ood.encoders.extended import extended_for
from latent_ood.encoders.windowed import Encoded, WindowedEncoder, reader_for
from latent_ood.guard.documents import sentences_of, short_for
from latent_ood.guard.files import Inputs, Parts
from latent_ood.guard.plan import Examples, Plan
from latent_ood.reading import Reading
from latent_ood.reading.written import everyday_questions

Read = Literal["whole", "start"]
"""All of a text, without its dress; or its first `max_length` tokens as they are."""
_TEXTS_FOR_EACH_SEQUENCE = 10


def fit_parts(
    examples: Examples,
    encoder: Encoder,
    detector: Detector,
    *,
    false_rejection_rate: float,
    max_train: int | None,
    seed: int,
    device: torch.device,
    read: Read,
    meaning: Encoder | None = None,
) -> Parts:
    rate, seed = checked_rate(false_rejection_rate), checked("seed", seed, Seed)
    max_train, corpus = checked("max_train", max_train, Count | None), examples.in_dist
    checked("unseen", examples.unseen, bool)
    if not corpus.in_scope():
        raise LatentOODError("There are no texts to fit on.")
    has_ood = bool(examples.ood_train or any(corpus.outside) or (examples.traffic and any(examples.traffic.outside)))
    encoder.check_needs(detector, "The detector", corpus, has_ood)
    warn_of_verdicts(corpus)
    own = distinct(corpus.in_scope()).sample(max_train, seed)
    reader = reader_for(encoder.plain, own.texts, own.labels) if checked("read", read, Read) == "whole" else None
    windowed = WindowedEncoder(extended_for(detector, encoder, meaning), reader, detector)
    plan = Plan.of(examples, windowed, rate, max_train, seed)
    if plan.traffic:
        plan.traffic.warn_of_unused(type(detector).__name__, detector.uses_ood, type(detector) is Fusion)

    # A user's function gets only the user's texts: it may be paid for, or look its vectors up.
    uses_slips = encoder.checkpoint and (type(detector) is Fusion or plan.threshold_from == "examples")
    slipped = plan.slipped(seed) if uses_slips else {}
    material = _encoded(plan, slipped, windowed, detector, seed)
    calibrated = calibrated_detector(detector.to(device_for_scores(device)), material, rate)
    learnt_from = plan.seen.union(plan.reference.identities, plan.ood.identities if material.ood and plan.ood else ())
    inputs = Inputs(kind_of(plan.reference.texts[0]), corpus.columns, learnt_from, reader)
    inputs.label_column, inputs.threshold_from = corpus.label_column, plan.threshold_from
    if slipped and plan.threshold_from == "examples":
        inputs.threshold_from = "examples_with_slips"
    return Parts(encoder, calibrated, inputs, meaning if isinstance(detector, Fusion) else None)


def _encoded(
    plan: Plan, slipped: dict[int, Reading], encoder: WindowedEncoder, detector: Detector, seed: int
) -> Material:
    """Examples with a slip stand in for their originals in the trial. Fusion also learns from them."""
    is_fusion, reference = type(detector) is Fusion, plan.reference
    beside = (
        plan.apart,
        plan.ood if detector.uses_ood else None,
        plan.traffic.unlabelled if plan.traffic and is_fusion else None,
    )
    readings = [[*plan.readings, *slipped.values()], *(encoder.read(rows.texts) if rows else [] for rows in beside)]
    encoder.prepare([reading for part in readings for reading in part])
    latents, windows = encoder.encode(readings[0])
    apart, ood, unlabelled = (encoder.encode(part) if part else None for part in readings[1:])
    _require_told_apart(latents[: len(reference)], plan, encoder)

    originals, copies = torch.tensor(list(slipped), dtype=torch.long), torch.arange(len(reference), len(latents))
    tried, folds, labels = torch.cat(plan.folds), plan.folds, reference.labels
    forms, counted = torch.arange(len(reference)).index_copy(0, originals, copies)[tried], plan.counted[tried]
    if is_fusion:
        folds = [torch.cat([fold, copies[torch.isin(originals, fold)]]) for fold in folds]
        labels = labels and [*labels, *(labels[at] for at in slipped)]
    of_windows = (
        _window_material(plan, windows, forms[counted], tried[counted], apart, ood, encoder, seed) if windows else None
    )
    return Material(
        reference=latents if is_fusion else latents[: len(reference)],
        labels=labels,
        distinct_rows=len(reference),
        rows=reference.rows[: plan.own_rows] or reference.rows,
        trial=Trial(folds, tried, latents[forms]),
        counted=counted,
        apart=apart.latents if apart else None,
        apart_labels=plan.apart.labels if plan.apart else None,
        ood=ood.latents if ood else None,
        unlabelled=unlabelled.latents if unlabelled else None,
        head=encoder.encoder.head,
        has_live_rows=len(reference) > plan.own_rows,
        windows=of_windows,
    )


def _window_material(
    plan: Plan,
    windows: Windows,
    forms: Tensor,
    originals: Tensor,
    apart: Encoded | None,
    ood: Encoded | None,
    encoder: WindowedEncoder,
    seed: int,
) -> WindowMaterial:
    """Unless rows are set `apart`, the texts `forms` set the threshold, in place of the reference rows `originals`."""
    held = apart.windows if apart and apart.windows else windows[forms]
    return WindowMaterial(
        reference=windows[torch.arange(len(plan.reference))],
        groups=plan.groups,
        held=held,
        held_groups=torch.full_like(held.counts, -1) if apart else plan.groups[originals],
        outside=ood.windows if ood else None,
        questions=_questions(plan, encoder, seed),
    )


def _questions(plan: Plan, encoder: WindowedEncoder, seed: int) -> Questions | None:
    """None unless the reference is documents. A classifier takes only the kind of text that it was trained on."""
    shorter_than = short_for(list(itertools.compress(plan.readings, plan.counted.tolist())) or plan.readings)
    if not shorter_than or encoder.classifies:
        return None
    sources, sentences = zip(*sentences_of(plan.readings, seed), strict=True)
    windows = encoder.encode([Reading(text, text, [text], 1) for text in (*sentences, *everyday_questions())]).windows
    assert windows
    own, everyday = torch.arange(len(windows.counts)).tensor_split([len(sentences)])
    return Questions(shorter_than, windows[own], torch.tensor(sources), windows[everyday])


def _require_told_apart(latents: Latents, plan: Plan, encoder: WindowedEncoder) -> None:
    """Refuse a reference that is a handful of token sequences to the model, though its texts differ."""
    texts = len({reading.text for reading in plan.readings})
    if latents.tokens is not None and _TEXTS_FOR_EACH_SEQUENCE * (kinds := len(latents.tokens.unique(dim=0))) < texts:
        raise LatentOODError(
            f"To the model {encoder.encoder.name!r}, the {texts:,} texts of {plan.reference.origin} are only {kinds} "
            "different ones: it lacks their script, or they differ only past backbone.max_length. Use read=whole, "
            "or a backbone that knows the script, such as backbone=multilingual_minilm."
        )
