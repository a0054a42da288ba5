"""Stream a file through a guard."""

import io
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from latent_ood.calibration.conformal import most_rejections
from latent_ood.core.errors import LatentOODError, listed
from latent_ood.core.progress import progress_bar
from latent_ood.core.texts import is_blank
from latent_ood.data.columns import text_columns, texts_of
from latent_ood.data.folders import matches_of, open_table
from latent_ood.data.layout import Layout
from latent_ood.data.table import Record, Table
from latent_ood.data.tables import holds_json
from latent_ood.data.text_files import format_of
from latent_ood.data.writers import inferred_schema, output_format, write_table, write_text_table
from latent_ood.guard import Guard
from latent_ood.storage.outputs import Output

log = logging.getLogger(__name__)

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


@contextmanager
def destination(source: Path, output: Path) -> Iterator[Output | None]:
    """The file to write, claimed; or None for standard output."""
    inputs = [source] if source.exists() else matches_of(source)
    if not inputs:
        raise LatentOODError(f"input {str(source)!r} does not exist.")
    if str(output) in ("-", "/dev/stdout"):
        yield None
        return
    output_format(output)
    if output.exists() and any(map(output.samefile, inputs)):
        raise LatentOODError(f"output {str(output)!r} is the input, which is never overwritten. Choose another file.")
    with Output.file(output).claimed() as claimed:
        yield claimed


def score_file(
    guard: Guard, source: Path, output: Output | None, layout: Layout, nearest: int = 0, prefix: str = ""
) -> Summary:
    """Write the rows of `source`, in order, each with its verdict."""
    table = open_table(source, layout)
    columns, read = table.columns, text_columns(table, layout)
    if table.rows > 1 and all(is_blank(texts_of([record], read, table.where)[0]) for record in table.records()):
        raise LatentOODError(f"Every row of {table.where} is blank in {listed(read)}. Name another with text_column=.")
    log.info("Read %s rows from %s, column %s.", f"{table.rows:,}", table.where, listed(read))
    added: dict[str, Any] = {"ood_score": pa.float64(), "p_value": pa.float64(), "is_ood": pa.bool_()}
    if guard.classes:
        added["predicted_label"] = pa.string()
    if guard.calibrated.labels_ and guard.calibrated.labels_.sharpness_:
        added["label_confidence"] = pa.float64()
    added["truncated"] = pa.bool_()
    if guard.inputs.reader:
        added["furthest_part"] = pa.string()
    if nearest:
        added["nearest_rows"] = pa.list_(pa.int64())
    if taken := [prefix + name for name in added if prefix + name in columns]:
        raise LatentOODError(f"{table.where} already has a column {taken[0]!r}. Keep both with column_prefix=guard_.")
    summary = Summary(guard.false_rejection_rate, len(guard.calibrated.calibration_))

    def scored() -> Iterator[list[Record]]:
        with progress_bar("Scoring", table.rows, "row") as bar:
            for records in _chunks(table.records()):
                verdicts = guard(texts_of(records, read, table.where, summary.rows), nearest=nearest)
                for record, verdict in zip(records, verdicts, strict=True):
                    record.update({prefix + name: getattr(verdict, name) for name in added})
                    summary.rows += 1
                    summary.blank += verdict.ood_score is None
                    summary.rejected += verdict.is_ood and verdict.ood_score is not None
                    summary.truncated += verdict.truncated
                yield records
                bar.update(len(records))

    new = pa.schema([(prefix + name, kind) for name, kind in added.items()])
    if output is None:
        nested = table.schema is not None or (source.is_file() and holds_json(source, layout))
        _print(".jsonl" if nested else ".tsv" if format_of(source) == ".tsv" else ".csv", columns + new.names, scored())
    else:
        _write(output, table, new, scored())
    return summary


def _write(output: Output, table: Table, new: pa.Schema, parts: Iterable[list[Record]]) -> None:
    schema = None
    if output_format(Path(output.kind.name)) == ".parquet":
        own = table.schema or inferred_schema(_chunks(table.records()), table.columns)
        schema = pa.schema([*own, *new], own.metadata)
    with output.replacing() as staged:
        write_table(staged / output.kind.name, table.columns + new.names, parts, schema)


def _print(suffix: str, columns: list[str], parts: Iterable[list[Record]]) -> None:
    sys.stdout.flush()
    stream = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8", errors="backslashreplace", newline="")
    try:
        write_text_table(stream, suffix, columns, parts)
    finally:
        stream.detach()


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
