"""JSON and JSON Lines."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latent_ood.core.errors import LatentOODError, first_line, listed
from latent_ood.data.layout import Layout
from latent_ood.data.table import Record, column_names
from latent_ood.data.text_files import content, lines

MAX_NESTING = 64


def json_lines(path: Path, layout: Layout) -> Iterator[Record]:
    for number, line in enumerate(lines(path, layout), 1):
        if line.strip():
            where = f"Line {number} of {path}"
            yield _record(_parsed(line, where), layout, where)


def json_document(path: Path, layout: Layout) -> Iterator[Record]:
    if _has_a_value_on_each_line(path, layout):
        return json_lines(path, layout)
    value = _parsed(content(path, layout), str(path))
    if isinstance(value, dict):
        value = _rows_of(value, layout, path)
    if not isinstance(value, list):
        raise LatentOODError(f"{path} must hold one list of objects or texts, or a list for each column.")
    return (_record(item, layout, f"Item {number} of {path}") for number, item in enumerate(value, 1))


def records_of_columns(columns: Any) -> list[Record] | None:
    """The rows of a mapping from each column to its list, or to its values by index. None for other mappings."""
    values = list(columns.values())
    if values and all(isinstance(column, dict) for column in values):
        return [{name: column.get(row) for name, column in columns.items()} for row in column_names(values)]
    if any(isinstance(column, str | bytes | dict) or not hasattr(column, "__len__") for column in values):
        return None
    if len(set(map(len, values))) > 1:
        raise LatentOODError(f"The columns {', '.join(map(str, columns))} are lists of different lengths.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _has_a_value_on_each_line(path: Path, layout: Layout) -> bool:
    first, newline, rest = content(path, layout, 1 << 22).lstrip().partition("\n")
    try:
        json.loads(first if newline and rest.strip() else "")
    except (ValueError, RecursionError):
        return False
    return True


def _rows_of(value: dict[str, Any], layout: Layout, path: Path) -> Any:
    """The rows in an object: one record, a list under one key, or any form that pandas' `to_json` writes."""
    lists = {name: item for name, item in value.items() if isinstance(item, list) and item}
    tables = {name: rows for name, rows in lists.items() if isinstance(rows[0], dict)}
    with_texts = [name for name, rows in tables.items() if layout.is_header(list(rows[0]))]
    nested = (layout.text_column or layout.usual_text_column or "").split(".")[0]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        if all(isinstance(row, list) and len(row) == len(value["columns"]) for row in value["data"]):
            return [dict(zip(map(str, value["columns"]), row, strict=True)) for row in value["data"]]
    elif with_texts and nested not in value:  # An API's reply, whose own "message" is no row.
        if len(with_texts) > 1:
            raise LatentOODError(f"{path} holds texts under each of {listed(with_texts)}. Save one as its own file.")
        return tables[with_texts[0]]
    elif layout.is_header(list(value)) or nested in value:
        return [value] if (rows := records_of_columns(value)) is None else rows
    elif len(tables or lists) == 1:
        return next(iter((tables or lists).values()))
    elif all(isinstance(item, dict) for item in value.values()):
        by_column = not all(key.isdecimal() for key in value) and all(map(str.isdecimal, column_names(value.values())))
        return records_of_columns(value) if by_column else list(value.values())
    return None


def _parsed(text: str, where: str) -> Any:
    try:
        value = json.loads(text)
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
