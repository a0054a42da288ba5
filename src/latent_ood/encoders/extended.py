"""Fields of `Latents` that only some detectors need, added to what an encoder gives."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.core.progress import progress_bar
from latent_ood.core.texts import Text, parts, repeated_share
from latent_ood.detectors import Detector, Fusion, ProbingDetector
from latent_ood.encoders.base import Encoder
from latent_ood.encoders.transformer import TransformerEncoder


def extended_for(detector: Detector, encoder: Encoder, meaning: Encoder | None) -> Encoder:
    """`meaning` is a multilingual sentence encoder, with which fusion compares a translation and its source."""
    if encoder.plain is not encoder:
        return encoder
    if isinstance(detector, ProbingDetector):
        assert isinstance(encoder, TransformerEncoder)  # Others have refused its needs.
        return _Probed(encoder, detector)
    if meaning and not encoder.translates:
        raise LatentOODError("meaning_model compares a translation with its source, so it needs backbone=flan_t5.")
    return _Compared(encoder, meaning) if encoder.translates and isinstance(detector, Fusion) else encoder


class _Extended(Encoder):
    def __init__(self, inner: Encoder) -> None:
        self.inner, self.name, self.checkpoint = inner, inner.name, inner.checkpoint

    @property
    def plain(self) -> Encoder:
        return self.inner

    def prepare(self, rows: Sequence[Text]) -> None:
        self.inner.prepare(rows)

    def require(self, needs: Collection[str], who: str) -> None:
        self.inner.require(needs, who)


class _Probed(_Extended):
    """What a detector finds is not cached, since it depends on the detector's code."""

    inner: TransformerEncoder

    def __init__(self, inner: TransformerEncoder, detector: ProbingDetector) -> None:
        super().__init__(inner)
        self.detector, self._lock = detector, threading.Lock()
        if detector.loads == "causal_lm" and not inner.checkpoint.is_a("LMHeadModel", "ForCausalLM"):
            raise LatentOODError(
                f"{type(detector).__name__} needs a causal language model, which {inner.name!r} is not. Try "
                "backbone=distilgpt2."
            )

    @cached_property
    def model(self) -> Any:
        from latent_ood.backbone.loading import load_plain

        causal = self.detector.loads == "causal_lm"
        return load_plain(self.inner.checkpoint, self.inner.module.batcher.tokenizer, causal).to(self.inner.device)

    def encode(self, rows: Sequence[Text]) -> Latents:
        latents = self.inner.encode(rows)
        with (
            self._lock,
            torch.inference_mode(False),
            torch.no_grad(),
            progress_bar("Probing", len(rows), "text") as bar,
        ):

            def probed(batch: Any) -> tuple[Tensor, Latents]:
                on_device = batch.to(self.inner.device)
                inputs = {"input_ids": on_device.ids, "attention_mask": on_device.mask.long()}
                found = self.detector.probe(self.model.eval(), inputs)
                if not isinstance(found, Tensor) or found.shape[:1] != (len(batch),):
                    raise LatentOODError(
                        f"{type(self.detector).__name__}.probe must give a tensor with a row for each text."
                    )
                bar.update(len(batch))
                return batch.rows, Latents(batch.rows, batch.rows, probed=found.detach().cpu())

            found = Latents.assemble(len(rows), map(probed, self.inner.module.batches(rows)))
        return replace(latents, probed=found.probed)


class _Compared(_Extended):
    def __init__(self, inner: Encoder, meaning: Encoder | None) -> None:
        super().__init__(inner)
        self.meaning = meaning

    def prepare(self, rows: Sequence[Text]) -> None:
        super().prepare(rows)
        if self.meaning:
            self.meaning.prepare([text for row in rows if isinstance(row, tuple) for text in row])

    def encode(self, rows: Sequence[Text]) -> Latents:
        latents = self.inner.encode(rows)
        if not isinstance(rows[0], tuple):  # The model's own translations are not kept as text.
            return replace(latents, repetition=torch.zeros(len(latents)))
        sources, translations = zip(*map(parts, rows), strict=True)
        excess = [repeated_share(mine) - repeated_share(own) for own, mine in zip(sources, translations, strict=True)]
        latents = replace(latents, repetition=torch.tensor(excess))
        if not self.meaning:
            return latents
        one, other = self.meaning.encode([*sources, *translations]).mean[:, -1].chunk(2)
        return replace(latents, agreement=torch.cosine_similarity(one, other))
