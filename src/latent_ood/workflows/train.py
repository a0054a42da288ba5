"""Fine-tune a backbone on a labelled source, into an ordinary Hugging Face folder."""

import logging
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.finetune import ROWS_IN_AN_EPOCH, FineTuner, Labelled, Recipe
from latent_ood.backbone.losses import Loss
from latent_ood.backbone.ranks import end_if_helper_rank
from latent_ood.backbone.record import TrainingRecord
from latent_ood.calibration.labels import KernelLabels, LabelledRows
from latent_ood.compute.devices import best_device
from latent_ood.core.checks import Count, checked
from latent_ood.core.errors import LatentOODError, listed
from latent_ood.data.corpus import Corpus
from latent_ood.data.sources import Source
from latent_ood.data.splits import hold_back, per_class
from latent_ood.encoders import Encoder, TransformerEncoder
from latent_ood.metrics import classification_metrics
from latent_ood.storage.files import writing
from latent_ood.storage.outputs import Output
from latent_ood.workflows.identity import digest
from latent_ood.workflows.selection import Selection

log = logging.getLogger(__name__)

# The frozen encoder is a yardstick, so samples will do.
_FROZEN_ROWS, _COMPARED_ROWS = 5000, 1000
# Twice what a guard needs at its default rate.
_ROWS_TO_CALIBRATE = 40


@dataclass(frozen=True)
class Outcome:
    output: Path
    started_from: str
    measured: dict[str, float]
    split: str = "test"
    is_new: bool = True

    def __str__(self) -> str:
        measured, lines = self.measured, []
        if f"{self.split}/rows" in measured:
            accuracy, f1, rows = (measured[f"{self.split}/{name}"] for name in ("accuracy", "f1", "rows"))
            lines.append(f"{self.split.capitalize()} accuracy {accuracy:.4f} and F1 {f1:.4f} on {rows:,} rows.")
        if not self.is_new:
            return "\n".join([*lines, f"An earlier job trained this model, which is in {self.output}."])
        advice = "No rows were left to compare it with the frozen encoder, so test it on some before you rely on it."
        if "held_back/rows" in measured:
            tuned, frozen, rows = (measured[f"held_back/{name}"] for name in ("accuracy", "frozen_accuracy", "rows"))
            lines.append(f"Accuracy on {rows:,} held-back rows: {tuned:.1%}, against {frozen:.1%} with no training.")
            advice = (
                f"Use it with backbone.name={shlex.quote(str(self.output))}"
                if tuned >= frozen
                else f"It is worse than the frozen encoder, so keep backbone.name={shlex.quote(self.started_from)}"
            )
        return "\n".join([*lines, f"The model is in {self.output}. {advice}"])


@dataclass(frozen=True, eq=False)
class _Job:
    known: list[str] | None
    classes: list[str]
    train: Corpus
    stopping: Corpus
    held_back: Corpus
    outliers: Corpus
    about: dict[str, Any]
    """What the record says of it. Its "job" is equal for jobs that would give the same model."""


