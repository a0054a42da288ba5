"""Latents through the cache: the model is loaded only if some text is not there."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.ranks import is_helper_rank
from latent_ood.data.corpus import Corpus
from latent_ood.detectors import Detector
from latent_ood.errors import LatentOODError
from latent_ood.latents import Latents
from latent_ood.storage.cache import LatentCache
from latent_ood.texts import Text

if TYPE_CHECKING:
    from latent_ood.backbone.encoder import LatentEncoder

log = logging.getLogger(__name__)

_CHUNK_ROWS = 2048


def check_needs(checkpoint: Checkpoint, detector: Detector, name: str, reference: Corpus, has_ood: bool) -> None:
    """Refuse, before any text is run, a detector that needs what the model or the data cannot give."""
    checkpoint.require(detector.needs, name)
    if "ood" in detector.needs and not has_ood:
        raise LatentOODError(
            f"{name}, as set up here, learns from OOD examples, and has none. Name a set, such as ood_train=sst2 "
            "(ood= in Python)."
        )
    if "classes" in detector.needs and len(reference.classes) < 2 and (reference.labels or not checkpoint.classifies):
        raise LatentOODError(
            f"{name} needs two classes or more, and the reference has {len(reference.classes) or 'no labels'}. "
            "Set label_column=, keep more with known_classes=, or choose detector=fusion."
        )


class Extractor:
    def __init__(self, checkpoint: Checkpoint, cache_root: Path, trainer: Mapping[str, Any] | None = None) -> None:
        self.checkpoint, self.trainer = checkpoint, trainer
        self.cache = LatentCache(cache_root, checkpoint.backbone.cache_key(checkpoint.fingerprint))

    @cached_property
    def encoder(self) -> "LatentEncoder":
        from latent_ood.backbone.encoder import LatentEncoder

        return LatentEncoder(self.checkpoint)

    def fill(self, texts: Sequence[Text]) -> None:
        """Make sure that the cache holds every text. A helper rank does its share, and exits."""
        if self.cache.missing(texts):
            self._extract(texts)
        if is_helper_rank(self.trainer):
            raise SystemExit(0)

    def _extract(self, texts: Sequence[Text]) -> None:
        with nullcontext() if is_helper_rank(self.trainer) else self.cache.filling():
            if missing := self.cache.missing(texts):  # Another job may have added some while this one waited.
                from latent_ood.backbone.module import LatentModule

                module = LatentModule(self.encoder, self.trainer)
                log.info("Extracting latents of %d texts with %s.", len(missing), self.checkpoint.backbone.name)
                module.fill(self.cache, missing)

    def latents(self, texts: Sequence[Text]) -> Latents:
        self.fill(texts)
        return self.cache.read(texts)

    def chunks(self, texts: Sequence[Text]) -> Iterator[Latents]:
        """The same latents a part at a time, so that a test set is never held whole."""
        self.fill(texts)
        return (self.cache.read(texts[start : start + _CHUNK_ROWS]) for start in range(0, len(texts), _CHUNK_ROWS))
