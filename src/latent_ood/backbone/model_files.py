"""Which files of a model's folder matter, and fetching them from the hub."""

import json
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.storage.files import checksum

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
# Some tokenizers, such as BERTweet's, read their own files even beside a tokenizer.json.
_FOR_TOKENIZERS = (*_VOCABULARY[1], "*vocab*.json", "dict*.txt", "*.tiktoken")
# These tell how a model was trained.
_HISTORY = ("README.md", "config_setfit.json", "config_sentence_transformers.json", "modules.json")
_ADAPTER = "adapter_config.json"


class UnavailableModelError(LatentOODError):
    """`cause` is the message without its advice, for callers who know a better way on."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".strip())
        self.cause = cause


_WAYS_ON = (
    "Choose another with backbone=distilbert_sst2 or backbone.name=<hub id or folder>. Corpora can be read "
    "from data_dir=<folder>, and experiment=demo needs none."
)


def deciding_files(names: Iterable[str], with_code: bool) -> list[str]:
    """The files that the fingerprint covers. Stored guards hold fingerprints, so this list must not change."""
    names = list(names)
    settings = (*_SETTINGS, "*.py") if with_code else _SETTINGS
    return sorted(_matching(names, settings) + _matching(names, *_WEIGHTS) + _matching(names, *_VOCABULARY))


def files_to_run(names: Iterable[str], with_code: bool) -> list[str]:
    names = list(names)
    return sorted({*deciding_files(names, with_code), *_matching(names, _FOR_TOKENIZERS)})


def fingerprint(folder: Path, config: Mapping[str, Any], with_code: bool) -> str:
    files = deciding_files((file.name for file in folder.iterdir()), with_code)
    if not config.get("is_encoder_decoder"):  # Unused, and a hub cache that others filled may lack it.
        files = [name for name in files if name != "generation_config.json"]
    return xxhash.xxh3_128_hexdigest("".join(f"{name}:{_digest(folder / name)}" for name in files).encode())


def require_whole(name: str, names: list[str]) -> None:
    if lacking := _lacking(names):
        if _ADAPTER in names:
            raise LatentOODError(
                f"{name!r} is a LoRA or other PEFT adapter, not a whole model. Merge it into its base model with "
                "peft's merge_and_unload(), and save the result with its tokenizer."
            )
        raise LatentOODError(f"The model {name!r} has no {lacking}. Save both model and tokenizer.")


def read_json(path: Path) -> dict[str, Any]:
    """The content of one of a model's settings files, which is empty if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise LatentOODError(f"{path} is damaged: {first_line(error)}.") from error


def from_hub(name: str, revision: str | None, with_code: bool) -> Path:
    """The model's folder in the hub cache. The hub is asked only if the model is not all there."""
    from huggingface_hub import HfApi, snapshot_download, try_to_load_from_cache

    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UnavailableModelError(f"The model folder {name!r} does not exist.", _WAYS_ON)
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and _is_whole(Path(config).parent, with_code):
            return Path(config).parent
        listing = HfApi().model_info(name, revision=revision, timeout=10).siblings or []
        names = [file.rfilename for file in listing if "/" not in file.rfilename]
        require_whole(name, names)
        files = files_to_run(names, with_code) + _matching(names, _HISTORY)
        # The weights come last, so that an interrupted download is never taken for a whole one.
        weights = _matching(files, *_WEIGHTS)
        snapshot_download(name, revision=revision, allow_patterns=[file for file in files if file not in weights])
        return Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except LatentOODError:
        raise
    except Exception as error:  # The hub's client raises those of several libraries.
        raise _unavailable(name, error) from error


def borrowed_code(folder: Path) -> dict[str, Path]:
    """The hub cache's folder for each other repository whose code the model runs, fetched if it is not there."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    found = {}
    for repository, module in _code_references(folder):
        try:
            cached = try_to_load_from_cache(repository, f"{module}.py")
            found[repository] = (
                Path(cached).parent
                if isinstance(cached, str)
                else Path(snapshot_download(repository, allow_patterns="*.py"))
            )
        except Exception as error:
            raise _unavailable(repository, error) from error
    return found


def names_own_code(folder: Path) -> bool:
    return any(_auto_maps(folder))


def _auto_maps(folder: Path) -> list[Any]:
    return [read_json(folder / name).get("auto_map") for name in ("config.json", "tokenizer_config.json")]


def _code_references(folder: Path) -> list[tuple[str, str]]:
    """The repository and module of each `owner/name--module.Class` in an `auto_map`."""
    return re.findall(r'"([\w.-]+/[\w.-]+?)--(\w+)\.\w+"', json.dumps(_auto_maps(folder)))


def _unavailable(name: str, error: Exception) -> UnavailableModelError:
    cause = f"The model {name!r} is not a folder and cannot be downloaded ({first_line(error)})."
    if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
        return UnavailableModelError(
            f"{cause} If it is gated or private, accept its terms on the hub, then run "
            "`hf auth login` or set HF_TOKEN.",
            _WAYS_ON,
        )
    if isinstance(error, OSError) and error.filename:
        return UnavailableModelError(f"{cause} Set HF_HOME to a folder that can be written, and cache_dir= too.")
    return UnavailableModelError(cause, _WAYS_ON)


def _matching(names: Iterable[str], *kinds: tuple[str, ...]) -> list[str]:
    found = ([name for name in names if any(fnmatch(name, pattern) for pattern in kind)] for kind in kinds)
    return next(filter(None, found), [])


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


def _is_whole(folder: Path, with_code: bool) -> bool:
    names = [file.name for file in folder.iterdir()]
    shards = {shard for index in folder.glob("*.index.json") for shard in read_json(index)["weight_map"].values()}
    has_code = not with_code or any(folder.glob("*.py")) or bool(_code_references(folder))
    return not _lacking(names) and shards <= set(names) and has_code
