"""Latents on disk: a folder for each model and setting, of shards that are named by their checksum."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs
import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError, safe_open

from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text, parts
from latent_ood.storage.files import atomic, checksum, exclusive, writing_cache

log = logging.getLogger(__name__)

# Raise this whenever extraction would give other latents for the same model, settings and text.
FORMAT = 2
_KEY_BYTES = 16
_SECTIONS = ("latents", "datasets")


def cache_root(cache_dir: str | Path | None) -> Path:
    chosen = cache_dir or os.environ.get("LATENT_OOD_CACHE") or platformdirs.user_cache_dir("latent-ood")
    return Path(chosen).expanduser()


def usage(root: Path) -> dict[str, int]:
    """Bytes used by each section of the cache."""
    return {
        section: sum(file.stat().st_size for file in (root / section).rglob("*") if file.is_file())
        for section in _SECTIONS
    }


def clear(root: Path) -> None:
    """Delete what the package put under `root`, and nothing else: `cache_dir` may hold the user's files."""
    with writing_cache(root):
        for section in _SECTIONS:
            for folder in (root / section).glob("v[0-9]*-" + "[0-9a-f]" * 32):
                shutil.rmtree(folder)


def section_folder(root: Path, section: str, key: str) -> Path:
    return root / section / f"v{FORMAT}-{xxhash.xxh3_128_hexdigest(key.encode())}"


def _key(text: Text) -> bytes:
    return xxhash.xxh3_128_digest(b"\xff".join(part.encode() for part in parts(text)))  # 0xff is not in UTF-8


class LatentCache:
    """The rows of one model and setting, found by their text. `key` describes that model and setting."""

    def __init__(self, root: Path, key: str) -> None:
        self.folder = section_folder(root, "latents", key)
        self._shards: dict[tuple[Path, int], list[bytes]] = {}
        self._index: dict[bytes, tuple[Path, int]] = {}
        self._sound: set[Path] = set()

    def missing(self, texts: Sequence[Text]) -> list[Text]:
        """The distinct texts that no sound shard holds."""
        wanted = {_key(text): text for text in texts}
        self._scan()
        while unchecked := {self._index[key][0] for key in wanted if key in self._index} - self._sound:
            for shard in unchecked:
                if checksum(shard) == shard.stem:
                    self._sound.add(shard)
                else:
                    _discard(shard)
            self._scan()
        return [text for key, text in wanted.items() if key not in self._index]

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Be the only job that adds rows, so that jobs which want the same text compute it once."""
        with ExitStack() as held:
            with writing_cache(self.folder):
                held.enter_context(exclusive(self.folder / "lock"))
            for left_by_a_killed_job in self.folder.glob(".*.partial"):
                left_by_a_killed_job.unlink(missing_ok=True)
            yield

    def write(self, texts: Sequence[Text], latents: Latents) -> None:
        keys = torch.frombuffer(bytearray(b"".join(map(_key, texts))), dtype=torch.uint8)
        tensors = {name: value.contiguous() for name, value in latents.tensors().items()}
        content = safetensors.torch.save({"keys": keys, **tensors})
        shard = self.folder / f"{xxhash.xxh3_128_hexdigest(content)}.safetensors"
        with writing_cache(shard), atomic(shard) as scratch:
            scratch.write_bytes(content)

    def read(self, texts: Sequence[Text]) -> Latents:
        """The latents of texts that `missing` has found to be present."""
        by_shard: dict[Path, list[tuple[int, int]]] = defaultdict(list)
        for row, text in enumerate(texts):
            shard, place = self._index[_key(text)]
            by_shard[shard].append((row, place))
        return Latents.assemble(len(texts), (self._rows(*item) for item in by_shard.items()))

    @staticmethod
    def _rows(shard: Path, wanted: list[tuple[int, int]]) -> tuple[torch.Tensor, Latents]:
        rows, places = torch.tensor(wanted).T
        tensors = safetensors.torch.load_file(shard)
        del tensors["keys"]
        return rows, Latents(**tensors)[places]

    def _scan(self) -> None:
        shards = {}
        for shard in sorted(self.folder.glob("*.safetensors")):
            try:
                # A shard computed again after damage has its old name, and a new time.
                state = (shard, shard.stat().st_ctime_ns)
                shards[state] = self._shards.get(state) or _keys_of(shard)
            except (SafetensorError, FileNotFoundError):
                _discard(shard)
        if shards.keys() != self._shards.keys():
            self._shards = shards
            self._index = {key: (shard, at) for (shard, _), keys in shards.items() for at, key in enumerate(keys)}


def _keys_of(shard: Path) -> list[bytes]:
    with safe_open(shard, "pt") as file:
        keys = file.get_tensor("keys").numpy().tobytes()
    return [keys[at : at + _KEY_BYTES] for at in range(0, len(keys), _KEY_BYTES)]


def _discard(shard: Path) -> None:
    log.warning("The cache shard %s is damaged; its rows will be computed again.", shard.name)
    with writing_cache(shard):
        shard.unlink(missing_ok=True)
