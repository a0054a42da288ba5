"""Opening a file of text, compressed or not."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import MAX_CHARACTERS
from latent_ood.data.layout import Layout

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def uncompressed(path: Path) -> Path:
    """`tickets.csv` for `tickets.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def format_of(path: Path) -> str:
    return uncompressed(path).suffix.lower()


def open_text(path: Path, mode: Any, **options: Any) -> IO[str]:
    return xopen(path, mode, threads=0, **options)


def lines(path: Path, layout: Layout, newline: str | None = None) -> Iterator[str]:
    with open_text(path, "rt", encoding=layout.encoding, newline=newline) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CHARACTERS:
                raise LatentOODError(
                    f"Line {number} of {path} is longer than the limit of {MAX_CHARACTERS:,} characters."
                )
            yield line


def content(path: Path, layout: Layout, limit: int = -1) -> str:
    with open_text(path, "rt", encoding=layout.encoding) as file:
        return file.read(limit)
