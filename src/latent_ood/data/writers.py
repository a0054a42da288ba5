"""Writing records a part at a time, in the format that a file's extension names."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from latent_ood.errors import LatentOODError, first_line
from latent_ood.storage import atomic

Records = Sequence[dict[str, Any]]

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def output_format(path: Path) -> str:
    if path.suffix.lower() not in _SUFFIXES:
        raise LatentOODError(f"output {str(path)!r} must end in one of {', '.join(_SUFFIXES)}.")
    return path.suffix.lower()


def write_table(path: Path, columns: Sequence[str], parts: Iterable[Records], schema: pa.Schema | None = None) -> None:
    """Write all of `parts` or nothing. Parquet needs `schema`."""
    suffix = output_format(path)
    with atomic(path) as scratch:
        if suffix == ".parquet":
            with pq.ParquetWriter(scratch, schema) as parquet:
                for part in parts:
                    parquet.write_table(pa.Table.from_pylist(part, schema))
            return
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if suffix in (".csv", ".tsv"):
                writer = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
                writer.writerow(map(_spreadsheet_cell, columns))
                for part in parts:
                    writer.writerows([_spreadsheet_cell(record.get(name)) for name in columns] for record in part)
            else:
                for part in parts:
                    file.writelines(f"{_json(record)}\n" for record in part)


def inferred_schema(parts: Iterator[Records], columns: Sequence[str]) -> pa.Schema:
    """Parquet types that hold every record of a format which has none."""
    schema = pa.schema([(name, pa.null()) for name in columns])
    for part in parts:
        for name in columns:
            try:
                found = pa.schema([(name, pa.array([record.get(name) for record in part]).type)])
                schema = pa.unify_schemas([schema, found], promote_options="permissive")
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                raise LatentOODError(
                    f"The column {name!r} does not fit one Parquet type ({first_line(error)}). Write .jsonl."
                ) from error
    return schema


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _spreadsheet_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe goes first."""
    if isinstance(value, dict | list | tuple):
        return _json(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
