"""The decoder's side of a sequence-to-sequence backbone: cross-attention and log-probability."""

from typing import Any

import torch
from torch import Tensor

from latent_ood.backbone import hooks
from latent_ood.backbone.batching import IGNORED, Batch, Batcher
from latent_ood.backbone.loading import quiet_transformers
from latent_ood.backbone.settings import Backbone
from latent_ood.core.errors import LatentOODError


class Translator:
    def __init__(self, model: Any, batcher: Batcher, backbone: Backbone) -> None:
        self.model, self.max_length = model, batcher.max_length
        layers = getattr(model.config, "num_decoder_layers", None) or model.config.decoder_layers
        if not -layers <= backbone.attention_layer < layers:
            raise LatentOODError(
                f"backbone.attention_layer is {backbone.attention_layer}, but the decoder of {backbone.name!r} "
                f"has {layers} layers."
            )
        self.layer = backbone.attention_layer % layers
        prompt = len(batcher.tokenizer(batcher.prefix.rstrip())["input_ids"]) - batcher.closing
        self.skip_start = 0 if backbone.count_prompt else prompt
        self.skip_end = 0 if backbone.count_end else batcher.closing
        # A multilingual model is told the language by the token with which its tokenizer opens a translation.
        opening = batcher.tokenizer(text_target="").input_ids[:-1] if backbone.target_language else []
        self.language = {"forced_bos_token_id": opening[0]} if opening else {}

    def run(self, batch: Batch, inputs: dict[str, Any], record: hooks.Recording) -> dict[str, Tensor]:
        """Teacher-force the translations while `record` listens; return the fields of `Latents` they decide."""
        targets = self._generate(batch) if batch.targets is None else batch.targets
        real = targets != IGNORED
        record.cross_layer = self.layer
        with hooks.recording(record):
            logits = self.model(**inputs, **self._decoder_inputs(targets)).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
        if record.cross_attention is None:
            raise LatentOODError(f"The model {record.model!r} is not supported: it gives no cross-attention.")
        positions = torch.arange(targets.shape[1], device=targets.device).expand_as(targets)
        # Padded target rows also sum to one, so they are masked out of the mean.
        mass = (hooks.attention_rows(record.cross_attention, positions) * real[..., None]).sum(1)

        lengths = (batch.lengths - self.skip_start - self.skip_end).clamp(min=1)
        start = min(self.skip_start, mass.shape[1] - 1)
        counted = torch.arange(mass.shape[1] - start, device=mass.device) < lengths[:, None]
        mass = mass[:, start:].clamp(min=1e-30) * counted
        return {
            "attention": mass / mass.sum(1, keepdim=True),
            "tokens": batch.ids[:, start:].masked_fill(~counted, -1).int(),
            "lengths": lengths,
            "log_probability": -losses.view_as(targets).sum(1) / real.sum(1),
        }

    def _decoder_inputs(self, targets: Tensor) -> dict[str, Tensor]:
        """Every model can shift `labels` itself, but then also computes a loss that nothing reads."""
        shift = getattr(self.model, "prepare_decoder_input_ids_from_labels", None)
        return {"decoder_input_ids": shift(targets)} if shift else {"labels": targets}

    def _generate(self, batch: Batch) -> Tensor:
        """Greedy translations. Each has its own length limit, so that it does not depend on the batch."""
        limits = (2 * batch.lengths + 10).clamp(max=self.max_length)
        with quiet_transformers():
            ids = self.model.generate(
                input_ids=batch.ids,
                attention_mask=batch.mask.long(),
                max_new_tokens=int(limits.max()),
                num_beams=1,
                do_sample=False,
                forced_eos_token_id=None,
                **self.language,
            )[:, 1:]
        ends = torch.isin(ids, torch.tensor(self.model.generation_config.eos_token_id, device=ids.device))
        past_end = ends.cumsum(1) - ends.long() > 0
        return ids.masked_fill(past_end | (torch.arange(ids.shape[1], device=ids.device) >= limits[:, None]), IGNORED)
