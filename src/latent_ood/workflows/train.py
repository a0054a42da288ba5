"""Fine-tune a backbone on a labelled source, into an ordinary Hugging Face folder."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import xxhash

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.encoder import LatentEncoder
from latent_ood.backbone.finetune import FineTuner, Labelled, Recipe
from latent_ood.backbone.record import TrainingRecord
from latent_ood.backbone.settings import Backbone
from latent_ood.data.corpus import Corpus
from latent_ood.data.splits import hold_back
from latent_ood.errors import LatentOODError, flag, optional_whole
from latent_ood.extraction import is_helper_rank
from latent_ood.kernels import best_device
from latent_ood.metrics import classification_metrics
from latent_ood.storage import atomic, require_writable, writing
from latent_ood.workflows.selection import Selection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    selection: Selection
    checkpoint: Checkpoint
    recipe: Recipe
    output: Path
    overwrite: bool = False
    max_train: int | None = None
    max_test: int | None = None
    trainer: Mapping[str, Any] = field(default_factory=dict)

    def run(self, logger: Any = False) -> dict[str, float]:
        """Train and save the model; return its accuracy and F1 on the test rows, if they have labels."""
        self._check_output()
        backbone, seed = self.checkpoint.backbone, self.selection.seed
        if self.checkpoint.stops_early:
            raise LatentOODError("Training runs every layer: set backbone.depth=null.")
        known = self.selection.classes(None)
        train, stopping = self._rows(known)
        classes = self.selection.required_rows("train", known, divided=False).classes
        log.info(
            "Training on %d rows of %d classes, with %d more for early stopping.",
            len(train),
            len(classes),
            len(stopping),
        )

        about = {"in_dist": train.origin, "backbone": asdict(backbone), "seed": seed, **asdict(self.recipe)}
        job = repr((about, self.checkpoint.fingerprint, train.identities, train.labels, stopping.identities))
        unfinished = self.output.resolve().with_name(f".{self.output.resolve().name}.training")
        tuner = FineTuner(self.checkpoint, classes, self.recipe, seed)
        with writing(unfinished):
            folder = unfinished / xxhash.xxh3_64_hexdigest(job.encode())
            tuner.run(_labelled(train, classes), _labelled(stopping, classes), folder, self.trainer, logger)
        if is_helper_rank(self.trainer):
            raise SystemExit(0)

        earlier = TrainingRecord.read(self.checkpoint.folder)
        seen = {*train.identities, *stopping.identities, *(earlier.seen if earlier else ())}
        complete = earlier.complete if earlier else not self.checkpoint.may_have_learnt(classes)
        self._check_output()
        with atomic(self.output) as scratch:
            tuner.save(scratch)
            TrainingRecord(classes, sorted(seen), complete, about).write(scratch)
        shutil.rmtree(unfinished)
        return self._tested(known, classes, seen)

    def _check_output(self) -> None:
        output = self.output
        if output.exists() and (not output.is_dir() or any(output.iterdir())):
            if not (output / "config.json").is_file():
                raise LatentOODError(f"output {str(output)!r} exists and is not a model. Choose another place.")
            if not flag("overwrite", self.overwrite):
                raise LatentOODError(f"output {str(output)!r} already holds a model. Replace it with overwrite=true.")
        require_writable(output)

    def _rows(self, known: list[str] | None) -> tuple[Corpus, Corpus]:
        """Rows to train on and to stop early by. Some others are always left unseen, to calibrate a guard."""
        selection = self.selection
        train = selection.required_rows("train", known)
        if len(train.classes) < 2:
            found = f"only the class {train.classes[0]!r}" if train.classes else "no labels"
            raise LatentOODError(
                f"Training needs two classes or more, and {train.origin} has {found}. Set label_column=."
            )
        if not isinstance(train.texts[0], str):
            raise LatentOODError("Training takes single texts, not pairs. Unset translation_column.")
        if not selection.rows("calibration", None) and not selection.library.is_undivided(selection.source):
            train, _ = hold_back(train, min(len(train) // 10, 1000), selection.seed)
        train, stopping = hold_back(
            train, min(max(len(train) // 20, min(len(train) // 5, 100), 1), 500), selection.seed
        )
        if len(train.classes) < 2:
            raise LatentOODError(f"{train.origin} has too few distinct texts to train on.")
        return train.sample(optional_whole("max_train", self.max_train), selection.seed), stopping

    def _tested(self, known: list[str] | None, classes: list[str], seen: set[int]) -> dict[str, float]:
        test = self.selection.rows("test", known)
        if test:
            test = test.of_classes(set(classes)).without(seen)
        if not test:
            return {}
        test = test.sample(optional_whole("max_test", self.max_test), self.selection.seed)
        trained = self.checkpoint.backbone
        saved = Backbone(
            str(self.output),
            max_length=trained.max_length,
            prefix=trained.prefix,
            trust_remote_code=trained.trust_remote_code,
        )
        encoder = LatentEncoder(Checkpoint.find(saved)).place(best_device())
        chunks = (test.texts[start : start + 1024] for start in range(0, len(test), 1024))
        predicted = torch.cat([encoder.encode(chunk).require("logits").argmax(1) for chunk in chunks])
        measured = classification_metrics(len(classes), "test/")(predicted, torch.tensor(_labelled(test, classes)[1]))
        return {name: float(value) for name, value in measured.items()} | {"test/rows": len(test)}


def _labelled(rows: Corpus, classes: list[str]) -> Labelled:
    ids = {name: at for at, name in enumerate(classes)}
    return list(map(str, rows.texts)), [ids[label] for label in rows.labels or ()]
