"""A detector with a threshold, a label predictor and the rows that explain a rejection."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from latent_ood.calibration.conformal import can_separate, p_values, require_rows, threshold_rank, with_ties_raised
from latent_ood.calibration.labels import FusionLabels, LabelPredictor
from latent_ood.calibration.passages import Combined, Passages
from latent_ood.core.checks import Rate
from latent_ood.core.component import Component
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents, widened
from latent_ood.core.windows import Windows
from latent_ood.detectors import Detector, Fusion
from latent_ood.detectors.base import CHUNK_ROWS, finite
from latent_ood.detectors.neighbours import most_similar, unit


class Judgement(NamedTuple):
    """A value for each row."""

    ood_score: Tensor
    p_value: Tensor
    is_ood: Tensor
    label: Tensor
    """A place in `CalibratedDetector.classes`, or -1 if there are none."""
    label_chances: Tensor
    """[rows, classes]: the chance of each, if the row is in scope. It has no columns if the guard cannot tell."""
    furthest: Tensor
    """In a text of several windows, the place of the one that lies furthest out."""


class ReferenceRows(Component, kind="reference_rows"):
    vectors_: Tensor
    """[rows, width]: the last layer's mean, at unit length and in half precision."""
    rows_: Tensor
    """Each one's number in what was given to `fit`."""

    def __init__(self, reference: Latents, rows: Sequence[int]) -> None:
        self.vectors_, self.rows_ = unit(reference.mean[:, -1]).half(), torch.tensor(rows)

    def __len__(self) -> int:
        return len(self.rows_)

    def nearest(self, latents: Latents, count: int) -> list[list[int]]:
        vectors = unit(widened(latents.mean[:, -1])).to(self.vectors_.device)
        return self.rows_[most_similar(vectors, self.vectors_.to(vectors), count)[1]].tolist()


class CalibratedDetector(Component, kind="calibrated_detector"):
    """Rejects a row whose conformal p-value is at most `false_rejection_rate`. `calibration.fitting` makes one."""

    detector: Detector
    false_rejection_rate: Rate
    labels_: LabelPredictor | None
    reference_: ReferenceRows
    calibration_: Tensor
    """The calibration rows' scores, sorted."""
    allowances_: Tensor | None = None
    """[classes]: what is taken off the score of a text that is given that label."""
    passages_: Passages | None = None
    """What judges the windows of a long text, and a short one against documents."""

    def __init__(
        self, detector: Detector, labels: LabelPredictor | None, reference: ReferenceRows, rate: float
    ) -> None:
        self.detector, self.labels_, self.reference_, self.false_rejection_rate = detector, labels, reference, rate

    @property
    def classes(self) -> list[str]:
        return self.labels_.names_ if self.labels_ else []

    @property
    def threshold(self) -> float:
        """The highest score that is accepted."""
        return float(self.calibration_[-threshold_rank(len(self.calibration_), self.false_rejection_rate)])

    def recalibrated(
        self, calibration: Latents | None = None, windows: Windows | None = None, rate: float | None = None
    ) -> "CalibratedDetector":
        """A copy that shares the fitted detector, with new calibration rows, a new rate, or both."""
        other = copy.copy(self)
        other.false_rejection_rate = self.false_rejection_rate if rate is None else rate
        if calibration is None:
            other.calibrate(self.calibration_)
        else:
            other.calibrate(with_ties_raised(require_spread(self.judge(calibration, windows).ood_score)))
        return other

    def calibrate(self, scores: Tensor) -> None:
        require_rows(len(scores), self.false_rejection_rate, "Recalibrate on more rows, or raise false_rejection_rate.")
        self.calibration_ = scores.sort().values.to(self.detector.device)

    def judge(self, latents: Latents, windows: Windows | None = None) -> Judgement:
        """Check the latents, then judge them on the detector's device. `windows` are those of the same texts."""
        scores, outputs = self.assess(latents)
        concerned = windows and self.passages_ and self.passages_.concerns(windows)
        return self._judgement(scores, outputs, windows.to(scores.device) if windows and concerned else None)

    def __call__(self, latents: Latents, windows: Windows | None = None) -> Judgement:
        """The same with no checks, by tensor operations alone: the function that `torch.export` traces."""
        if isinstance(self.labels_, FusionLabels):
            assert isinstance(self.detector, Fusion)
            return self._judgement(*self.detector.assess(latents), windows)
        return self._judgement(self.detector(latents), self.labels_(latents) if self.labels_ else None, windows)

    def assess(self, latents: Latents) -> tuple[Tensor, Tensor | None]:
        """The detector's own scores, and the label predictor's outputs, of latents that are checked first."""
        chunks = (chunk.to(self.detector.device) for chunk in latents.chunks(CHUNK_ROWS))
        if isinstance(self.labels_, FusionLabels):
            assert isinstance(self.detector, Fusion)
            self.detector.check(latents)
            scores, outputs = zip(*map(self.detector.assess, chunks), strict=True)
            return finite(torch.cat(scores)), torch.cat(outputs)
        own = self.detector.score(latents).to(self.detector.device)
        return own, torch.cat(list(map(self.labels_, chunks))) if self.labels_ else None

    def allowed(self, scores: Tensor, outputs: Tensor | None) -> Tensor:
        """The scores less the allowance for small classes."""
        return scores if self.allowances_ is None or outputs is None else scores - self.allowances_[outputs.argmax(1)]

    def _judgement(self, scores: Tensor, outputs: Tensor | None, windows: Windows | None) -> Judgement:
        scores = self.allowed(scores, outputs)
        whole = Combined(scores, torch.zeros_like(scores, dtype=torch.long))
        scores, furthest = self.passages_(scores, windows) if self.passages_ and windows else whole
        p_value = p_values(self.calibration_, scores)
        label = torch.full_like(scores, -1, dtype=torch.long) if outputs is None else outputs.argmax(1)
        chances = scores[:, None][:, :0]
        if outputs is not None and self.labels_ and self.labels_.sharpness_:
            chances = (self.labels_.sharpness_ * self.labels_.logits(outputs)).softmax(1)
        return Judgement(scores, p_value, p_value <= self.false_rejection_rate, label, chances, furthest)


def require_spread(scores: Tensor) -> Tensor:
    if not can_separate(scores):
        raise LatentOODError(
            f"The {len(scores):,} rows that would set the threshold all have the same score, so it could separate "
            "nothing. They are the same text to the model, or differ only in what this detector ignores. Give more "
            "varied rows, or a backbone that reads their script, such as backbone=multilingual_minilm."
        )
    return scores
