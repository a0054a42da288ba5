"""Opening one of a user's files as a `Table`, with every text as it was written."""

import atexit
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.data import json_files, sheets
from latent_ood.data.layout import Layout
from latent_ood.data.table import Record, Table
from latent_ood.data.text_files import content, format_of
from latent_ood.storage.files import writing

_PIPED = ".piped"
DOCUMENT_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".html", ".htm")


def open_file(path: Path, layout: Layout) -> Table:
    if not path.is_file():
        raise LatentOODError(f"{path} is not a file.")
    reader = _piped if path.suffix == _PIPED else _READERS.get(format_of(path))
    if reader is None:
        raise LatentOODError(f"{path} is not of a kind that can be read. Save it as one of {', '.join(SUFFIXES)}.")

    def records() -> Iterator[Record]:
        with _reading(path, layout):
            yield from reader(path, layout)

    with _reading(path, layout):
        return Table(name_of(path), records, pq.read_schema(path) if reader is _parquet else None)


def name_of(path: Path) -> str:
    return path.stem if path.suffix == _PIPED else str(path)


def rereadable(path: Path) -> Path:
    """`path`, or a temporary copy if it is `-` or a pipe, which can be read only once."""
    standard = str(path) in ("-", "/dev/stdin")
    if not standard and not path.is_fifo():
        return path
    folder = Path(tempfile.mkdtemp(prefix="latent-ood-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = folder / (path.name if format_of(path) in SUFFIXES else f"{'stdin' if standard else 'pipe'}{_PIPED}")
    with writing(copy, "set TMPDIR"), copy.open("wb") as target:
        if standard:
            shutil.copyfileobj(sys.stdin.buffer, target)
        else:
            with path.open("rb") as source:
                shutil.copyfileobj(source, target)
    return copy


def holds_json(path: Path, layout: Layout) -> bool:
    """A pipe has no extension, so its first character tells."""
    if path.suffix == _PIPED:
        return content(path, layout, 1024).lstrip().startswith(("{", '["', "[{", "[\n"))
    return format_of(path) in (".json", ".jsonl", ".ndjson")


def _piped(path: Path, layout: Layout) -> Iterator[Record]:
    if holds_json(path, layout):
        return json_files.json_document(path, layout)
    first = content(path, layout, 1024).replace('"', "").partition("\n")[0]
    if layout.text_per is None and "\t" not in first and layout.is_header([first]):  # A CSV of one column.
        return sheets.delimited(path, layout)
    return sheets.plain(path, layout)


@contextmanager
def _reading(path: Path, layout: Layout) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise LatentOODError(
            f"{name_of(path)} is not {layout.encoding.removesuffix('-sig')} text ({first_line(error)}). Save it as "
            "UTF-8, or name its encoding, such as encoding=cp1252 or encoding=utf-16."
        ) from error
    except LatentOODError as error:
        raise LatentOODError(str(error).replace(str(path), name_of(path))) from error.__cause__
    except Exception as error:  # Arrow and each kind of compression raise their own errors.
        raise LatentOODError(f"{name_of(path)} cannot be read: {first_line(error)}.") from error


def _parquet(path: Path, layout: Layout) -> Iterator[Record]:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(1024):
            # Vectors stay arrays, which take an eighth of the memory of lists.
            columns = [
                column.to_numpy(zero_copy_only=False) if _holds_floats(column) else column.to_pylist()
                for column in batch.columns
            ]
            yield from (dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True))


def _holds_floats(column: pa.Array) -> bool:
    is_list = isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and pa.types.is_floating(column.type.value_type) and not column.flatten().null_count


def _document(path: Path, layout: Layout) -> Iterator[Record]:
    return sheets.plain(path, replace(layout, text_per=layout.text_per or "file"))


_READERS: dict[str, Callable[[Path, Layout], Iterator[Record]]] = {
    ".csv": sheets.delimited,
    ".tsv": sheets.delimited,
    ".jsonl": json_files.json_lines,
    ".ndjson": json_files.json_lines,
    ".json": json_files.json_document,
    ".parquet": _parquet,
    ".xlsx": sheets.workbook,
    ".txt": sheets.plain,
}
TABLE_SUFFIXES = tuple(_READERS)
_READERS |= dict.fromkeys(DOCUMENT_SUFFIXES, _document)
SUFFIXES = tuple(_READERS)
