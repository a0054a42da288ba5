"""Fitting a detector and a label predictor on every row, and calibrating both on texts that they did not see."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from latent_ood.calibration.confidence import sharpness_for
from latent_ood.calibration.conformal import interpolated, with_ties_raised
from latent_ood.calibration.detector import CalibratedDetector, ReferenceRows, require_spread
from latent_ood.calibration.labels import (
    FusionLabels,
    HeadLabels,
    KernelLabels,
    LabelledRows,
    LabelPredictor,
    head_labels,
)
from latent_ood.calibration.passages import Passages, WindowMaterial
from latent_ood.calibration.small_classes import allowances
from latent_ood.core.latents import Latents
from latent_ood.detectors import Detector, Fusion
from latent_ood.detectors.folds import Trial, out_of_fold
from latent_ood.detectors.fusion.fusion import for_all_classes

# Fewer labelled rows than this say too little about how often labels are right.
_ROWS_FOR_CONFIDENCE = 20


@dataclass(frozen=True, eq=False)
class Material:
    """What a calibrated detector is made from."""

    reference: Latents
    labels: Sequence[str | None] | None
    distinct_rows: int
    """Reference rows past this many are other spellings of earlier ones."""
    rows: Sequence[int]
    """For the first reference rows, the numbers by which an explanation names them."""
    trial: Trial
    counted: Tensor
    """Which of the trial's texts stand for those to come. The model was trained on none of them."""
    apart: Latents | None = None
    """Rows that nothing is fitted on. If there are any, they set the threshold, and the trial does not."""
    apart_labels: Sequence[str | None] | None = None
    ood: Latents | None = None
    unlabelled: Latents | None = None
    head: Sequence[str] = ()
    """The names of the logits, if the largest of them names a class."""
    has_live_rows: bool = False
    """Whether the reference holds traffic. A head has not learnt from that, so the kernel classifier may beat it."""
    windows: WindowMaterial | None = None


def calibrated_detector(detector: Detector, material: Material, rate: float) -> CalibratedDetector:
    counted, labelled = material.counted, LabelledRows.of(material.reference, material.labels)
    scores, outputs = _fit_and_try(detector, material)
    labels, outputs = _label_predictor(detector, labelled, material, outputs)
    reference = ReferenceRows(material.reference[: len(material.rows)], material.rows)
    result = CalibratedDetector(detector, labels, reference, rate).to(detector.device)

    if material.apart:
        held_scores, held_outputs = result.assess(material.apart)
    else:
        assert scores is not None
        held_scores, held_outputs = scores[counted], None if outputs is None else outputs[counted]
    if labels and outputs is not None:
        labels.sharpness_ = _best_founded_sharpness(labels, material, outputs, held_outputs)
    if labels and labelled:
        sizes = labelled.ids[: material.distinct_rows].bincount()
        by_class = dict(zip(labelled.names, allowances(sizes, held_scores.cpu()).tolist(), strict=True))
        result.allowances_ = held_scores.new_tensor([by_class.get(name, 0) for name in labels.names_])
    held_scores = result.allowed(held_scores, held_outputs)
    if material.windows:
        result.passages_ = Passages()
        held_scores = result.passages_.learn(material.windows, held_scores.cpu(), rate)
        result.to(detector.device)
    held_scores = with_ties_raised(require_spread(held_scores))
    result.calibrate(held_scores if material.apart else interpolated(held_scores, rate))
    return result


def _label_predictor(
    detector: Detector, labelled: LabelledRows | None, material: Material, outputs: Tensor | None
) -> tuple[LabelPredictor | None, Tensor | None]:
    """The head or the kernel classifier, and its outputs for the trial. `outputs` are the kernel's, if known."""
    trial, counted, device = material.trial, material.counted, detector.device
    head = head_labels(labelled, material.head)
    if labelled and (head is None or material.has_live_rows):
        outputs = _kernel_outputs(labelled, trial, device) if outputs is None else outputs
        wanted = labelled.ids[trial.rows[counted]]
        by_kernel = (outputs[counted].argmax(1).cpu() == wanted).double().mean()
        if head is None or by_kernel > head.accuracy(trial.latents[counted], [labelled.names[at] for at in wanted]):
            return FusionLabels(labelled.names) if type(detector) is Fusion else KernelLabels(labelled, device), outputs
    return head, head(trial.latents).to(device) if head else None


def _best_founded_sharpness(
    labels: LabelPredictor, material: Material, outputs: Tensor, held_outputs: Tensor | None
) -> float:
    tried = [material.labels[at] if material.labels else None for at in material.trial.rows.tolist()]
    new = [name if counts else None for name, counts in zip(tried, material.counted, strict=True)]
    # A kernel's outputs are out of fold for every row, and a head's only for rows that its model did not see.
    return (
        (_sharpness(labels, held_outputs, material.apart_labels) if material.apart else None)
        or _sharpness(labels, outputs, new)
        or _sharpness(labels, outputs, new if isinstance(labels, HeadLabels) else tried, fewest=1)
        or 1.0
    )


def _fit_and_try(detector: Detector, material: Material) -> tuple[Tensor | None, Tensor | None]:
    """Fit the detector. Return the trial's scores if they are needed, and its class outputs if they come free."""
    reference, labels = material.reference, material.labels
    if type(detector) is Fusion:  # Its own folds serve. A subclass may score in another way.
        return detector.learn(
            reference,
            labels,
            material.ood,
            unlabelled=material.unlabelled,
            has_live_rows=material.has_live_rows,
            distinct_rows=material.distinct_rows,
            trial=material.trial,
        )

    def fitted_on(rows: Tensor) -> Detector:
        return copy.deepcopy(detector).fit(
            reference[rows], labels and [labels[at] for at in rows.tolist()], material.ood
        )

    scores = None
    if not material.apart:
        scores = out_of_fold(lambda rows: fitted_on(rows).score, len(reference), material.trial).to(detector.device)
    detector.fit(reference, labels, material.ood)
    return scores, None


def _kernel_outputs(labelled: LabelledRows, trial: Trial, device: torch.device) -> Tensor:
    def fitted_on(rows: Tensor) -> Callable[[Latents], Tensor]:
        predictor, present = KernelLabels(labelled[rows], device), labelled.ids[rows].unique()
        return lambda latents: for_all_classes(predictor(latents.to(device)), present, len(labelled.names))

    return out_of_fold(fitted_on, len(labelled.ids), trial)


def _sharpness(
    labels: LabelPredictor,
    outputs: Tensor | None,
    wanted: Sequence[str | None] | None,
    fewest: int = _ROWS_FOR_CONFIDENCE,
) -> float | None:
    places = {name: at for at, name in enumerate(labels.names_)}
    ids = torch.tensor([places.get(name or "", -1) for name in wanted or ()])
    return (
        None
        if outputs is None or (ids >= 0).sum() < fewest
        else sharpness_for(labels.logits(outputs).cpu()[ids >= 0], ids[ids >= 0])
    )
