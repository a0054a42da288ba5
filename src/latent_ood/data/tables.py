"""Users' files and Python tables as streams of records, with every text as it was written."""

import csv
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import clevercsv
import pyarrow as pa
import pyarrow.parquet as pq

from latent_ood.data.columns import Layout, as_text, folded
from latent_ood.errors import LatentOODError, first_line
from latent_ood.texts import MAX_CHARACTERS

Record = dict[str, Any]

MAX_NESTING = 64
# A title and export details may stand above the header, within this many rows.
_HEADER_WITHIN = 20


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


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CHARACTERS:
            raise LatentOODError(f"Line {number} of {path} is longer than the limit of {MAX_CHARACTERS:,} characters.")
        yield line


def _plain(path: Path, layout: Layout) -> Iterator[Record]:
    with path.open(encoding=layout.encoding) as file:
        yield from _one_column(layout.text_column or "text", (line.rstrip("\n") or None for line in _lines(file, path)))


def _one_column(name: str, values: Iterable[Any]) -> Iterator[Record]:
    """With one column, an empty line (None) is a row with a blank text, unless only empty lines follow."""
    held = 0
    for value in values:
        if value is None:
            held += 1
        else:
            yield from ({name: ""} for _ in range(held))
            yield {name: value}
            held = 0


def _delimited(path: Path, layout: Layout) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    with path.open(encoding=layout.encoding, newline="") as file:
        # Only the header is asked for the separator: prose has enough commas to mislead any sniffer.
        opening = [line[: 1 << 14] for line in itertools.islice(_lines(file, path), _HEADER_WITHIN)]
        usual = "\t" if path.suffix.lower() == ".tsv" else ","
        separators = [layout.separator or _sniffed(line) or usual for line in opening]
        rows = (next(csv.reader([line], delimiter=mark)) for line, mark in zip(opening, separators, strict=True))
        at, header = _header(enumerate(rows), layout)
        if not header:
            return
        spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
        file.seek(0)
        body = itertools.islice(_lines(file, path), at, None)
        reader = csv.reader(body, delimiter=separators[at], skipinitialspace=spaced, strict=True)
        yield from _under_header(_numbered(reader, at + 1, path), path)


def _sniffed(line: str) -> str | None:
    dialect = clevercsv.Detector().detect(line.replace("\0", ""), delimiters=[",", ";", "\t", "|"])
    return dialect.delimiter if dialect else None


def _numbered(reader: Any, first: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    line = first
    try:
        for row in reader:
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise LatentOODError(
            f"Line {line} of {path} cannot be read ({error}). A text that starts with a quote must be "
            "enclosed in quotes, with its own quotes doubled."
        ) from error


def _workbook(path: Path, layout: Layout) -> Iterator[Record]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    except CalamineError as error:
        raise LatentOODError(f"{path} cannot be read as a workbook: {first_line(error)}.") from error
    usable = [name for name, rows in sheets.items() if layout.is_header(_header(enumerate(rows), layout)[1])]
    if len(usable) > 1:
        raise LatentOODError(f"The sheets {', '.join(usable)} of {path} all hold texts. Save one as its own file.")
    rows = sheets[(usable or list(sheets))[0]]
    at, _ = _header(enumerate(rows), layout)
    return _under_header(enumerate(([as_text(value) for value in row] for row in rows[at:]), at + 1), path)


def _is_empty(cells: Sequence[Any]) -> bool:
    return not any(str(value).strip() for value in cells)


def _header(rows: Iterable[tuple[int, Sequence[Any]]], layout: Layout) -> tuple[int, Sequence[Any]]:
    """The header's line and cells: the first row that names a text column, and is no one-word title."""
    first = [(line, row) for line, row in itertools.islice(rows, _HEADER_WITHIN) if not _is_empty(row)]
    named = [(line, row) for line, row in first if layout.is_header(row)]
    wide = [(line, row) for line, row in named if sum(not _is_empty([value]) for value in row) > 1]
    if named and wide and wide[0] != named[0] and folded(named[0][1][0]) == folded(layout.text_column or "text"):
        wide = []  # One column, in which a text happens to read like a header.
    return (wide or named or first or [(0, [])])[0]


def _under_header(rows: Iterator[tuple[int, list[Any]]], path: Path) -> Iterator[Record]:
    """The records of numbered rows, of which the first is the header."""
    _, header = next(rows, (0, []))
    names: list[str] = []
    for place, name in enumerate(header, 1):
        if name in names and name.strip():
            raise LatentOODError(f"{path} has two columns named {name!r}. Rename one.")
        names.append(f"column_{place}" if name in names else name)

    def body() -> Iterator[list[Any]]:
        for line, row in rows:
            if not _is_empty(row[len(names) :]):
                raise LatentOODError(
                    f"Line {line} of {path} has {len(row)} cells under a header of {len(names)}. Enclose texts "
                    "that hold the separator in quotes, or name the right one, such as separator=';'."
                )
            yield row

    if len(names) == 1:
        return _one_column(names[0], (row[0] if row else None for row in body()))
    return (dict(zip(names, row + [""] * len(names), strict=False)) for row in body() if not _is_empty(row))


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
        for number, line in enumerate(_lines(file, path), 1):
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
    ".csv": _delimited,
    ".tsv": _delimited,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".xlsx": _workbook,
    ".txt": _plain,
}
SUFFIXES = tuple(_READERS)
