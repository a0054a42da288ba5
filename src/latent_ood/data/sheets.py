"""Files that are rows under a header (CSV, TSV, xlsx), or one text on each line."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import clevercsv

from latent_ood.data.columns import LABEL_NAMES, Layout, Record, as_text, folded
from latent_ood.errors import LatentOODError, first_line
from latent_ood.texts import MAX_CHARACTERS

# A title and export details may stand above the header, within this many rows.
_HEADER_WITHIN = 20


def lines(file: IO[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CHARACTERS:
            raise LatentOODError(f"Line {number} of {path} is longer than the limit of {MAX_CHARACTERS:,} characters.")
        yield line


def plain(path: Path, layout: Layout) -> Iterator[Record]:
    with path.open(encoding=layout.encoding) as file:
        yield from _one_column(layout.text_column or "text", (line.rstrip("\n") or None for line in lines(file, path)))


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


def delimited(path: Path, layout: Layout) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    with path.open(encoding=layout.encoding, newline="") as file:
        # Only the header is asked for the separator: prose has enough commas to mislead any sniffer.
        opening = [line[: 1 << 14] for line in itertools.islice(lines(file, path), _HEADER_WITHIN)]
        usual = "\t" if path.suffix.lower() == ".tsv" else ","
        separators = [layout.separator or _sniffed(line) or usual for line in opening]
        rows = (next(csv.reader([line], delimiter=mark)) for line, mark in zip(opening, separators, strict=True))
        at, header = _header(enumerate(rows), layout)
        if not header:
            return
        spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
        file.seek(0)
        body = itertools.islice(lines(file, path), at, None)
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


def workbook(path: Path, layout: Layout) -> Iterator[Record]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names
            }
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
    """The place and cells of the row that names a text column and has only titles above it, else of the first.

    A data row can hold a word such as "question", and taking it for the header would lose the rows above.
    """
    first = [(at, row) for at, row in itertools.islice(rows, _HEADER_WITHIN) if not _is_empty(row)]
    filled = [sum(not _is_empty([value]) for value in row) for _, row in first]
    for number, (at, row) in enumerate(first):
        wider = filled[number] > max(filled[:number], default=0)
        after_gap = number == 1 and at > first[0][0] + 1
        labelled = filled[number] > 1 and any(folded(value) == LABEL_NAMES[0] for value in row)
        if layout.is_header(row) and (wider or after_gap or labelled or layout.text_column):
            below = first[number + 1 : number + 2]
            # A title of one word, such as "Ticket", can itself read like a header.
            if filled[number] > 1 or not any(layout.is_header(cells) and filled[number + 1] > 1 for _, cells in below):
                return at, row
    return first[0] if first else (0, [])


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
