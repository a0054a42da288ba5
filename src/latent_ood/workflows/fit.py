"""Fit, calibrate and save a guard from a source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.data.sources import Source
from latent_ood.detectors import Detector
from latent_ood.errors import flag
from latent_ood.guard import Guard
from latent_ood.workflows.selection import Selection


@dataclass(frozen=True)
class Fitting:
    selection: Selection
    checkpoint: Checkpoint
    detector: Detector
    false_rejection_rate: float
    calibration: Source | None = None
    unseen: bool = False
    ood_train: Source | None = None
    max_train: int | None = None
    trainer: Mapping[str, Any] = field(default_factory=dict)

    def run(self, cache_root: Path) -> Guard:
        selection = self.selection
        classes = selection.classes(self.checkpoint, must_match=False)
        if self.calibration:
            calibration = selection.library.read(self.calibration, "calibration", labels=False)
            calibration = calibration or selection.other(self.calibration, "test")
        else:
            calibration = selection.rows("calibration", classes)
        return Guard.fit(
            selection.required_rows("train", classes, divided=False),
            backbone=self.checkpoint.backbone,
            detector=self.detector,
            false_rejection_rate=self.false_rejection_rate,
            calibration=calibration,
            unseen=flag("unseen", self.unseen) or selection.source.bundled is not None,
            ood=selection.other(self.ood_train, "train") if self.ood_train and self.detector.uses_ood else None,
            max_train=self.max_train,
            seed=selection.seed,
            cache_dir=cache_root,
            trainer=self.trainer,
        )
