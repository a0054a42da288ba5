"""Texts with their labels and their places in the source."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from latent_ood.core.errors import LatentOODError, listed
from latent_ood.core.texts import Text, checked_texts, identity, is_blank, kind_of, label_key, tidied
from latent_ood.data.columns import label_column, named_column, text_columns, texts_of
from latent_ood.data.folders import open_table
from latent_ood.data.frames import python_column, python_table
from latent_ood.data.labels import cells_as_labels, class_names, out_of_scope_labels, unlabelled_mark
from latent_ood.data.layout import NONE, Layout
from latent_ood.data.table import Table, as_text, cell

log = logging.getLogger(__name__)

_FLAG_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


@dataclass(frozen=True, eq=False)
class Corpus:
    origin: str
    """Where it was read from."""
    texts: list[Text]
    rows: list[int]
    """Each text's place among the source's data rows, from 0."""
    labels: Sequence[str | None] | None = None
    """None for a row that is marked as unlabelled."""
    label_order: tuple[str, ...] = ()
    """The labels by id, if the source numbers them."""
    flags: dict[str, list[bool]] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    """The columns that the texts came from."""
    label_column: str | None = None
    is_demo: bool = False
    """Whether it is from the bundled sample, which no model was trained on."""
    outside: Sequence[bool] = ()
    """Whether `ood_label` marks each row, whose label is then None. Empty if that setting decided nothing."""

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def identities(self) -> list[int]:
        return [identity(text) for text in self.texts]

    @property
    def classes(self) -> list[str]:
        present = {label for label in self.labels or () if label is not None}
        return [name for name in self.label_order if name in present] or sorted(present)

    def log_reading(self) -> None:
        """Say what was read, so that a wrong file, column or class shows before anything rests on it."""
        columns = f", column {listed(self.columns)}" if self.columns else ""
        labels = ""
        if classes := self.classes:
            unlabelled = sum(label is None for label in self.labels or ()) - sum(self.outside)
            source = f" from {self.label_column!r}" if self.label_column else ""
            labels = f", with {len(classes):,} class{'es' * (len(classes) > 1)}{source}: {listed(classes, 12)}"
            labels += f", and {unlabelled:,} rows marked as unlabelled" * bool(unlabelled)
        labels += f", and {sum(self.outside):,} rows marked as out of scope" * any(self.outside)
        kind = kind_of(next(filter(None, self.texts), "")).removesuffix("s" * (len(self) == 1))
        log.info("Read %s %s from %s%s%s.", f"{len(self):,}", kind, self.origin, columns, labels.removesuffix("."))

    def take(self, places: Iterable[int]) -> "Corpus":
        places = list(places)

        def taken(values: Sequence[Any]) -> list[Any]:
            return [values[at] for at in places]

        part = replace(
            self,
            texts=taken(self.texts),
            rows=taken(self.rows),
            labels=None if self.labels is None else taken(self.labels),
            flags={name: taken(values) for name, values in self.flags.items()},
            outside=self.outside and taken(self.outside),
        )
        if "identities" in vars(self):
            vars(part)["identities"] = taken(self.identities)
        return part

    def where(self, keep: Iterable[bool]) -> "Corpus":
        return self.take(at for at, kept in enumerate(keep) if kept)

    def without(self, identities: Collection[int]) -> "Corpus":
        return self.where(text not in identities for text in self.identities) if identities else self

    def of_classes(self, classes: Collection[str]) -> "Corpus":
        return self.where(label in classes for label in self.labels or ())

    def in_scope(self) -> "Corpus":
        return self.where(not marked for marked in self.outside) if any(self.outside) else self

    def out_of_scope(self) -> "Corpus":
        return self.where(self.outside)

    def spelt_as(self, classes: Collection[str]) -> "Corpus":
        """With each label that is one of `classes` in that spelling, also where it joins its words otherwise."""

        def key(label: str) -> str:
            return re.sub(r"(?<=\w)[ -]", "_", label_key(label))

        names = {key(name): name for name in classes}
        spelt = {label: label if label in classes else names.get(key(label), label) for label in self.classes}
        labels = self.labels and [spelt.get(label or "") for label in self.labels]
        return replace(self, labels=labels, label_order=())

    def sample(self, count: int | None, seed: int) -> "Corpus":
        """A seeded sample in the source's order. A larger count keeps every row of a smaller one."""
        if count is None or count >= len(self):
            return self
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:count]).tolist())

    def without_blanks(self) -> "Corpus":
        kept = self.where(not is_blank(text) for text in self.texts)
        if len(kept) < len(self):
            log.info("Left out %d blank texts of %s.", len(self) - len(kept), self.origin)
        return kept


