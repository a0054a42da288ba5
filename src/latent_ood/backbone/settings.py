"""Which model to run, and how."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from latent_ood.core.checks import Count, check_fields, require_known
from latent_ood.core.conf import presets_of, read_yaml

DEFAULT_MAX_LENGTH = 512
# These say where the model is or how fast it runs; every other setting changes the latents.
WITHOUT_EFFECT = ("name", "revision", "token_budget", "trust_remote_code")


@dataclass(frozen=True)
class Backbone:
    name: Annotated[str, Field(min_length=1, description="a hub id or a model folder")]
    """A hub id or a model folder."""
    revision: str | None = None
    max_length: Count | None = None
    """Tokens kept. None: as the model was trained; else 512, or its own limit if that is lower."""
    depth: Count | None = None
    """Layers run. With fewer than all, there are no logits."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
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
    token_budget: Count | None = None
    """Padded tokens in a batch. None: what suits the device."""
    trust_remote_code: bool = False
    source_language: str | None = None
    """For a multilingual translation model, in its own codes, such as NLLB's deu_Latn."""
    target_language: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.name, Path):
            object.__setattr__(self, "name", str(self.name))
        check_fields(self, "backbone.")

    @classmethod
    def named(cls, name: str | Path, **settings: Any) -> "Backbone":
        """A preset of conf/backbone/, a hub id or a folder. A folder wins over a preset of the same name."""
        require_known(settings, [field.name for field in fields(cls)], "backbone")
        presets, own = presets_of("backbone"), {"name": name}
        if isinstance(name, str) and name in presets.keys() - {"base"} and not Path(name).is_dir():
            own = {key: value for key, value in read_yaml(presets[name]).items() if key != "defaults"}
        given: dict[str, Any] = own | settings
        return cls(**given)

    def cache_key(self, fingerprint: str) -> str:
        settings = {name: value for name, value in asdict(self).items() if name not in WITHOUT_EFFECT}
        return json.dumps({"model": fingerprint, **settings}, sort_keys=True)
