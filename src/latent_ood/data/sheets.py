"""Files that are rows under a header (CSV, TSV, xlsx), or plain text."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import clevercsv

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.core.texts import MAX_CHARACTERS
from latent_ood.data.layout import LABEL_NAMES, Layout, folded
from latent_ood.data.table import Record, as_text
from latent_ood.data.text_files import content, format_of, lines

# A title and export details may stand above the header, within this many rows.
_HEADER_WITHIN = 20
_SEPARATORS = ("\t", ",", ";", "|")


def plain(path: Path, layout: Layout) -> Iterator[Record]:
    """A .txt file: a text on each line, unless it is a table, as a spreadsheet's text export is."""
    name = layout.text_column or "text"
    if layout.text_per == "file":
        return iter([{name: content(path, layout, MAX_CHARACTERS + 1)}])
    if layout.text_per is None:
        _refuse_other_formats(path, layout)
        if separator := layout.separator or _table_separator(path, layout):
            return delimited(path, replace(layout, separator=separator))
    texts = (line.rstrip("\n") or None for line in lines(path, layout))
    return _one_column(name, itertools.islice(texts, bool(layout.header), None))


def _refuse_other_formats(path: Path, layout: Layout) -> None:
    opening = [line.strip() for line in _opening(path, layout) if line.strip()]
    for pattern, name, mend in (
        (r'{\s*".*', "JSON Lines", "Rename it to .jsonl"),
        (r"__label__\S+\s.*", "fastText's format", "Save it as a table with the columns text and label"),
    ):
        if opening and all(re.fullmatch(pattern, line) for line in opening):
            raise LatentOODError(f"{path} seems to be in {name}. {mend}, or add text_per=line if each line is a text.")


def _table_separator(path: Path, layout: Layout) -> str | None:
    opening = [line for line in _opening(path, layout) if line.strip()]
    for mark in _SEPARATORS:
        # In prose a space follows a comma, and in a table none does.
        rows = [_cells(line if mark == "\t" else line.replace(f"{mark} ", " "), mark) for line in opening]
        widths = [sum(not _is_empty([value]) for value in row) for row in rows]
        header = _header(enumerate(rows), layout)[1]
        if len(header) > 1 and layout.is_header(header) and all(len(name.split()) <= 4 for name in header):
            return mark
        mostly_tabbed = mark == "\t" and sum(width > 1 for width in widths) >= 0.8 * len(rows)
        if len(rows) > 1 and (mostly_tabbed or (min(widths) > 1 and len(set(map(len, rows))) == 1)):
            if layout.header is not None:
                return mark
            raise LatentOODError(
                f"The lines of {path} are divided by {mark!r}, and none is a header that names a text column. If it "
                "is a table, add header=true or header=false. If each line is one text, add text_per=line."
            )
    return None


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
    # Only the header is asked for the separator: prose has enough commas to mislead any sniffer.
    opening = _opening(path, layout)
    usual = "\t" if format_of(path) == ".tsv" else ","
    sniffs = layout.header is not False or usual == ","
    separators = [layout.separator or (sniffs and _sniffed(line)) or usual for line in opening]
    at, header = _header(enumerate(map(_cells, opening, separators)), layout)
    if not header:
        return iter(())

    def body() -> Iterator[str]:
        return itertools.islice(lines(path, layout, newline=""), at, None)

    literal = separators[at] == "\t" and format_of(path) != ".csv" and _quotes_are_text(body(), len(header))
    reader = csv.reader(
        body(),
        delimiter=separators[at],
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=len(header) > 1 and all(name.startswith(" ") for name in header[1:]),
        strict=True,
    )
    return _under_header(_numbered(reader, at + 1, path), path, layout)


def _quotes_are_text(body: Iterable[str], width: int) -> bool:
    """TSV has no rule for quotes. They are text if each line is a whole row, and some quote encloses no cell."""
    stray = False
    for line in filter(str.strip, body):
        if line.count("\t") != width - 1:
            return False
        if '"' in line and not stray:
            try:
                list(csv.reader([line], delimiter="\t", strict=True))
            except csv.Error as error:
                # With one column, a quote left open may start a text of several lines.
                if width == 1 and "end of data" in str(error):
                    return False
                stray = True
    return stray


