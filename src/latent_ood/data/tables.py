"""Users' files and Python tables as streams of records, with every text as it was written."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from latent_ood.data import sheets
from latent_ood.data.columns import Layout, Record
from latent_ood.errors import LatentOODError, first_line

MAX_NESTING = 64


@dataclass(frozen=True)
class Table:
    where: str
    """What messages call it."""
    records: Callable[[], Iterator[Record]]
    """Reads it from the start, each time it is called."""
    schema: pa.Schema | None = None
    """The columns' types, where the format has them."""


def open_table(path: Path, layout: Layout) -> Table:
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise LatentOODError(f"{path} is not of a kind that can be read. Save it as one of {', '.join(SUFFIXES)}.")

    def records() -> Iterator[Record]:
        with _reading(path, layout):
            yield from reader(path, layout)

    with _reading(path, layout):
        return Table(str(path), records, pq.read_schema(path) if reader is _parquet else None)


def python_table(value: Any) -> Table | None:
    """A pandas frame, a `datasets` set, an Arrow table, a mapping of columns or a list of records."""
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        rows = value.astype(object).where(value.notna(), None).rename(columns=str).to_dict("records")
    elif isinstance(value, pa.Table):
        rows = value.to_pylist()
    elif hasattr(value, "features"):
        rows = list(value.with_format(None))
    elif isinstance(value, Mapping):
        if any(hasattr(column, "features") for column in value.values()):
            raise LatentOODError(f"Expected one split, and got {', '.join(value)}. Pass one, such as ['train'].")
        rows = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    elif isinstance(value, Sequence) and value and all(isinstance(row, Mapping) for row in value):
        rows = list(value)
    else:
        return None
    return Table("the table", lambda: iter(rows))


def column_names(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(records)))


@contextmanager
def _reading(path: Path, layout: Layout) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise LatentOODError(
            f"{path} is not {layout.encoding.removesuffix('-sig')} text ({first_line(error)}). Save it as UTF-8, "
            "or name its encoding, such as encoding=cp1252 or encoding=utf-16."
        ) from error
    except (OSError, pa.ArrowException) as error:
        raise LatentOODError(f"{path} cannot be read: {first_line(error)}.") from error


def _parsed(content: str, where: str) -> Any:
    try:
        value = json.loads(content)
        level = [value]
        for _ in range(MAX_NESTING):
            children = (
                item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
            )
            if not (level := list(itertools.chain.from_iterable(children))):
                return value
    except RecursionError:
        pass
    except ValueError as error:
        raise LatentOODError(f"{where} is not valid JSON: {first_line(error)}.") from error
    raise LatentOODError(f"{where} is nested deeper than the limit of {MAX_NESTING} levels.")


def _record(value: Any, layout: Layout, where: str) -> Record:
    if isinstance(value, str):
        return {layout.text_column or "text": value}
    if not isinstance(value, dict):
        raise LatentOODError(f"{where} must be an object or a text, not {type(value).__name__}.")
    return value


def _json_lines(path: Path, layout: Layout) -> Iterator[Record]:
    with path.open(encoding=layout.encoding) as file:
        for number, line in enumerate(sheets.lines(file, path), 1):
            if line.strip():
                where = f"Line {number} of {path}"
                yield _record(_parsed(line, where), layout, where)


def _json(path: Path, layout: Layout) -> Iterator[Record]:
    value = _parsed(path.read_text(encoding=layout.encoding), str(path))
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        if len(lists) == len(value) and len(set(map(len, lists))) == 1 and layout.is_header(list(value)):
            value = [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
        elif len(lists) == 1 and not layout.is_header(list(value)):
            value = lists[0]
    if not isinstance(value, list):
        raise LatentOODError(f"{path} must hold one list of objects or texts, or a list for each column.")
    return (_record(item, layout, f"Item {number} of {path}") for number, item in enumerate(value, 1))


def _parquet(path: Path, layout: Layout) -> Iterator[Record]:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(1024):
            yield from batch.to_pylist()


_READERS: dict[str, Callable[[Path, Layout], Iterator[Record]]] = {
    ".csv": sheets.delimited,
    ".tsv": sheets.delimited,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".xlsx": sheets.workbook,
    ".txt": sheets.plain,
}
SUFFIXES = tuple(_READERS)
