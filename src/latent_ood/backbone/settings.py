"""Which model to run, and how."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from latent_ood.errors import LatentOODError, choice, flag, optional_whole, whole

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_MAX_LENGTH = 512
# These say where the model is or how fast it runs; every other setting changes the latents.
_NOT_IN_KEY = ("name", "revision", "token_budget", "trust_remote_code")


@dataclass(frozen=True)
class Backbone:
    name: str
    """A hub id or a model folder."""
    revision: str | None = None
    max_length: int | None = None
    """Tokens kept. None: as the model was trained; else 512, or its own limit if that is lower."""
    depth: int | None = None
    """Layers run. With fewer than all, there are no logits."""
    precision: str = "float32"
    prefix: str | None = None
    """A prompt put before every text. None: the one that the model was trained with, if any."""
    encoder_only: bool = False
    """Use a translation model as a plain encoder."""
    attention_layer: int = -1
    """The decoder layer whose cross-attention is kept, indexed as a Python list."""
    count_prompt: bool = True
    """Whether the prefix's tokens count in the cross-attention distribution."""
    count_end: bool = True
    """Whether the source's end token does."""
    token_budget: int | None = None
    """Padded tokens in a batch. None: what suits the device."""
    trust_remote_code: bool = False
    source_language: str | None = None
    """For a multilingual translation model, in its own codes, such as NLLB's deu_Latn."""
    target_language: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | Path) or not str(self.name):
            raise LatentOODError(f"backbone.name must be a hub id or a model folder, not {self.name!r}.")
        object.__setattr__(self, "name", str(self.name))
        for name in ("prefix", "source_language", "target_language"):
            if not isinstance(getattr(self, name), str | None):
                raise LatentOODError(f"backbone.{name} must be a text, not {getattr(self, name)!r}.")
        for name in ("max_length", "depth", "token_budget"):
            optional_whole(f"backbone.{name}", getattr(self, name))
        for name in ("encoder_only", "count_prompt", "count_end", "trust_remote_code"):
            flag(f"backbone.{name}", getattr(self, name))
        choice("backbone.precision", self.precision, ("float32", "bfloat16", "float16"))
        whole("backbone.attention_layer", self.attention_layer, least=-1000)

    def cache_key(self, fingerprint: str) -> str:
        settings = {name: value for name, value in asdict(self).items() if name not in _NOT_IN_KEY}
        return json.dumps({"model": fingerprint, **settings}, sort_keys=True)