def joined(*parts: Corpus | None) -> Corpus | None:
    """The rows of all, under the origin of the first. Where only some have labels, the others' are None."""
    present = [part for part in parts if part]
    if len(present) < 2:
        return next(iter(present), next((part for part in parts if part is not None), None))
    labels = [label for part in present for label in part.labels or [None] * len(part)]
    return Corpus(
        present[0].origin,
        [text for part in present for text in part.texts],
        [row for part in present for row in part.rows],
        labels if any(labels) else None,
    )


def from_table(
    table: Table, layout: Layout, names: Sequence[str] = (), flags: Sequence[str] = (), known: Sequence[str] = ()
) -> Corpus:
    """`names` are those of numbered classes, and `known` the classes as another split spells them."""
    table = table.loaded()
    columns = text_columns(table, layout)
    corpus = Corpus(
        origin=table.where,
        texts=texts_of(table.records(), columns, table.where),
        rows=list(range(table.rows)),
        flags={name: _flags(table, named_column("ood_flags", name, table)) for name in flags},
        columns=columns,
        label_column=label_column(table, layout, taken=columns),
    )
    if (column := corpus.label_column) is None:
        return corpus
    values = [cell(record, column) for record in table.records()]
    return labelled(corpus, values, layout, names or table.class_names(column), known)


def from_python(value: Any, layout: Layout, labels: Iterable[Any] | None = None) -> Corpus:
    """Texts or pairs in any iterable, a table (see `python_table`), the `Path` of a source, or a `Corpus`."""
    if labels is not None:
        layout = replace(layout, label_column=NONE)
    if isinstance(value, Corpus):
        corpus = value
    elif table := open_table(value, layout) if isinstance(value, Path) else python_table(value):
        corpus = from_table(table, layout)
    else:
        texts = checked_texts(value if isinstance(value, str) else python_column(value, "texts"))
        corpus = Corpus("the input", list(map(tidied, texts)), list(range(len(texts))))
    if labels is not None:
        corpus = labelled(corpus, python_column(labels, "labels"), layout)
    if isinstance(value, Path):
        corpus.log_reading()
    return corpus


def labelled(
    corpus: Corpus, values: Sequence[Any], layout: Layout, names: Sequence[str] = (), known: Sequence[str] = ()
) -> Corpus:
    if len(values) != len(corpus):
        raise LatentOODError(f"There are {len(corpus)} texts and {len(values)} labels.")
    labels = cells_as_labels(values, corpus.origin)
    outside = out_of_scope_labels(set(labels), names, layout.ood_label)
    if outside or layout.ood_label == NONE:
        corpus = replace(corpus, outside=[label in outside for label in labels])
    mark = unlabelled_mark({*labels, *known} - outside, bool(names), layout.no_label, corpus.origin)
    unlabelled = outside | {label for label in set(labels) if label_key(label) in ("", mark)}
    if unlabelled == set(labels):  # How hidden test labels are published.
        if not outside:
            log.info("No row of %s has a label.", corpus.origin)
        return corpus
    for row, text, label in zip(corpus.rows, corpus.texts, labels, strict=True):
        if not label and mark != "" and not layout.partly_labelled and not is_blank(text):
            raise LatentOODError(
                f"Row {row} of {corpus.origin} has no label, and other rows do. Label it, accept such rows with "
                "no_label=blank, or ignore all labels with label_column=none."
            )
    classes, order = class_names((label for label in labels if label not in unlabelled), names, known, corpus.origin)
    return replace(corpus, labels=list(map(classes.get, labels)), label_order=order)


def _flags(table: Table, column: str) -> list[bool]:
    values = [str(as_text(cell(record, column)) or "").strip().lower() for record in table.records()]
    for row, value in enumerate(values):
        if value not in _FLAG_VALUES:
            raise LatentOODError(f"Row {row} of {table.where} has {value[:40]!r} in {column!r}, which must be 0 or 1.")
    return [_FLAG_VALUES[value] for value in values]
