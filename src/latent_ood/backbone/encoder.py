"""The plain module that turns a batch into `Latents`. It knows nothing of Lightning."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from latent_ood.backbone import hooks
from latent_ood.backbone.batching import Batch, Batcher
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.loading import last_layer_of_head, load_for_inference, load_tokenizer, token_limit
from latent_ood.backbone.translation import Translator
from latent_ood.compute.devices import survive_forks
from latent_ood.compute.layers import pack_linear_layers
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text

# A CPU is fastest when a batch's activations stay in its caches; a GPU, when it has much to do at once.
_CPU_BUDGET, _GPU_BUDGET = 1024, 32768


class LatentEncoder(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        survive_forks()
        self.checkpoint, self.backbone = checkpoint, checkpoint.backbone
        tokenizer = load_tokenizer(checkpoint)
        self.model = load_for_inference(checkpoint, tokenizer)
        config = self.model.config
        self.batcher = Batcher(tokenizer, token_limit(checkpoint, tokenizer, self.model), self.backbone.prefix)
        self.translator = Translator(self.model, self.batcher, self.backbone) if checkpoint.translates else None
        self.eager = config._attn_implementation != hooks.ATTENTION
        self.causal = any(getattr(module, "is_causal", False) is True for module in self.stack.modules())
        hooks.install(self.stack, self._blocks(), last_layer_of_head(self.model) if checkpoint.classifies else None)
        if self.eager:
            hooks.install_eager_attention(self.model)
        self._most_tokens: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Hooks and packed weights cannot be sent to a spawned worker, so it loads its own.
        return type(self), (self.checkpoint,)

    @property
    def stack(self) -> Any:
        """The part of the model whose layers are pooled."""
        return self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model.base_model

    def place(self, device: torch.device) -> "LatentEncoder":
        """Move to the device on which it will run from now on, and pack its weights if that is a CPU."""
        self.to(device)
        if self.backbone.precision == "float32":
            pack_linear_layers(self._blocks()[: self.backbone.depth])
            if self.translator:
                pack_linear_layers(self.model)
        return self

    def batches(self, texts: Sequence[Text], rows: Sequence[int] | None = None) -> Iterator[Batch]:
        if texts and not isinstance(texts[0], str) and not self.translator:
            raise LatentOODError(
                f"Pairs need a translation model run in full, which {self.backbone.name!r} is not. "
                "Try backbone=flan_t5."
            )
        on_cpu = self.model.device.type == "cpu"
        budget = self.backbone.token_budget or (_CPU_BUDGET if on_cpu else _GPU_BUDGET)
        batches = self.batcher.batches(texts, budget, rows)
        return batches if on_cpu or len(texts) == 1 else prefetched(batches)

    def encode(self, texts: Sequence[Text]) -> Latents:
        if len(texts) == 1:  # Nothing to sort or put back, which counts when a service sends one text at a time.
            return self(next(self.batches(texts)).to(self.model.device))
        pieces = ((batch.rows, self(batch.to(self.model.device))) for batch in self.batches(texts))
        return Latents.assemble(len(texts), pieces)

    @torch.no_grad()
    def forward(self, batch: Batch) -> Latents:
        """The batch's latents, on the CPU. One that exhausts a GPU's memory is halved, as later ones are."""
        if len(batch) == 1 or batch.ids.numel() <= (self._most_tokens or batch.ids.numel()):
            try:
                return self._checked(self.latents(batch).to("cpu"))
            except RuntimeError as error:
                # Apple's MPS has no error class of its own for this.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                if len(batch) == 1:
                    raise LatentOODError("One text does not fit in memory. Lower backbone.max_length.") from error
                self._most_tokens = batch.ids.numel() // 2
        half = len(batch) // 2
        return Latents.concatenate([self(batch[:half]), self(batch[half:])])

    def latents(self, batch: Batch) -> Latents:
        """The same with no checks, on the model's device: the function that `torch.export` traces."""
        mask, precision = batch.mask, self.backbone.precision
        summary = batch.lengths - 1 if self.causal else torch.zeros_like(batch.lengths)
        depth = self.backbone.depth if self.checkpoint.stops_early else None
        record = hooks.Recording(self.backbone.name, mask, summary, depth)
        inputs: dict[str, Any] = {"input_ids": batch.ids, "attention_mask": mask.long()}
        if self.eager:
            inputs["output_attentions"] = True
        if self.causal or self.checkpoint.translates:
            inputs["use_cache"] = False
        logits = None
        with torch.autocast(mask.device.type, getattr(torch, precision), enabled=precision != "float32"):
            if self.translator:
                translation = self.translator.run(batch, inputs, record)
            else:
                with hooks.recording(record):
                    if self.checkpoint.classifies:
                        logits = self.model(**inputs).logits.float()
                    else:
                        self.stack(**inputs)
        cls, mean = torch.stack(record.pooled).permute(2, 1, 0, 3).contiguous()
        latents = Latents(
            cls=cls,
            mean=mean,
            logits=logits,
            head_input=self._head_input(record),
            attention=self._attention(record),
            tokens=batch.ids.masked_fill(~mask, -1).int(),
            lengths=batch.lengths,
            truncated=batch.truncated,
        )
        return replace(latents, **translation) if self.translator else latents

    @staticmethod
    def _attention(record: hooks.Recording) -> Tensor | None:
        if record.self_attention is None:
            return None
        return hooks.attention_rows(record.self_attention, record.summary[:, None])[:, 0] * record.mask

    @staticmethod
    def _head_input(record: hooks.Recording) -> Tensor | None:
        states = record.head_input
        if states is not None and states.ndim == 3:  # A causal model's head reads every token.
            states = states[torch.arange(states.shape[0], device=states.device), record.summary]
        return None if states is None else states.float()

    def _checked(self, latents: Latents) -> Latents:
        if not latents.is_finite():
            raise LatentOODError(
                f"The model {self.backbone.name!r} gave states that are not finite. Its weights are damaged, "
                f"or backbone.precision={self.backbone.precision} overflows."
            )
        return latents

    def _blocks(self) -> nn.ModuleList:
        lists = [module for module in self.stack.modules() if isinstance(module, nn.ModuleList) and len(module)]
        if not lists:
            raise LatentOODError(f"The model {self.backbone.name!r} has no list of layers to read states from.")
        # ALBERT's list is shorter than its depth: it runs one block many times.
        return next((blocks for blocks in lists if len(blocks) == self.checkpoint.layers), lists[0])


def prefetched(batches: Iterator[Batch], ahead: int = 8) -> Iterator[Batch]:
    """The same batches, tokenised in another thread while the accelerator works on the earlier ones."""
    with ThreadPoolExecutor(1) as worker:

        def fetch() -> list[Batch]:
            return list(itertools.islice(batches, ahead))

        coming = worker.submit(fetch)
        while ready := coming.result():
            coming = worker.submit(fetch)
            yield from ready
