"""Checksums, locks and atomic writes. A command's output goes through `outputs`, which knows whose a file is."""

import glob
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock
from safetensors import SafetensorError

from latent_ood.core.errors import LatentOODError


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def writing(path: Path, mend: str = "choose another place") -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise LatentOODError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. Free some space or {mend}; what was "
            "already stored is unchanged."
        ) from error


def writing_cache(path: Path) -> AbstractContextManager[None]:
    return writing(path, "put the cache elsewhere with cache_dir=")


@contextmanager
def scratch_path(folder: Path, name: str) -> Iterator[Path]:
    """An unused hidden path in `folder`. Whatever is left there is deleted afterwards."""
    for abandoned in folder.glob(f".{glob.escape(name)}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):  # Left by a killed writer: a live one has touched it within the hour.
            if time.time() - abandoned.stat().st_mtime > 3600:
                _remove(abandoned)
    scratch = folder / f".{name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield scratch
    finally:
        _remove(scratch)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or a new folder at, then move that onto `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_path(path.parent, path.name) as scratch:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)


def flush_to_disk(path: Path) -> None:
    for file in files_under(path) if path.is_dir() else [path]:
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())


def files_under(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Wait until no other process holds `lock_file`. A killed one lets go of it."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_file):
        yield


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()
