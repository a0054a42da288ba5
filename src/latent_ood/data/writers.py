"""Writing records a part at a time, in the format that a file's extension names."""

import base64
import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.data.text_files import format_of, open_text

Records = Sequence[dict[str, Any]]

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def output_format(path: Path) -> str:
    suffix = format_of(path)
    if suffix not in _SUFFIXES or (suffix == ".parquet" and path.suffix.lower() != suffix):
        raise LatentOODError(f"output {str(path)!r} must end in one of {', '.join(_SUFFIXES)}, or be - for a pipe.")
    return suffix


def write_table(path: Path, columns: Sequence[str], parts: Iterable[Records], schema: pa.Schema | None = None) -> None:
    """Parquet needs `schema`."""
    if (suffix := output_format(path)) == ".parquet":
        with pq.ParquetWriter(path, schema) as parquet:
            for part in parts:
                parquet.write_table(pa.Table.from_pylist(part, schema))
    else:
        with open_text(path, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file:
            write_text_table(file, suffix, columns, parts)


def write_text_table(file: IO[str], suffix: str, columns: Sequence[str], parts: Iterable[Records]) -> None:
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
    return pa.schema([field.with_type(_storable(field.type)) for field in schema])


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no struct without fields, so objects that are always empty become maps."""
    if pa.types.is_list(kind):
        return pa.list_(_storable(kind.value_type))
    if pa.types.is_struct(kind):
        fields = [field.with_type(_storable(field.type)) for field in kind]
        return pa.struct(fields) if fields else pa.map_(pa.string(), pa.string())
    return kind


def _json(value: Any) -> str:
    return json.dumps(_as_json(value), ensure_ascii=False, allow_nan=False, default=str)


def _as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, which become null, and no bytes, which become Base64."""
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_as_json, value.tolist() if isinstance(value, np.ndarray) else value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _spreadsheet_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe goes first."""
    if isinstance(value, dict | list | tuple | np.ndarray):
        return _json(value)
    if isinstance(value, bytes) or value != value:
        value = _as_json(value)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
