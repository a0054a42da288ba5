"""A detector with a threshold, a label predictor and the rows that explain a rejection."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from latent_ood.calibration.conformal import p_values, require_rows, threshold_rank
from latent_ood.calibration.labels import LabelledRows, LabelPredictor, label_predictor, meaning
from latent_ood.core.checks import Rate
from latent_ood.core.component import Component
from latent_ood.core.latents import Latents
from latent_ood.detectors import Detector
from latent_ood.detectors.neighbours import most_similar


class Judgement(NamedTuple):
    """A value for each row."""

    ood_score: Tensor
    p_value: Tensor
    is_ood: Tensor
    label: Tensor
    """A place in `CalibratedDetector.classes`, or -1 if there are none."""


class ReferenceRows(Component, kind="reference_rows"):
    vectors_: Tensor
    """[rows, width], in half precision."""
    rows_: Tensor
    """Each one's number in what was given to `fit`."""

    def __init__(self, reference: Latents, rows: Sequence[int]) -> None:
        self.vectors_, self.rows_ = meaning(reference).half(), torch.tensor(rows)

    def __len__(self) -> int:
        return len(self.rows_)

    def nearest(self, latents: Latents, count: int) -> list[list[int]]:
        vectors = meaning(latents).to(self.vectors_.device)
        return self.rows_[most_similar(vectors, self.vectors_.to(vectors), count)[1]].tolist()


class CalibratedDetector(Component, kind="calibrated_detector"):
    """Rejects a row whose split-conformal p-value is at most `false_rejection_rate`."""

    detector: Detector
    false_rejection_rate: Rate
    labels_: LabelPredictor | None
    reference_: ReferenceRows
    calibration_: Tensor
    """The calibration rows' scores, sorted."""

    def __init__(self, detector: Detector, false_rejection_rate: float = 0.05) -> None:
        self.detector, self.false_rejection_rate = detector, false_rejection_rate

    @property
    def classes(self) -> list[str]:
        return self.labels_.names_ if self.labels_ else []

    @property
    def threshold(self) -> float:
        """The highest score that is accepted."""
        return float(self.calibration_[-threshold_rank(len(self.calibration_), self.false_rejection_rate)])

    def fit(
        self,
        reference: Latents,
        labels: Sequence[str | None] | None,
        calibration: Latents,
        *,
        ood: Latents | None = None,
        rows: Sequence[int] | None = None,
        head: Sequence[str] = (),
    ) -> Self:
        """Fit on `reference`, and set the threshold on `calibration`, which shares no row with it.

        `rows` numbers the reference rows for explanations, and `head` names the logits of a classifier.
        """
        self.detector.fit(reference, labels, ood)
        self.labels_ = label_predictor(LabelledRows.of(reference, labels), head)
        self.reference_ = ReferenceRows(reference, range(len(reference)) if rows is None else rows)
        self._calibrate(self.detector.score(calibration))
        return self.to(self.detector.device)

    def recalibrated(self, calibration: Latents | None = None, rate: float | None = None) -> Self:
        """A copy that shares the fitted detector, with new calibration rows, a new rate, or both."""
        other = copy.copy(self)
        other.false_rejection_rate = self.false_rejection_rate if rate is None else rate
        other._calibrate(self.calibration_ if calibration is None else self.detector.score(calibration))
        return other

    def judge(self, latents: Latents) -> Judgement:
        """Check the latents, then judge them on the detector's device."""
        device = self.detector.device
        return self._judgement(self.detector.score(latents).to(device), latents.to(device))

    def __call__(self, latents: Latents) -> Judgement:
        """The same with no checks, by tensor operations alone: the function that `torch.export` traces."""
        return self._judgement(self.detector(latents), latents)

    def _judgement(self, scores: Tensor, latents: Latents) -> Judgement:
        chances = p_values(self.calibration_, scores)
        labels = self.labels_(latents) if self.labels_ else torch.full_like(scores, -1, dtype=torch.long)
        return Judgement(scores, chances, chances <= self.false_rejection_rate, labels)

    def _calibrate(self, scores: Tensor) -> None:
        require_rows(len(scores), self.false_rejection_rate, "Recalibrate on more rows, or raise false_rejection_rate.")
        self.calibration_ = scores.sort().values.to(self.detector.device)
