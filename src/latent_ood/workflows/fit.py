"""Fit and calibrate a guard from a source."""

from dataclasses import dataclass

import torch

from latent_ood.data.corpus import joined
from latent_ood.data.sources import Source
from latent_ood.detectors import Detector
from latent_ood.encoders import Encoder
from latent_ood.guard import Guard
from latent_ood.guard.fitting import Read, fit_parts
from latent_ood.guard.plan import Examples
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
    traffic: Source | None = None
    max_train: int | None = None
    read: Read = "whole"
    meaning: Encoder | None = None

    def run(self) -> Guard:
        selection = self.selection
        classes = selection.classes(self.encoder.checkpoint, must_match=False)
        in_dist = selection.required_rows("train", classes, divided=False)
        library, ood_train = selection.library, self.ood_train if self.detector.uses_ood else None
        examples = Examples(
            in_dist,
            library.beside(self.calibration, in_dist, "test") if self.calibration else None,
            None if self.calibration else selection.rows("calibration", classes),
            joined(
                selection.marked("train", divided=False), library.ood_rows(ood_train, "train") if ood_train else None
            ),
            selection.traffic(self.traffic, in_dist, classes) if self.traffic else None,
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
                read=self.read,
                meaning=self.meaning,
            )
        )
