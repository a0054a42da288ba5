"""Detectors that need more of the model than pooled states: token states, gradients, dropout or other outputs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
import xxhash
from torch import Tensor

from latent_ood.core.checks import Count, Seed
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import Detector

Inputs = Mapping[str, Tensor]


class ProbingDetector(Detector, kind="probing_detector"):
    """A subclass writes `probe`. What that returns reaches `_fit` and `_score` as `latents.probed`."""

    loads: ClassVar[Literal["backbone", "causal_lm"]] = "backbone"
    """The model that `probe` gets: the backbone with its classification head if it has one, or a language model."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"probed"})

    @property
    def exportable(self) -> bool:
        return False

    def probe(self, model: Any, inputs: Inputs) -> Tensor:
        """A row for each text, of any shape. A second dimension may follow the tokens, and is padded with zeros.

        Args:
            model: A plain transformers model in evaluation mode, which no other code is using. Gradients are off
                until `torch.enable_grad()`.
            inputs: `input_ids` and `attention_mask`, [texts, tokens], padded on the right.
        """
        raise NotImplementedError

    def _score(self, latents: Latents) -> Tensor:
        return latents.require("probed")


class Perplexity(ProbingDetector, kind="perplexity"):
    """The log of a causal model's perplexity: the mean of −log p(token | those before it) (Arora et al. 2021)."""

    loads = "causal_lm"

    def probe(self, model: Any, inputs: Inputs) -> Tensor:
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        start = getattr(model.config, "bos_token_id", None)
        if start is not None and not (ids[:, 0] == start).all():  # Else a text's first token would go unjudged.
            most = getattr(model.config, "max_position_embeddings", None)
            ids, mask = (torch.nn.functional.pad(x, (1, 0), value=v)[:, :most] for x, v in ((ids, start), (mask, 1)))
        logits = model(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, :-1]
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none")
        return (losses.view_as(ids[:, 1:]) * mask[:, 1:]).sum(1) / mask[:, 1:].sum(1).clamp(min=1)


class MCDropout(ProbingDetector, kind="mc_dropout"):
    """The entropy of the mean softmax of several passes with dropout on (Gal and Ghahramani 2016)."""

    passes: Count
    seed: Seed

    def __init__(self, *, passes: int = 10, seed: int = 0) -> None:
        self.passes, self.seed = passes, seed

    @property
    def needs(self) -> frozenset[str]:
        return super().needs | {"logits", "softmax"}

    def probe(self, model: Any, inputs: Inputs) -> Tensor:
        model.train()
        chances = []
        for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True):
            # Each text has its own draws, so that its score does not depend on its batch.
            own = ids[mask.bool()]
            with torch.random.fork_rng([own.device] if own.is_cuda else []):
                torch.manual_seed(xxhash.xxh32_intdigest(own.cpu().numpy().tobytes(), self.seed))
                chances.append(model(input_ids=own.expand(self.passes, -1)).logits.softmax(1).mean(0))
        return torch.special.entr(torch.stack(chances)).sum(1)