def _opening(path: Path, layout: Layout) -> list[str]:
    return [line[: 1 << 14] for line in itertools.islice(lines(path, layout, newline=""), _HEADER_WITHIN)]


def _cells(line: str, separator: str) -> list[str]:
    if separator == "\t" and line.count('"') % 2:
        return line.rstrip("\r\n").split("\t")
    return next(csv.reader([line], delimiter=separator))


def _sniffed(line: str) -> str | None:
    dialect = clevercsv.Detector().detect(line.replace("\0", ""), delimiters=list(_SEPARATORS))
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
    headers = {name: _header(enumerate(rows), layout)[1] for name, rows in sheets.items()}
    filled = [name for name, header in headers.items() if header]
    usable = filled if layout.header is False else [name for name in filled if layout.is_header(headers[name])]
    if len(usable) > 1:
        usable = [name for name in usable if len(headers[name]) > 1 or len(sheets[name]) > 1] or usable
    if len(usable) > 1:
        raise LatentOODError(f"The sheets {', '.join(usable)} of {path} all hold texts. Save one as its own file.")
    chosen = (usable or filled or list(sheets))[0]
    rows = sheets[chosen]
    if longer := [name for name in filled if len(sheets[name]) > 5 * len(rows) + _HEADER_WITHIN]:
        raise LatentOODError(
            f"In {path}, the sheet {chosen} names a text column, and the sheet {longer[0]} has far more rows. Save "
            "the right one as its own file."
        )
    at, _ = _header(enumerate(rows), layout)
    return _under_header(enumerate(([as_text(value) for value in row] for row in rows[at:]), at + 1), path, layout)


def _is_empty(cells: Sequence[Any]) -> bool:
    return not any(str(value).strip() for value in cells)


def _header(rows: Iterable[tuple[int, Sequence[Any]]], layout: Layout) -> tuple[int, Sequence[Any]]:
    """The place and cells of the row that names a text column and has only titles above it, else of the first.

    A data row can hold a word such as "question", and taking it for the header would lose the rows above.
    """
    first = [(at, row) for at, row in itertools.islice(rows, _HEADER_WITHIN) if not _is_empty(row)]
    filled = [sum(not _is_empty([value]) for value in row) for _, row in first]
    for number, (at, row) in enumerate(first if layout.header is not False else ()):
        wider = filled[number] > max(filled[:number], default=0)
        after_gap = number == 1 and at > first[0][0] + 1
        labelled = filled[number] > 1 and any(folded(value) == LABEL_NAMES[0] for value in row)
        if layout.is_header(row) and (wider or after_gap or labelled or layout.text_column):
            below = first[number + 1 : number + 2]
            # A title of one word, such as "Ticket", can itself read like a header.
            if filled[number] > 1 or not any(layout.is_header(cells) and filled[number + 1] > 1 for _, cells in below):
                return at, row
    return first[0] if first else (0, [])


def _under_header(rows: Iterator[tuple[int, list[Any]]], path: Path, layout: Layout) -> Iterator[Record]:
    """The records of numbered rows, of which the first is the header."""
    line, header = next(rows, (0, []))
    if layout.header is False:
        rows = itertools.chain([(line, header)], rows)
        header = [f"column_{place}" for place in range(1, len(header) + 1)]
    names: list[str] = []
    for place, name in enumerate(header, 1):
        if name in names and name.strip():
            raise LatentOODError(f"{path} has two columns named {name!r}. Rename one.")
        names.append(f"column_{place}" if name in names else name)

    def body() -> Iterator[list[Any]]:
        for line, row in rows:
            if not _is_empty(row[len(names) :]):
                raise LatentOODError(
                    f"Line {line} of {path} has {len(row)} cells, and its first row {len(names)}. Enclose texts "
                    "that hold the separator in quotes, or name the right one, such as separator=';'."
                )
            yield row

    if len(names) == 1:
        return _one_column(names[0], (row[0] if row else None for row in body()))
    # Files that were joined end to end repeat their header.
    data = (row for row in body() if not _is_empty(row) and [row[0].lstrip("\ufeff"), *row[1:]] != header)
    return (dict(zip(names, row + [""] * len(names), strict=False)) for row in data)
