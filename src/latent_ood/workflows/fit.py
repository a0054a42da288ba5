"""Fit and calibrate a guard from a source."""

from dataclasses import dataclass

import torch

from latent_ood.data.sources import Source
from latent_ood.detectors import Detector
from latent_ood.encoders import Encoder
from latent_ood.guard import Guard
from latent_ood.guard.fitting import Examples, fit_parts
from latent_ood.workflows.selection import Selection


@dataclass(frozen=True)
class Fitting:
    selection: Selection
    encoder: Encoder
    detector: Detector
    false_rejection_rate: float
    device: torch.device
    calibration: Source | None = None
    unseen: bool = False
    ood_train: Source | None = None
    max_train: int | None = None

    def run(self) -> Guard:
        selection = self.selection
        classes = selection.classes(self.encoder.checkpoint, must_match=False)
        in_dist = selection.required_rows("train", classes, divided=False)
        others = selection.library
        ood_train = self.ood_train if self.detector.uses_ood else None
        examples = Examples(
            in_dist,
            others.for_calibration(self.calibration) if self.calibration else selection.rows("calibration", classes),
            others.required(ood_train, "train", labels=False) if ood_train else None,
            self.unseen or in_dist.is_demo,
        )
        return Guard(
            *fit_parts(
                examples,
                self.encoder,
                self.detector,
                false_rejection_rate=self.false_rejection_rate,
                max_train=self.max_train,
                seed=selection.seed,
                device=self.device,
            )
        )
