"""Texts with their labels and their places in the source."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from latent_ood.data.columns import Layout, as_text, cell, named_column, texts_of
from latent_ood.data.tables import Table, column_names, open_table, python_table
from latent_ood.errors import LatentOODError
from latent_ood.texts import Text, checked_texts, identity, is_blank, tidied

log = logging.getLogger(__name__)

_FLAG_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


@dataclass(frozen=True, eq=False)
class Corpus:
    origin: str
    """Where it was read from."""
    texts: list[Text]
    rows: list[int]
    """Each text's place among the source's data rows, from 0."""
    labels: list[str] | None = None
    label_order: tuple[str, ...] = ()
    """The labels by id, if the source numbers them."""
    flags: dict[str, list[bool]] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    """The columns that the texts came from."""

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def identities(self) -> list[int]:
        return [identity(text) for text in self.texts]

    @property
    def classes(self) -> list[str]:
        present = set(self.labels or ())
        return [name for name in self.label_order if name in present] or sorted(present)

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


def from_table(table: Table, layout: Layout, label_names: Sequence[str] = (), flags: Sequence[str] = ()) -> Corpus:
    records, where = list(table.records()), table.where
    if not records:
        raise LatentOODError(f"{where} has no rows.")
    columns = column_names(records)
    text_columns, label_column = layout.text_columns(columns, where), layout.find_label_column(columns, where)
    corpus = Corpus(
        origin=where,
        texts=texts_of(records, text_columns, where),
        rows=list(range(len(records))),
        flags={name: _flags(records, named_column("ood_flags", name, columns, where), where) for name in flags},
        columns=text_columns,
    )
    if label_column is None:
        return corpus
    return labelled(corpus, [cell(record, label_column) for record in records], label_names)


def from_python(value: Any, layout: Layout, labels: Iterable[Any] | None = None) -> Corpus:
    """Texts or pairs in any iterable, a table (see `python_table`), the `Path` of a file, or a `Corpus`."""
    if isinstance(value, Corpus):
        corpus = value
    elif table := open_table(value, layout) if isinstance(value, Path) else python_table(value):
        names: Sequence[str] = ()
        if features := getattr(value, "features", None):
            names = getattr(features.get(layout.find_label_column(list(features), table.where)), "names", ())
        corpus = from_table(table, layout, names)
    else:
        texts = checked_texts(value.to_numpy(object, na_value=None) if hasattr(value, "iloc") else value)
        corpus = Corpus("the texts", list(map(tidied, texts)), list(range(len(texts))))
    if labels is None:
        return corpus
    if hasattr(labels, "iloc"):
        labels = labels.to_numpy(object, na_value=None)  # type: ignore[attr-defined]
    return labelled(corpus, labels.tolist() if hasattr(labels, "tolist") else list(labels))


def labelled(corpus: Corpus, values: Sequence[Any], names: Sequence[str] = ()) -> Corpus:
    """`corpus` with `values` as labels. Where they are ids, `names` gives their names."""
    if len(values) != len(corpus):
        raise LatentOODError(f"There are {len(corpus)} texts and {len(values)} labels.")
    if any(isinstance(value, list | dict) for value in values):
        raise LatentOODError(f"{corpus.origin} has several labels in a row. Choose label_column=none.")
    labels = [unicodedata.normalize("NFKC", str(as_text(value) or "")).strip() for value in values]
    if set(labels) <= {"", "-1"}:  # How hidden test labels are published.
        return corpus
    for row, text, label in zip(corpus.rows, corpus.texts, labels, strict=True):
        if not label and not is_blank(text):
            raise LatentOODError(
                f"Row {row} of {corpus.origin} has no label, and other rows do. Label it, or ignore all labels "
                "with label_column=none."
            )
    distinct = set(labels) - {""}
    if all(label.isdecimal() and label == str(int(label)) for label in distinct):
        ids = sorted(map(int, distinct))
        if ids[-1] < len(names):
            return replace(corpus, labels=[label and names[int(label)] for label in labels], label_order=tuple(names))
        return replace(corpus, labels=labels, label_order=tuple(map(str, ids)))
    commonest: dict[str, str] = {}
    spelling = {}
    for label, _ in Counter(labels).most_common():
        spelling[label] = commonest.setdefault(label.casefold().removesuffix("."), label)
        if spelling[label] != label:
            log.warning("In %s, the label %r is read as %r.", corpus.origin, label, spelling[label])
    return replace(corpus, labels=[spelling[label] for label in labels])


def _flags(records: list[dict[str, Any]], column: str, where: str) -> list[bool]:
    values = [str(as_text(cell(record, column)) or "").strip().lower() for record in records]
    for row, value in enumerate(values):
        if value not in _FLAG_VALUES:
            raise LatentOODError(f"Row {row} of {where} has {value[:40]!r} in {column!r}, which must be 0 or 1.")
    return [_FLAG_VALUES[value] for value in values]
