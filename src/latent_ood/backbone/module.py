"""The Lightning module that runs a backbone over texts, on one device or many."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from latent_ood.backbone.batching import Batch, size
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.encoder import LatentEncoder
from latent_ood.backbone.settings import Backbone
from latent_ood.backbone.trainers import quiet_trainer
from latent_ood.core.characters import with_characters
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.core.progress import progress_bar
from latent_ood.core.texts import Text, Vector, checked_texts
from latent_ood.data.frames import python_column
from latent_ood.storage.cache import LatentCache

_SHARD_ROWS, _SHARD_SECONDS = 1024, 10


class LatentModule(LightningModule):
    """One pass over each text gives every layer's pooled states, the logits and the attention.

    >>> module = LatentModule.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")  # doctest: +SKIP
    >>> module.extract(["where is my card?"]).mean.shape  # doctest: +SKIP
    torch.Size([1, 7, 384])
    """

    def __init__(self, encoder: LatentEncoder, trainer: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.encoder, self.trainer_options = encoder, trainer
        self.texts: Sequence[Text] = []

    @classmethod
    def from_pretrained(
        cls, name: str | Path, *, trainer: Mapping[str, Any] | None = None, **settings: Any
    ) -> "LatentModule":
        """`name` is a preset, a hub id or a folder, `settings` are those of `Backbone`, and `trainer` holds
        arguments of Lightning's `Trainer`."""
        return cls(LatentEncoder(Checkpoint.find(Backbone.named(name, **settings))), trainer)

    def extract(self, texts: Iterable[Any]) -> Latents:
        """The latents of texts, or of (source, translation) pairs, in their order."""
        rows = checked_texts(texts if isinstance(texts, str) else python_column(texts, "texts"))
        if not rows:
            raise LatentOODError("There are no texts to extract latents from.")
        if any(isinstance(row, Vector) for row in rows):
            raise LatentOODError("Expected texts, and got vectors. Latents.of_vectors takes those.")
        collector = _Collector()
        with self._predictor(collector) as trainer:
            if trainer.world_size == 1:
                self._predict(trainer, rows)
                return with_characters(Latents.assemble(len(rows), collector.drain()), rows)
        with tempfile.TemporaryDirectory() as folder:  # Other processes hand their rows back on disk.
            cache = LatentCache(Path(folder), "")
            self.fill(cache, cache.missing(rows))
            return with_characters(cache.read(rows), rows)

    def fill(self, cache: LatentCache, texts: Sequence[Text]) -> None:
        """Compute the latents of distinct `texts` into `cache`, a shard at a time."""
        with self._predictor(_ShardWriter(cache)) as trainer:
            self._predict(trainer, texts)
        if trainer.is_global_zero and (lost := cache.missing(texts)):
            raise LatentOODError(f"{len(lost)} rows never reached {cache.folder}. Do all nodes share cache_dir?")

    def predict_dataloader(self) -> Iterator[Batch]:
        # Every rank works from the first one's list, and takes every n-th text by size, so loads are even.
        self.texts = self.trainer.strategy.broadcast(self.texts)
        by_size = sorted(range(len(self.texts)), key=lambda row: size(self.texts[row]))
        self.share = by_size[self.global_rank :: self.trainer.world_size]
        return self.encoder.place(self.device).batches(self.texts, self.share)

    def forward(self, batch: Batch) -> Latents:
        return self.encoder(batch)

    def predict_step(self, batch: Batch) -> tuple[Tensor, Latents]:
        return batch.rows.cpu(), self(batch)

    def _predictor(self, *callbacks: Callback) -> Any:
        return quiet_trainer(
            self.trainer_options, callbacks=[_Progress(), *callbacks], enable_checkpointing=False, inference_mode=False
        )

    def _predict(self, trainer: Trainer, texts: Sequence[Text]) -> None:
        self.texts = texts
        try:
            trainer.predict(self, return_predictions=False)
        finally:
            self.texts = []


class _Collector(Callback):
    def __init__(self) -> None:
        self.pieces: list[tuple[Tensor, Latents]] = []

    def on_predict_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        self.pieces.append(outputs)

    def drain(self) -> Iterator[tuple[Tensor, Latents]]:
        """The pieces, each let go as it is taken, so that they are not all held twice."""
        self.pieces.reverse()
        while self.pieces:
            yield self.pieces.pop()


class _ShardWriter(_Collector):
    def __init__(self, cache: LatentCache) -> None:
        super().__init__()
        self.cache, self.since = cache, time.monotonic()

    def on_predict_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        super().on_predict_batch_end(trainer, pl_module, outputs)
        held = sum(len(rows) for rows, _ in self.pieces)
        if held >= _SHARD_ROWS or time.monotonic() - self.since > _SHARD_SECONDS:
            self._flush(pl_module)

    def on_predict_end(self, trainer: Trainer, module: Any) -> None:
        self._flush(module)
        trainer.strategy.barrier()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt):
            self._flush(module)

    def _flush(self, module: LatentModule) -> None:
        if self.pieces:
            rows, latents = zip(*self.drain(), strict=True)
            self.cache.write([module.texts[row] for row in torch.cat(rows).tolist()], Latents.concatenate(latents))
        self.since = time.monotonic()


class _Progress(Callback):
    """Counts characters within reach of `max_length`, since long texts go first and take longest."""

    def on_predict_start(self, trainer: Trainer, module: Any) -> None:
        reach = 5 * module.encoder.batcher.max_length
        self.work = {row: min(size(module.texts[row]), reach) + 10 for row in module.share}
        title = f"Extracting {len(module.texts):,} texts"
        self.bar = progress_bar(title, sum(self.work.values()), "char", shown=trainer.is_global_zero)

    def on_predict_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        self.bar.update(sum(self.work[row] for row in outputs[0].tolist()))

    def on_predict_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.close()