@dataclass(frozen=True)
class Training:
    selection: Selection
    checkpoint: Checkpoint
    recipe: Recipe
    loss: Loss
    output: Output
    max_train: int | None = None
    max_test: int | None = None
    trainer: Mapping[str, Any] = field(default_factory=dict)

    ood_train: Source | None = None
    divides_ood_train: bool = False
    """Whether `ood_train` is also a test set."""

    def run(self, logger: Any = False) -> Outcome:
        """Train and save the model, then measure it on the test rows and beside the frozen encoder."""
        job, seed = self._job, self.selection.seed
        train, stopping, classes = job.train, job.stopping, job.classes
        early = f", with {len(stopping):,} more for early stopping" if stopping else ""
        log.info("Training on %s rows of %d classes%s.", f"{len(train):,}", len(classes), early)
        unfinished = self.output.hidden_path("training")
        tuner = FineTuner(self.checkpoint, classes, self.recipe, self.loss, seed)
        with writing(unfinished):
            validation, outliers = (
                _labelled(stopping, classes) if stopping else None,
                list(map(str, job.outliers.texts)),
            )
            tuner.run(
                _labelled(train, classes), validation, outliers, unfinished / job.about["job"], self.trainer, logger
            )
        end_if_helper_rank(self.trainer)

        earlier = TrainingRecord.read(self.checkpoint.folder)
        seen = {*train.identities, *stopping.identities, *job.outliers.identities, *(earlier.seen if earlier else ())}
        complete = earlier.complete if earlier else not self.checkpoint.may_have_learnt(classes)
        held_back = job.held_back.of_classes(set(classes)).without(seen).sample(_COMPARED_ROWS, seed)
        # Before saving, since the output may replace the model that this one started from.
        measured = self._frozen_accuracy(train, held_back)
        with self.output.replacing() as staged:
            tuner.save(staged)
            TrainingRecord(classes, sorted(seen), complete, job.about).write(staged)
        shutil.rmtree(unfinished)

        model = TransformerEncoder(self.saved_in(self.output.folder), best_device(self.trainer))
        if held_back:
            right = _predicted(model, held_back) == _class_numbers(held_back, classes)
            measured["held_back/accuracy"] = float(right.double().mean())
        measured |= self._tested(model, job.known, classes, seen)
        return Outcome(self.output.given, self.checkpoint.backbone.name, measured, self.selection.split)

    def done_in(self, folders: Iterable[Path]) -> Outcome | None:
        """The outcome, if one of `folders` already holds the model that this job would make."""
        job = self._job
        for folder in folders:
            if (record := TrainingRecord.read(folder)) and record.about.get("job") == job.about["job"]:
                model = TransformerEncoder(self.saved_in(folder), best_device(self.trainer))
                measured = self._tested(model, job.known, job.classes, set(record.seen))
                return Outcome(folder, self.checkpoint.backbone.name, measured, self.selection.split, is_new=False)
        return None

    def saved_in(self, folder: Path) -> Checkpoint:
        plain: dict[str, Any] = {"revision": None, "encoder_only": False, "precision": "float32"}
        return Checkpoint.find(replace(self.checkpoint.backbone, name=str(folder), **plain))

    @cached_property
    def _job(self) -> _Job:
        selection = self.selection
        if self.checkpoint.stops_early:
            raise LatentOODError("Training runs every layer: set backbone.depth=null.")
        checked("max_test", self.max_test, Count | None)
        known = selection.classes(None)
        whole = selection.required_rows("train", known, divided=False)
        train, stopping, held_back = self._rows(whole, known)
        outliers = self._outliers().without(set(whole.identities)) if self.loss.needs_outliers else whole.take([])

        settings = {name: value for name, value in vars(self.loss).items() if isinstance(value, float)}
        about = {"in_dist": train.origin, "backbone": asdict(self.checkpoint.backbone), "seed": selection.seed}
        about |= asdict(self.recipe) | {"loss": {"name": type(self.loss).__name__, **settings}}
        about |= {"fingerprint": self.checkpoint.fingerprint, "known_classes": selection.known_classes}
        if outliers:
            about["outliers"] = self.ood_train.name if self.ood_train else "marked rows"
        rows = (train.identities, train.labels, stopping.identities, outliers.identities)
        about["job"] = digest([about, rows, self.trainer])
        return _Job(known, whole.classes, train, stopping, held_back, outliers, about)

    def _outliers(self) -> Corpus:
        if self.ood_train:
            return self.selection.other(self.ood_train, "train", divided=self.divides_ood_train)
        if not (marked := self.selection.marked("train")):
            raise LatentOODError(
                "This loss learns from OOD examples, and has none. Name a set, such as ood_train=trec."
            )
        return marked

    def _rows(self, whole: Corpus, known: list[str] | None) -> tuple[Corpus, Corpus, Corpus]:
        """Rows to train on, to stop early by, and to leave unseen, so that a guard can be calibrated on them."""
        selection, seed = self.selection, self.selection.seed
        selection.require_classes(whole, "Training")
        if not isinstance(whole.texts[0], str):
            raise LatentOODError("Training takes single texts, not pairs or vectors. Name only a text_column=.")
        train = selection.required_rows("train", known).of_classes(set(whole.classes))
        if selection.split == "test" and selection.library.is_undivided(selection.source):
            held_back = whole.without(set(train.identities))
            if selection.test_share is None and len(train) < ROWS_IN_AN_EPOCH:
                held_back = held_back.sample(max(len(held_back) // 2, _ROWS_TO_CALIBRATE), 0)
                train = whole.of_classes(set(whole.classes)).without(set(held_back.identities))
        elif validation := selection.rows("calibration", None):
            held_back = validation
        else:
            train, held_back = hold_back(train, min(len(train) // 10, 1000), seed)
        if selection.shots:
            return per_class(train, selection.shots, seed), train.take([]), held_back
        # A few dozen rows would choose an epoch by chance, and a small file cannot spare more.
        count = min(len(train), checked("max_train", self.max_train, Count | None) or len(train))
        train, stopping = hold_back(train, min(len(train) // 20, 500) * (count >= ROWS_IN_AN_EPOCH), seed)
        train = train.sample(self.max_train, seed)
        # A class whose few rows all fell elsewhere could never be predicted.
        rows = set(train.rows)
        for name in set(whole.classes) - set(train.classes):
            rows.update(whole.of_classes({name}).sample(2, seed).rows)
        train = whole.where(row in rows for row in whole.rows)
        return train, stopping.without(set(train.identities)), held_back

    def _frozen_accuracy(self, train: Corpus, held_back: Corpus) -> dict[str, float]:
        """The accuracy that a guard on the model as it was would have."""
        if not held_back:
            return {}
        frozen = Checkpoint.find(replace(self.checkpoint.backbone, encoder_only=True))
        encoder, rows = TransformerEncoder(frozen, best_device(self.trainer)), train.sample(_FROZEN_ROWS, 0)
        reference = LabelledRows.of(encoder.encode(rows.texts), rows.labels)
        assert reference is not None and held_back.labels is not None
        accuracy = KernelLabels(reference).accuracy(encoder.encode(held_back.texts), held_back.labels)
        return {"held_back/frozen_accuracy": accuracy, "held_back/rows": len(held_back)}

    def _tested(self, model: Encoder, known: list[str] | None, classes: list[str], seen: set[int]) -> dict[str, float]:
        test = self.selection.rows("test", known)
        if not test or not test.labels:
            return {}
        if unknown := sorted(set(test.classes) - set(classes)):
            log.info("Left out the test rows of %s, which no training row has.", listed(unknown))
        if not (test := test.of_classes(set(classes)).without(seen).sample(self.max_test, self.selection.seed)):
            return {}
        prefix = f"{self.selection.split}/"
        measured = classification_metrics(len(classes), prefix)(_predicted(model, test), _class_numbers(test, classes))
        return {name: float(value) for name, value in measured.items()} | {f"{prefix}rows": len(test)}


def _predicted(model: Encoder, rows: Corpus) -> Tensor:
    return torch.cat([latents.require("logits").argmax(1) for latents in model.chunks(rows.texts)])


def _class_numbers(rows: Corpus, classes: list[str]) -> Tensor:
    return torch.tensor(_labelled(rows, classes)[1])


def _labelled(rows: Corpus, classes: list[str]) -> Labelled:
    numbers = {name: at for at, name in enumerate(classes)}
    return list(map(str, rows.texts)), [numbers[str(label)] for label in rows.labels or ()]
