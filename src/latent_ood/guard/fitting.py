"""From rows that have been read to the parts of a guard. The command line and `Guard.fit` both come here."""

import torch

from latent_ood.calibration.conformal import checked_rate
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.calibration.fitting import Material, calibrated_detector
from latent_ood.compute.devices import device_for_scores
from latent_ood.core.checks import Count, Seed, checked
from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import kind_of
from latent_ood.data.traffic import warn_of_verdicts
from latent_ood.detectors import Detector, Fusion
from latent_ood.detectors.folds import Trial
from latent_ood.encoders import Encoder
from latent_ood.guard.files import Inputs
from latent_ood.guard.plan import Examples, Plan


def fit_parts(
    examples: Examples,
    encoder: Encoder,
    detector: Detector,
    *,
    false_rejection_rate: float,
    max_train: int | None,
    seed: int,
    device: torch.device,
) -> tuple[Encoder, CalibratedDetector, Inputs]:
    rate, seed = checked_rate(false_rejection_rate), checked("seed", seed, Seed)
    max_train, corpus = checked("max_train", max_train, Count | None), examples.in_dist
    checked("unseen", examples.unseen, bool)
    if not corpus.in_scope():
        raise LatentOODError("There are no texts to fit on.")
    has_ood = bool(examples.ood_train or any(corpus.outside) or (examples.traffic and any(examples.traffic.outside)))
    encoder.check_needs(detector, "The detector", corpus, has_ood)
    warn_of_verdicts(corpus)
    plan = Plan.of(examples, encoder.checkpoint, rate, max_train, seed)
    if plan.traffic:
        plan.traffic.warn_of_unused(type(detector).__name__, detector.uses_ood, type(detector) is Fusion)

    # A user's function gets only the user's texts: it may be paid for, or look its vectors up.
    uses_slips = encoder.checkpoint and (type(detector) is Fusion or plan.threshold_from == "examples")
    slipped = plan.slipped(seed) if uses_slips else {}
    material = _encoded(plan, slipped, encoder, detector)
    calibrated = calibrated_detector(detector.to(device_for_scores(device)), material, rate)
    learnt_from = plan.seen.union(plan.reference.identities, plan.ood.identities if material.ood and plan.ood else ())
    inputs = Inputs(kind_of(plan.reference.texts[0]), corpus.columns, learnt_from)
    inputs.label_column, inputs.threshold_from = corpus.label_column, plan.threshold_from
    if slipped and plan.threshold_from == "examples":
        inputs.threshold_from = "examples_with_slips"
    return encoder, calibrated, inputs


def _encoded(plan: Plan, slipped: dict[int, str], encoder: Encoder, detector: Detector) -> Material:
    """Examples with a slip stand in for their originals in the trial. Fusion also learns from them."""
    is_fusion, reference = type(detector) is Fusion, plan.reference
    ood = plan.ood if detector.uses_ood else None
    unlabelled = plan.traffic.unlabelled if plan.traffic and is_fusion else None
    texts = [*reference.texts, *slipped.values()]
    encoder.prepare(texts + [text for rows in (plan.apart, ood, unlabelled) if rows for text in rows.texts])
    latents = encoder.encode(texts)

    originals, copies = torch.tensor(list(slipped), dtype=torch.long), torch.arange(len(reference), len(texts))
    tried, folds, labels = torch.cat(plan.folds), plan.folds, reference.labels
    forms = torch.arange(len(reference)).index_copy(0, originals, copies)[tried]
    if is_fusion:
        folds = [torch.cat([fold, copies[torch.isin(originals, fold)]]) for fold in folds]
        labels = labels and [*labels, *(labels[at] for at in slipped)]
    return Material(
        reference=latents if is_fusion else latents[: len(reference)],
        labels=labels,
        distinct_rows=len(reference),
        rows=reference.rows[: plan.own_rows] or reference.rows,
        trial=Trial(folds, tried, latents[forms]),
        counted=plan.counted[tried],
        apart=encoder.encode(plan.apart.texts) if plan.apart else None,
        apart_labels=plan.apart.labels if plan.apart else None,
        ood=encoder.encode(ood.texts) if ood else None,
        unlabelled=encoder.encode(unlabelled.texts) if unlabelled else None,
        head=encoder.head,
        has_live_rows=len(reference) > plan.own_rows,
    )
