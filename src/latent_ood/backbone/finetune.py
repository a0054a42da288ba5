"""Fine-tuning a backbone as a classifier, with Lightning."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import get_linear_schedule_with_warmup

from latent_ood.backbone.batching import Batcher, padded
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.loading import (
    last_layer_of_head,
    load_for_training,
    load_tokenizer,
    quiet_transformers,
    token_limit,
)
from latent_ood.backbone.losses import OUTLIER, Loss
from latent_ood.backbone.trainers import quiet_trainer
from latent_ood.compute.devices import best_device
from latent_ood.compute.layers import speed_up_training
from latent_ood.core.checks import Count, Positive, Share, check_fields
from latent_ood.core.errors import LatentOODError
from latent_ood.core.progress import progress_bar
from latent_ood.metrics import classification_metrics

log = logging.getLogger(__name__)

_PRECISIONS = {"float32": "32-true", "bfloat16": "bf16-mixed", "float16": "16-mixed"}
# A small file is gone through until an epoch has this many rows: three epochs of its own would be too few steps.
ROWS_IN_AN_EPOCH = 2400
_USUAL_RATE, _USUAL_WIDTH = 5e-5, 768
_ROWS_FOR_A_CLASS_MEAN = 32
_ROWS_FOR_EACH_OUTLIER = 4
Labelled = tuple[Sequence[str], Sequence[int]]


@dataclass(frozen=True)
class Recipe:
    epochs: Count = 3
    batch_size: Count = 32
    learning_rate: Positive | None = None
    head_learning_rate: Positive = 1e-3
    weight_decay: Share = 0.01
    warmup: Share = 0.1
    patience: Count = 2

    def __post_init__(self) -> None:
        check_fields(self)


def grouped_batches(lengths: Sequence[int], batch_size: int, seed: Sequence[int]) -> list[list[int]]:
    """Every row once, in shuffled batches of rows of similar length."""
    random = np.random.default_rng(seed)
    order = np.argsort(np.array(lengths) * random.uniform(0.85, 1.15, len(lengths)))
    batches = [order[start : start + batch_size].tolist() for start in range(0, len(order), batch_size)]
    return [batches[at] for at in random.permutation(len(batches))]


def paired_batches(lengths: Sequence[int], labels: Sequence[int], size: int, seed: Sequence[int]) -> list[list[int]]:
    """The same, with each row beside another of its class, where it has one."""
    jittered = np.array(lengths) * np.random.default_rng(seed).uniform(0.7, 1.3, len(lengths))
    order = np.lexsort((jittered, labels))
    classes = np.split(order, np.flatnonzero(np.diff(np.array(labels)[order])) + 1)
    pairs = [own[start : start + 2].tolist() for own in classes for start in range(0, len(own), 2)]
    batches = grouped_batches([max(lengths[row] for row in pair) for pair in pairs], max(size // 2, 1), seed)
    return [[row for pair in batch for row in pairs[pair]] for batch in batches]


class FineTuner(LightningModule):
    def __init__(self, checkpoint: Checkpoint, classes: list[str], recipe: Recipe, loss: Loss, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.backbone, self.recipe, self.loss, self.seed = checkpoint.backbone, recipe, loss, seed
        self.tokenizer = load_tokenizer(checkpoint)
        self.model = load_for_training(checkpoint, self.tokenizer, classes)
        speed_up_training(self.model)
        self.max_length = token_limit(checkpoint, self.tokenizer, self.model)
        self.validation_metrics = classification_metrics(len(classes), "validation/")
        self.rows: dict[str, list[tuple[list[int], int]]] = {}

    def run(
        self,
        train: Labelled,
        validation: Labelled | None,
        outliers: Sequence[str],
        folder: Path,
        trainer: Mapping[str, Any],
        logger: Any,
    ) -> None:
        """Train, resuming from `folder` if a run stopped there, and end with the best epoch's weights.

        The best epoch has the highest accuracy on `validation` or, with none, the lowest loss on the training rows.
        """
        self.rows = {
            "train": self._tokenized(train),
            "outliers": self._tokenized((outliers, [OUTLIER] * len(outliers))),
        }
        self.rows["sample"] = _some_of_each_class(self.rows["train"], self.seed)
        self.rows["validation"] = self._tokenized(validation) if validation else self.rows["sample"]
        self.validates = validation is not None
        if len(train[0]) < ROWS_IN_AN_EPOCH:  # Most words are in none of these rows, and would be left behind.
            self.model.get_input_embeddings().requires_grad_(False)
        if self.loss.starts_from_rows:
            self.loss.start(self.head, *self._sampled_features(best_device(trainer)))
        watched: dict[str, Any] = (
            {"monitor": "validation/accuracy", "mode": "max"} if validation else {"monitor": "train/epoch_loss"}
        )
        saved: dict[str, Any] = {"dirpath": folder, "enable_version_counter": False, "save_on_train_epoch_end": True}
        callbacks = [
            _Progress(),
            EarlyStopping(
                patience=self.recipe.patience,
                min_delta=1e-4 * (not validation),
                check_on_train_epoch_end=True,
                **watched,
            ),
            ModelCheckpoint(filename="best", save_weights_only=True, **watched, **saved),
            ModelCheckpoint(filename="last", **saved),
        ]
        last = folder / "last.ckpt"
        if last.exists():
            log.info("Resuming after the last finished epoch, from %s.", last)
        with quiet_trainer(
            trainer,
            callbacks=callbacks,
            logger=logger,
            max_epochs=self.recipe.epochs,
            precision=_PRECISIONS[self.backbone.precision],
            reload_dataloaders_every_n_epochs=1,
            num_sanity_val_steps=0,
            log_every_n_steps=10,
        ) as lightning:
            lightning.fit(self, ckpt_path=last if last.exists() else None, weights_only=True)
        self.load_state_dict(torch.load(folder / "best.ckpt", map_location="cpu", weights_only=True)["state_dict"])
        if self.loss.starts_from_rows:
            self.loss.finish(self.head, self._sampled_features(best_device(trainer))[0])

    @property
    def head(self) -> torch.nn.Linear:
        return last_layer_of_head(self.model)

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def train_dataloader(self) -> DataLoader:
        passes = -(-ROWS_IN_AN_EPOCH // len(self.rows["train"]))
        batches = [batch for number in range(passes) for batch in self._batches("train", number)]
        if self.rows["outliers"]:
            batches = self._with_outliers(batches)
        ranks = self.trainer.world_size
        batches += (batches * ranks)[: -len(batches) % ranks]  # Ranks must take the same number of steps.
        return self._loader(self.rows["train"] + self.rows["outliers"], batches[self.global_rank :: ranks])

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.rows["validation"], self._batches("validation"))

    def on_train_epoch_start(self) -> None:
        # Dropout depends on the epoch alone, so a resumed run equals one that was never stopped.
        entropy = np.random.SeedSequence([self.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        features = self._features(batch)
        loss = self.loss(self.loss.logits(self.head, features), batch["labels"], features)
        if not loss.isfinite():
            raise LatentOODError("The training loss is not finite. Lower learning_rate.")
        self.log("train/loss", loss, batch_size=len(batch["labels"]))
        return loss

    def validation_step(self, batch: dict[str, Tensor]) -> None:
        features, labels = self._features(batch), batch["labels"]
        logits = self.loss.logits(self.head, features)
        self.validation_metrics.update(logits.argmax(1), labels)
        if not self.validates:
            self.log("train/epoch_loss", self.loss(logits, labels, features), batch_size=len(labels))

    def on_validation_epoch_end(self) -> None:
        values = self.validation_metrics.compute()
        self.validation_metrics.reset()
        if self.validates:
            self.log_dict(values)
        if self.trainer.is_global_zero:
            rows = "validation" if self.validates else "training"
            log.info("Epoch %d: %s accuracy %.4f, F1 %.4f.", self.current_epoch + 1, rows, *values.values())

    def configure_optimizers(self) -> Any:
        body = set(self.model.base_model.parameters())
        rate = self.recipe.learning_rate or _USUAL_RATE * _USUAL_WIDTH / max(self.head.in_features, _USUAL_WIDTH // 4)
        groups = [
            {
                "params": [p for p in self.parameters() if (p in body) == in_body and (p.ndim > 1) == decays],
                "lr": rate if in_body else self.recipe.head_learning_rate,
                "weight_decay": self.recipe.weight_decay * decays,
            }
            for in_body in (True, False)
            for decays in (True, False)
        ]
        # The fused optimiser unscales mixed-precision gradients itself, too late for them to be clipped.
        optimizer = torch.optim.AdamW(groups, fused=not self.trainer.gradient_clip_val)
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = get_linear_schedule_with_warmup(optimizer, int(self.recipe.warmup * steps), steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _features(self, batch: dict[str, Tensor]) -> Tensor:
        """The input of the head's last layer, [texts, width]."""
        caught: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: caught.append(inputs[0])):
            self.model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
        features = caught[0]
        if features.ndim == 3:  # A causal model's head reads every token, and the last one counts.
            features = features[torch.arange(len(features), device=features.device), batch["attention_mask"].sum(1) - 1]
        return features

    @torch.no_grad()
    def _sampled_features(self, device: torch.device) -> tuple[Tensor, Tensor]:
        self.model.eval().to(device)
        batches = list(self._loader(self.rows["sample"], self._batches("sample")))
        features = [self._features({name: value.to(device) for name, value in batch.items()}) for batch in batches]
        self.model.train().cpu()
        return torch.cat(features).cpu(), torch.cat([batch["labels"] for batch in batches])

    def _tokenized(self, rows: Labelled) -> list[tuple[list[int], int]]:
        ids, _ = Batcher(self.tokenizer, self.max_length, self.backbone.prefix).tokenize(rows[0])
        return list(zip(ids, rows[1], strict=True))

    def _batches(self, split: str, number: int = 0) -> list[list[int]]:
        lengths, labels = zip(*((len(ids), label) for ids, label in self.rows[split]), strict=True)
        seed = (self.seed, self.current_epoch, number)
        if self.loss.compares_rows and split == "train":
            return paired_batches(lengths, labels, self.recipe.batch_size, seed)
        return grouped_batches(lengths, self.recipe.batch_size, seed)

    def _with_outliers(self, batches: list[list[int]]) -> list[list[int]]:
        """Outliers are numbered after the training rows. A batch takes some of about its length, to spare padding."""
        rows, random = self.rows["train"], np.random.default_rng((self.seed, self.current_epoch))
        lengths = np.array([len(ids) for ids, _ in self.rows["outliers"]])
        order, count = lengths.argsort(), max(self.recipe.batch_size // _ROWS_FOR_EACH_OUTLIER, 1)
        ranks = np.argsort([len(rows[batch[-1]][0]) for batch in batches], kind="stable").argsort()
        shares = (ranks[:, None] / len(batches) + random.uniform(-0.1, 0.1, (len(batches), count))).clip(0, 1)
        chosen = len(rows) + order[(shares * (len(order) - 1)).round().astype(int)]
        return [batch + own for batch, own in zip(batches, chosen.tolist(), strict=True)]

    def _loader(self, rows: Any, batches: list[list[int]]) -> DataLoader:
        return DataLoader(rows, batch_sampler=batches, collate_fn=self._collate, generator=torch.Generator())

    def _collate(self, rows: list[tuple[list[int], int]]) -> dict[str, Tensor]:
        return {
            "input_ids": padded([ids for ids, _ in rows], self.tokenizer.pad_token_id),
            "attention_mask": padded([[1] * len(ids) for ids, _ in rows], 0),
            "labels": torch.tensor([label for _, label in rows]),
        }


def _some_of_each_class(rows: list[tuple[list[int], int]], seed: int) -> list[tuple[list[int], int]]:
    by_class = defaultdict(list)
    for at in np.random.default_rng(seed).permutation(len(rows)):
        by_class[rows[at][1]].append(rows[at])
    return [row for members in by_class.values() for row in members[:_ROWS_FOR_A_CLASS_MEAN]]


class _Progress(Callback):
    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        title = f"Epoch {trainer.current_epoch + 1} of {trainer.max_epochs}"
        self.bar = progress_bar(title, trainer.num_training_batches, "batch", shown=trainer.is_global_zero)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self.bar.close()
