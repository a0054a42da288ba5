"""Fine-tune a backbone on a labelled source, into an ordinary Hugging Face folder."""

import logging
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import xxhash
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
from latent_ood.data.splits import hold_back
from latent_ood.encoders import Encoder, TransformerEncoder
from latent_ood.metrics import classification_metrics
from latent_ood.storage.files import writing
from latent_ood.storage.outputs import Output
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

    def __str__(self) -> str:
        measured, lines = self.measured, []
        if "test/rows" in measured:
            accuracy, f1, rows = (measured[f"test/{name}"] for name in ("accuracy", "f1", "rows"))
            lines.append(f"Test accuracy {accuracy:.4f} and F1 {f1:.4f} on {rows:,} rows.")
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

    def run(self, logger: Any = False) -> Outcome:
        """Train and save the model, then measure it on the test rows and beside the frozen encoder."""
        backbone, seed = self.checkpoint.backbone, self.selection.seed
        if self.checkpoint.stops_early:
            raise LatentOODError("Training runs every layer: set backbone.depth=null.")
        checked("max_test", self.max_test, Count | None)
        known = self.selection.classes(None)
        whole = self.selection.required_rows("train", known, divided=False)
        train, stopping, held_back = self._rows(whole, known)
        classes = whole.classes
        early = f", with {len(stopping):,} more for early stopping" if stopping else ""
        log.info("Training on %s rows of %d classes%s.", f"{len(train):,}", len(classes), early)

        settings = {name: value for name, value in vars(self.loss).items() if isinstance(value, float)}
        about = {"in_dist": train.origin, "backbone": asdict(backbone), "seed": seed, **asdict(self.recipe)}
        about["loss"] = {"name": type(self.loss).__name__, **settings}
        job = repr((about, self.checkpoint.fingerprint, train.identities, train.labels, stopping.identities))
        unfinished = self.output.hidden_path("training")
        tuner = FineTuner(self.checkpoint, classes, self.recipe, self.loss, seed)
        with writing(unfinished):
            folder = unfinished / xxhash.xxh3_64_hexdigest(job.encode())
            validation = _labelled(stopping, classes) if stopping else None
            tuner.run(_labelled(train, classes), validation, folder, self.trainer, logger)
        end_if_helper_rank(self.trainer)

        earlier = TrainingRecord.read(self.checkpoint.folder)
        seen = {*train.identities, *stopping.identities, *(earlier.seen if earlier else ())}
        complete = earlier.complete if earlier else not self.checkpoint.may_have_learnt(classes)
        held_back = held_back.of_classes(set(classes)).without(seen).sample(_COMPARED_ROWS, seed)
        # Before saving, since the output may replace the model that this one started from.
        measured = self._frozen_accuracy(train, held_back)
        with self.output.replacing() as staged:
            tuner.save(staged)
            TrainingRecord(classes, sorted(seen), complete, about).write(staged)
        shutil.rmtree(unfinished)

        saved = replace(backbone, name=str(self.output.folder), revision=None, encoder_only=False, precision="float32")
        model = TransformerEncoder(Checkpoint.find(saved), best_device(self.trainer))
        if held_back:
            right = _predicted(model, held_back) == _class_numbers(held_back, classes)
            measured["held_back/accuracy"] = float(right.double().mean())
        return Outcome(self.output.given, backbone.name, measured | self._tested(model, known, classes, seen))

    def _rows(self, whole: Corpus, known: list[str] | None) -> tuple[Corpus, Corpus, Corpus]:
        """Rows to train on, to stop early by, and to leave unseen, so that a guard can be calibrated on them."""
        selection, seed = self.selection, self.selection.seed
        selection.require_classes(whole, "Training")
        if not isinstance(whole.texts[0], str):
            raise LatentOODError("Training takes single texts, not pairs or vectors. Name only a text_column=.")
        train = selection.required_rows("train", known).of_classes(set(whole.classes))
        if selection.library.is_undivided(selection.source):
            held_back = whole.without(set(train.identities))
            if selection.test_share is None and len(train) < ROWS_IN_AN_EPOCH:
                held_back = held_back.sample(max(len(held_back) // 2, _ROWS_TO_CALIBRATE), 0)
                train = whole.of_classes(set(whole.classes)).without(set(held_back.identities))
        elif validation := selection.rows("calibration", None):
            held_back = validation
        else:
            train, held_back = hold_back(train, min(len(train) // 10, 1000), seed)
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
        measured = classification_metrics(len(classes), "test/")(_predicted(model, test), _class_numbers(test, classes))
        return {name: float(value) for name, value in measured.items()} | {"test/rows": len(test)}


def _predicted(model: Encoder, rows: Corpus) -> Tensor:
    return torch.cat([latents.require("logits").argmax(1) for latents in model.chunks(rows.texts)])


def _class_numbers(rows: Corpus, classes: list[str]) -> Tensor:
    return torch.tensor(_labelled(rows, classes)[1])


def _labelled(rows: Corpus, classes: list[str]) -> Labelled:
    numbers = {name: at for at, name in enumerate(classes)}
    return list(map(str, rows.texts)), [numbers[str(label)] for label in rows.labels or ()]
