"""Writing files and folders so that a reader finds the old one or the whole new one, never a part."""

import glob
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock
from safetensors import SafetensorError

from latent_ood.errors import LatentOODError


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise LatentOODError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. Free some space or choose another "
            "place; what was already stored is unchanged."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at, then move that onto `path`."""
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path)
        try:
            yield scratch
            for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
                if file.is_file():
                    with file.open("r+b") as handle:
                        os.fsync(handle.fileno())
            if path.exists():
                shutil.copymode(path, scratch)
            if scratch.is_dir() and path.is_dir():
                _swap_folders(scratch, path)
            else:
                scratch.replace(path)
        finally:
            _remove(scratch)


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Wait until no other process holds `lock_file`. A killed one lets go of it."""
    lock = FileLock(lock_file)
    with writing(lock_file.parent):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_writable(path: Path) -> None:
    """Find out before a long job, not after it, that its output cannot be written."""
    with writing(path):
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _swap_folders(new: Path, path: Path) -> None:
    # No portable call exchanges two folders. A kill between these renames leaves both whole, beside `path`.
    previous = path.rename(new.with_suffix(".previous"))
    try:
        new.rename(path)
    except BaseException:
        previous.rename(path)
        raise
    shutil.rmtree(previous)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()


def _remove_abandoned(path: Path) -> None:
    """Delete what killed writers left. A live one has touched its scratch within the hour."""
    for scratch in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > 3600:
                _remove(scratch)
