"""Tables and columns that a Python caller holds in memory."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from latent_ood.core.errors import LatentOODError
from latent_ood.data.json_files import records_of_columns
from latent_ood.data.table import Table


def python_table(value: Any) -> Table | None:
    """A data frame, a `datasets` split, a mapping of columns, a list of records, or one record. Otherwise None."""
    schema = None
    if isinstance(value, Sequence) and not _is_a(value, "Dataset"):
        if not value or not all(isinstance(row, Mapping) for row in value):
            return None
        rows = list(value)
    elif _is_a(value, "DatasetDict"):
        raise LatentOODError(f"Expected one split, and got {', '.join(value)}. Pass one, such as ['train'].")
    elif _is_a(value, "Dataset") or _is_a(value, "IterableDataset"):
        rows, schema = list(value.with_format(None)), value.features and value.features.arrow_schema
    elif isinstance(value, Mapping):
        found = records_of_columns({str(name): _unwrapped(column) for name, column in value.items()})
        rows = [dict(value)] if found is None else found
    elif isinstance(frame := _narwhals(value), nw.DataFrame):
        if _is_matrix(frame):
            return None
        rows = records_of_columns({str(column.name): _unwrapped(column) for column in frame.iter_columns()}) or []
    else:
        return None
    return Table("the table", lambda: iter(rows), schema)


def python_column(value: Any, what: str) -> list[Any]:
    """The values of a list, an array or a series, with None for missing ones."""
    if isinstance(frame := _narwhals(value), nw.DataFrame) and (_is_matrix(frame) or frame.shape[1] == 1):
        value = frame.to_numpy() if frame.shape[1] > 1 else next(frame.iter_columns()).to_native()
    if hasattr(value, "toarray"):
        raise LatentOODError(f"The {what} are a sparse matrix. Make it dense, or reduce it as TruncatedSVD does.")
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.size and isinstance(value.item(0), Real):
        value = np.asarray(value, float if value.dtype.kind in "bO" else None)
    if isinstance(value, str | bytes | Mapping) or isinstance(_narwhals(value), nw.DataFrame):
        raise LatentOODError(f"Expected a list of {what}, and got a {type(value).__name__}. Pass one for each row.")
    column = _unwrapped(value)
    try:
        # The rows of a matrix stay arrays.
        return column.tolist() if hasattr(column, "tolist") and getattr(column, "ndim", 1) == 1 else list(column)
    except TypeError:
        raise LatentOODError(f"Expected a list of {what}, and got a {type(value).__name__}.") from None


def rereadable_rows(value: Any) -> Any:
    """`value`, or a list in place of an iterator, which can be gone through only once."""
    return list(value) if isinstance(value, Iterator) else value


def _is_matrix(frame: Any) -> bool:
    """Whether a frame is all numbers, and so holds a vector in each row."""
    return frame.shape[1] > 1 and all(kind.is_numeric() for kind in frame.schema.values())


def _unwrapped(value: Any) -> Any:
    series = _narwhals(value)
    if not isinstance(series, nw.Series):
        return value
    return [
        None if missing else item for item, missing in zip(series.to_list(), series.is_null().to_list(), strict=True)
    ]


def _narwhals(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return value
    try:
        return nw.from_native(value, pass_through=True, allow_series=True, eager_only=True)
    except DuplicateError as error:
        raise LatentOODError("The table has two columns of the same name. Rename one.") from error


def _is_a(value: Any, name: str) -> bool:
    """Whether `value` is of a class of `datasets`, which takes a second to import."""
    return isinstance(value, getattr(sys.modules.get("datasets"), name, ()))
