"""A table as a stream of records, and the values in its cells."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import is_vector

Record = dict[str, Any]

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 500, 300
_ROWS_FOR_VECTORS = 20
ABSENT = object()


@dataclass(frozen=True)
class Table:
    where: str
    """What messages call it."""
    records: Callable[[], Iterator[Record]]
    """Reads it from the start, each time it is called."""
    schema: pa.Schema | None = None
    """The columns' types, where the format has them."""

    def loaded(self) -> "Table":
        """The same table, read once and held in memory."""
        records = list(self.records())
        return replace(self, records=lambda: iter(records))

    @property
    def rows(self) -> int:
        return self._survey[0]

    @property
    def columns(self) -> list[str]:
        return self._survey[1]

    def sample(self, column: str) -> list[str]:
        """The openings of a column's first cells that are not blank. Lists and objects are passed over."""
        return [record[column] for record in self._opening if record.get(column)]

    @cached_property
    def vector_columns(self) -> list[str]:
        """The columns whose first cells hold lists of numbers, some of them fractions. Token ids are whole."""
        records = list(itertools.islice(self.records(), _ROWS_FOR_VECTORS))
        cells = ((name, value) for record in records for name, value in record.items() if is_vector(value))
        return list(dict.fromkeys(name for name, value in cells if any(item % 1 for item in value if item)))

    def class_names(self, column: str) -> list[str]:
        """The names of a column's class numbers, where `datasets` stored a `ClassLabel` in the schema."""
        try:
            stored = json.loads(((self.schema and self.schema.metadata) or {})[b"huggingface"])
            return list(map(str, stored["info"]["features"][column]["names"]))
        except (KeyError, TypeError, ValueError):
            return []

    @cached_property
    def _survey(self) -> tuple[int, list[str]]:
        """One whole reading, which also finds a bad line before any time is spent on the model."""
        rows, columns = 0, {}
        for record in self.records():
            rows += 1
            columns.update(dict.fromkeys(record))
        if not rows:
            raise LatentOODError(f"{self.where} has no rows.")
        return rows, list(columns)

    @cached_property
    def _opening(self) -> list[dict[str, str]]:
        cells = (
            ((name, as_text(value)) for name, value in record.items())
            for record in itertools.islice(self.records(), _SAMPLE_ROWS)
        )
        return [
            {name: text.strip()[:_SAMPLE_CHARACTERS] for name, text in row if isinstance(text, str)} for row in cells
        ]


def column_names(records: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(records)))


def cell(record: Any, column: str, absent: Any = None) -> Any:
    """A column's value. `outer.inner` reaches into an object, and `outer.0` or `outer.-1` into a list."""
    if isinstance(record, Mapping) and column in record:
        return record[column]
    outer, dot, inner = column.partition(".")
    if isinstance(record, Mapping) and outer in record:
        return cell(record[outer], inner, absent)
    is_list = isinstance(record, list | tuple) or getattr(record, "ndim", 0) == 1
    if is_list and outer.removeprefix("-").isdecimal() and -len(record) <= int(outer) < len(record):
        return cell(record[int(outer)], inner, absent) if dot else record[int(outer)]
    return absent


def as_text(value: Any) -> Any:
    """A number or a date as a spreadsheet shows it; None for an empty cell; anything else unchanged."""
    if value is None or isinstance(value, str | bytes | list | tuple | dict) or getattr(value, "ndim", 0) > 0:
        return value
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    return str(value)
