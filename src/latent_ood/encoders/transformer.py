"""A transformer as an encoder, run directly or through the cache. The model loads when a text first needs it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.ranks import end_if_helper_rank, is_helper_rank
from latent_ood.compute.devices import best_device
from latent_ood.core.characters import with_characters
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text, Vector
from latent_ood.encoders.base import Encoder
from latent_ood.storage.cache import LatentCache

if TYPE_CHECKING:
    from latent_ood.backbone.encoder import LatentEncoder

log = logging.getLogger(__name__)


class TransformerEncoder(Encoder):
    checkpoint: Checkpoint

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint, self.name, self.device = checkpoint, checkpoint.backbone.name, device

    @cached_property
    def module(self) -> "LatentEncoder":
        from latent_ood.backbone.encoder import LatentEncoder

        return LatentEncoder(self.checkpoint).place(self.device)

    def encode(self, rows: Sequence[Text]) -> Latents:
        self.require_texts(rows)
        return with_characters(self.module.encode(rows), rows)

    def for_serving(self) -> "TransformerEncoder":
        direct = TransformerEncoder(self.checkpoint, self.device)
        direct.module = self.module.place(self.device)  # Lightning leaves it on the CPU.
        return direct

    def require(self, needs: Collection[str], who: str) -> None:
        self.checkpoint.require(needs, who)

    def require_texts(self, rows: Sequence[Text]) -> None:
        if any(isinstance(row, Vector) for row in rows):
            raise LatentOODError(f"The model {self.name!r} reads texts, and got vectors. Name a text_column=.")


class CachedEncoder(TransformerEncoder):
    """Computes what the cache lacks with Lightning, whose settings are `trainer`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        cache_root: Path,
        trainer: Mapping[str, Any] | None = None,
        device: torch.device | None = None,
    ) -> None:
        if device is not None:
            chosen = {"accelerator": device.type, "devices": 1 if device.index is None else [device.index]}
            trainer = {**(trainer or {}), **chosen}
        super().__init__(checkpoint, device or best_device(trainer))
        self.trainer = trainer
        self.cache = LatentCache(cache_root, checkpoint.backbone.cache_key(checkpoint.fingerprint))

    @cached_property
    def module(self) -> "LatentEncoder":
        from latent_ood.backbone.encoder import LatentEncoder

        return LatentEncoder(self.checkpoint)  # Lightning places it, on each rank's own device.

    def encode(self, rows: Sequence[Text]) -> Latents:
        self.prepare(rows)
        return with_characters(self.cache.read(rows), rows)

    def prepare(self, rows: Sequence[Text]) -> None:
        self.require_texts(rows)
        if self.cache.missing(rows):
            self._extract(rows)
        end_if_helper_rank(self.trainer)

    def _extract(self, texts: Sequence[Text]) -> None:
        with nullcontext() if is_helper_rank(self.trainer) else self.cache.filling():
            if missing := self.cache.missing(texts):  # Another job may have added some while this one waited.
                from latent_ood.backbone.module import LatentModule

                module = LatentModule(self.module, self.trainer)
                log.info("Extracting latents of %d texts with %s.", len(missing), self.name)
                module.fill(self.cache, missing)
