"""Finding a model's files, and what can be known of it without loading them."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from latent_ood.backbone.settings import Backbone
from latent_ood.errors import LatentOODError, first_line
from latent_ood.storage import checksum

_SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
# Of each pair, transformers reads the first kind of file if it is there.
_WEIGHTS = (("model.safetensors*", "model-*.safetensors"), ("pytorch_model*.bin*",))
_VOCABULARY = (("tokenizer.json",), ("vocab.*", "merges.txt", "bpe.codes", "*.model", "*.spm"))
_WAYS_ON = (
    "Choose another with backbone=distilbert_sst2 or backbone.name=<hub id or folder>. Corpora can be read "
    "from data_dir=<folder>, and experiment=demo needs none."
)


@dataclass(frozen=True)
class Checkpoint:
    backbone: Backbone
    folder: Path
    files: tuple[str, ...]
    """The files that decide what the model computes."""
    revision: str | None
    """The hub commit, or None for a folder."""
    config: dict[str, Any]
    fingerprint: str

    @classmethod
    def find(cls, backbone: Backbone) -> "Checkpoint":
        folder = Path(backbone.name).expanduser()
        local = folder.is_dir()
        if not local:
            folder = _from_hub(backbone)
        names = [file.name for file in folder.iterdir()]
        if lacking := _lacking(names):
            raise LatentOODError(f"The model {backbone.name!r} has no {lacking}. Save both model and tokenizer.")
        try:
            config = json.loads((folder / "config.json").read_bytes())
        except ValueError as error:
            raise LatentOODError(f"config.json of {backbone.name!r} is damaged: {first_line(error)}.") from error
        files = tuple(_needed(names, backbone))
        if not config.get("is_encoder_decoder"):  # Unused, and a hub cache that others filled may lack it.
            files = tuple(name for name in files if name != "generation_config.json")
        digests = "".join(f"{name}:{_digest(folder / name)}" for name in files)
        fingerprint = xxhash.xxh3_128_hexdigest(digests.encode())
        return cls(backbone, folder, files, None if local else folder.name, config, fingerprint)

    def __post_init__(self) -> None:
        if self.layers and (self.backbone.depth or 0) > self.layers:
            raise LatentOODError(
                f"backbone.depth is {self.backbone.depth}, but {self.backbone.name!r} has {self.layers} layers."
            )

    @property
    def layers(self) -> int | None:
        names = ("encoder_layers", "num_hidden_layers", "n_layers", "n_layer", "num_layers")
        return next((self.config[name] for name in names if name in self.config), None)

    @property
    def stops_early(self) -> bool:
        return self.backbone.depth not in (None, self.layers)

    @property
    def has_head(self) -> bool:
        """Whether a classifier was trained with it. A base model would get a random head, which is never used."""
        outputs = len(self.config.get("id2label", "01"))
        return outputs > 1 and self.is_a("ForSequenceClassification")

    @property
    def classifies(self) -> bool:
        return self.has_head and not self.stops_early and not self.backbone.encoder_only

    @property
    def translates(self) -> bool:
        generates = self.is_a("ForConditionalGeneration", "MTModel", "T5WithLMHeadModel")
        return generates and not self.stops_early and not self.backbone.encoder_only

    @property
    def label_names(self) -> list[str]:
        names = self.config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
        return [str(names[key]) for key in sorted(names, key=int)]

    def outputs_of(self, classes: Sequence[str], numbered: Sequence[str] = ()) -> dict[str, int] | None:
        """The head's output for each class: by name, else by the source's own numbering. None if they differ."""
        if not self.has_head or not classes:
            return None
        by_name = {name.casefold(): at for at, name in enumerate(self.label_names)}
        if all(name.casefold() in by_name for name in classes):
            return {name: by_name[name.casefold()] for name in classes}
        if len(numbered) == len(self.label_names):
            return {name: at for at, name in enumerate(numbered)}
        return None

    def may_have_learnt(self, classes: Sequence[str]) -> bool:
        """Whether its head could have been trained on such rows. More classes, and none of its names, rule it out."""
        names = {name.casefold() for name in self.label_names}
        return self.has_head and not (len(classes) > len(names) and names.isdisjoint(map(str.casefold, classes)))

    def is_a(self, *endings: str) -> bool:
        return any(name.endswith(endings) for name in self.config.get("architectures") or ())

    def require(self, needs: Iterable[str], who: str) -> None:
        """Refuse, before any text is run, a detector that needs what this model cannot give."""
        name = repr(self.backbone.name)
        if {"logits", "head_input"} & set(needs) and not self.classifies:
            if self.has_head:
                raise LatentOODError(f"{who} needs logits, so all of {name} must run: set backbone.depth=null.")
            raise LatentOODError(
                f"{who} needs logits, and {name} has no trained classification head. Fine-tune it with train.py, "
                "choose a classifier such as backbone=distilbert_sst2, or choose detector=fusion."
            )
        if "log_probability" in needs and not self.translates:
            raise LatentOODError(
                f"{who} needs a translation model run in full, which {name} is not. Try backbone=flan_t5."
            )


def _matching(names: Iterable[str], *kinds: tuple[str, ...]) -> list[str]:
    found = ([name for name in names if any(fnmatch(name, pattern) for pattern in kind)] for kind in kinds)
    return next(filter(None, found), [])


def _needed(names: list[str], backbone: Backbone) -> list[str]:
    settings = (*_SETTINGS, "*.py") if backbone.trust_remote_code else _SETTINGS
    return sorted(_matching(names, settings) + _matching(names, *_WEIGHTS) + _matching(names, *_VOCABULARY))


def _lacking(names: list[str]) -> str | None:
    # Without a vocabulary, transformers quietly makes a tokenizer that maps every word to [UNK].
    wanted = {"config.json": (("config.json",),), "weights": _WEIGHTS, "tokenizer files": _VOCABULARY}
    return next((what for what, kinds in wanted.items() if not _matching(names, *kinds)), None)


def _digest(path: Path) -> str:
    status = path.stat()
    return _remembered_checksum(path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=256)
def _remembered_checksum(path: Path, *_state: int) -> str:
    return checksum(path)


def _from_hub(backbone: Backbone) -> Path:
    """The model's folder in the hub cache. The hub is asked only if the model is not all there."""
    from huggingface_hub import HfApi, snapshot_download, try_to_load_from_cache

    name, revision = backbone.name, backbone.revision
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise LatentOODError(f"The model folder {name!r} does not exist. {_WAYS_ON}")
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and _is_whole(Path(config).parent, backbone):
            return Path(config).parent
        listing = HfApi().model_info(name, revision=revision, timeout=10).siblings or []
        files = _needed([file.rfilename for file in listing if "/" not in file.rfilename], backbone)
        # The weights come last, so that an interrupted download is never taken for a whole one.
        weights = _matching(files, *_WEIGHTS)
        snapshot_download(name, revision=revision, allow_patterns=[file for file in files if file not in weights])
        return Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except Exception as error:  # The hub's client raises those of several libraries.
        raise LatentOODError(
            f"The model {name!r} is not a folder and cannot be downloaded ({first_line(error)}). {_WAYS_ON}"
        ) from error


def _is_whole(folder: Path, backbone: Backbone) -> bool:
    names = [file.name for file in folder.iterdir()]
    shards = {
        shard
        for index in folder.glob("*.index.json")
        for shard in json.loads(index.read_bytes())["weight_map"].values()
    }
    has_code = not backbone.trust_remote_code or any(folder.glob("*.py"))
    return not _lacking(names) and shards <= set(names) and has_code
