"""Stream a file through a guard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from latent_ood.conformal import most_rejections
from latent_ood.data.columns import Layout, Record, texts_of
from latent_ood.data.tables import Table, open_table
from latent_ood.data.writers import inferred_schema, output_format, write_table
from latent_ood.errors import LatentOODError
from latent_ood.guard import Guard
from latent_ood.progress import progress_bar

_CHUNK_ROWS, _CHUNK_CHARACTERS = 1024, 20_000_000


@dataclass
class Summary:
    expected: float
    calibration_rows: int
    rows: int = 0
    blank: int = 0
    rejected: int = 0
    """Not counting the blank ones."""
    truncated: int = 0

    @property
    def drifted(self) -> bool:
        judged = self.rows - self.blank
        return judged > 0 and self.rejected > most_rejections(judged, self.calibration_rows, self.expected)

    def __str__(self) -> str:
        judged = self.rows - self.blank
        share = self.rejected / max(judged, 1)
        meaning = (
            "That is more than chance explains: the input has drifted from the calibration rows, or holds OOD texts."
            if self.drifted
            else "That is no more than chance explains."
        )
        return (
            f"Rejected {self.rejected:,} of {judged:,} texts: {share:.1%}, where {self.expected:.1%} is expected.\n"
            f"{meaning}\nBlank texts, marked as rejected: {self.blank:,}. Truncated texts: {self.truncated:,}."
        )


def check_paths(source: Path, output: Path) -> None:
    if not source.is_file():
        raise LatentOODError(f"input {str(source)!r} is not a file.")
    output_format(output)
    if output.exists() and output.samefile(source):
        raise LatentOODError(f"output {str(output)!r} is the input, which is never overwritten. Choose another file.")


def score_file(guard: Guard, source: Path, output: Path, layout: Layout, nearest: int = 0, prefix: str = "") -> Summary:
    """Write the rows of `source`, in order, each with its verdict."""
    check_paths(source, output)
    table = open_table(source, layout)
    # A first reading costs little beside the model, and finds a bad line before any time is spent.
    rows, columns = _survey(table)
    text_columns = layout.text_columns(columns, table.where)
    added: dict[str, Any] = {"ood_score": pa.float64(), "p_value": pa.float64(), "is_ood": pa.bool_()}
    if guard.state.explainer.names_:
        added["predicted_label"] = pa.string()
    if nearest:
        added["nearest_rows"] = pa.list_(pa.int64())
    if taken := [prefix + name for name in added if prefix + name in columns]:
        raise LatentOODError(f"{source} already has a column {taken[0]!r}. Keep both with column_prefix=guard_.")
    schema = None
    if output_format(output) == ".parquet":
        own = table.schema or inferred_schema(_chunks(table.records()), columns)
        schema = pa.schema([*own, *((prefix + name, kind) for name, kind in added.items())], own.metadata)
    summary = Summary(guard.state.false_rejection_rate, len(guard.state.calibration))

    def scored() -> Iterator[list[Record]]:
        with progress_bar("Scoring", rows, "row") as bar:
            for records in _chunks(table.records()):
                verdicts = guard(texts_of(records, text_columns, table.where, summary.rows), nearest=nearest)
                for record, verdict in zip(records, verdicts, strict=True):
                    record.update({prefix + name: getattr(verdict, name) for name in added})
                    summary.rows += 1
                    summary.blank += verdict.ood_score is None
                    summary.rejected += verdict.is_ood and verdict.ood_score is not None
                    summary.truncated += verdict.truncated
                yield records
                bar.update(len(records))

    write_table(output, [*columns, *(prefix + name for name in added)], scored(), schema)
    return summary


def _survey(table: Table) -> tuple[int, list[str]]:
    rows, columns = 0, {}
    for record in table.records():
        rows += 1
        columns.update(dict.fromkeys(record))
    if not rows:
        raise LatentOODError(f"{table.where} has no rows.")
    return rows, list(columns)


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    characters = 0
    for record in records:
        chunk.append(record)
        characters += sum(len(value) for value in record.values() if isinstance(value, str))
        if len(chunk) == _CHUNK_ROWS or characters > _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
