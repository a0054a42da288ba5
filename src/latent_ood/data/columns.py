"""Which columns of a table hold the text, its translation and its label."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from latent_ood.errors import LatentOODError, suggestion
from latent_ood.texts import Text, checked_text, tidied

Record = dict[str, Any]

# The first name of each list wins outright. Two of the others in one table are ambiguous.
TEXT_NAMES = (
    *("text", "texts", "sentence", "content", "body", "message", "query", "question", "utterance", "review"),
    *("comment", "description", "document", "ticket", "src"),
)
LABEL_NAMES = ("label", "labels", "intent", "category", "class", "topic", "sentiment")
TRANSLATION_NAMES = ("mt", "translation", "hypothesis", "target")
NO_COLUMN = "none"


def folded(name: object) -> str:
    return str(name).strip().casefold()


@dataclass(frozen=True)
class Layout:
    """How to read a user's table. A column that is unset is found by its name."""

    text_column: str | None = None
    label_column: str | None = None
    translation_column: str | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    translates: bool = False
    """Whether the backbone can use a translation column, so that one is looked for."""
    usual_text_column: str | None = None
    """The text column if the table has it, and `text_column` is unset."""
    usual_translation_column: str | None = None

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise LatentOODError(f"encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None
        if self.separator is not None and len(str(self.separator)) != 1:
            raise LatentOODError(f"separator must be one character, not {self.separator!r}.")

    def for_texts(self, usual: Sequence[str]) -> "Layout":
        """For a table whose labels do not matter, and whose texts are probably in the columns `usual`."""
        text, translation = (*usual, None, None)[:2]
        return replace(self, label_column=NO_COLUMN, usual_text_column=text, usual_translation_column=translation)

    def is_header(self, cells: Sequence[object]) -> bool:
        names = [self.text_column] if self.text_column else [self.usual_text_column or "text", *self._text_names]
        return not set(map(folded, names)).isdisjoint(map(folded, cells))

    def text_columns(self, columns: Sequence[str], where: str) -> tuple[str, ...]:
        """The text's column, followed by the translation's if there is one."""
        text = _find("text_column", self.text_column, self.usual_text_column, self._text_names, columns, where)
        if text is None:
            raise LatentOODError(
                f"{where} has no column named like a text: its columns are {_listed(columns)}. "
                "Name one with text_column=, or put a header in the first row."
            )
        names = TRANSLATION_NAMES if self.translates else ()
        others = [column for column in columns if column != text.split(".")[0]]
        usual = self.usual_translation_column
        translation = _find("translation_column", self.translation_column, usual, names, others, where)
        return (text,) if translation is None else (text, translation)

    def find_label_column(self, columns: Sequence[str], where: str) -> str | None:
        others = [column for column in columns if column not in self.text_columns(columns, where)]
        return _find("label_column", self.label_column, None, LABEL_NAMES, others, where)

    @property
    def _text_names(self) -> tuple[str, ...]:
        return (*TEXT_NAMES, "source") if self.translates else TEXT_NAMES


def named_column(setting: str, name: object, columns: Sequence[str], where: str) -> str:
    """The column that the user named, in any case. `outer.inner` reaches into a nested one."""
    name = str(name)
    matches = [column for column in columns if column == name] or [c for c in columns if folded(c) == folded(name)]
    if matches:
        return matches[0]
    if name.split(".")[0] in columns:
        return name
    raise LatentOODError(
        f"{setting} {name!r} is not in {where}, whose columns are {_listed(columns)}.{suggestion(name, columns)}"
    )


def cell(record: Mapping[str, Any], column: str) -> Any:
    if column in record:
        return record[column]
    outer, _, inner = column.partition(".")
    return cell(record[outer], inner) if isinstance(record.get(outer), Mapping) else None


def as_text(value: Any) -> Any:
    """A number or a date as a spreadsheet shows it; None for an empty cell; anything else unchanged."""
    if value is None or isinstance(value, str | bytes | list | tuple | dict):
        return value
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    return str(value)


def texts_of(
    records: Iterable[Mapping[str, Any]], columns: Sequence[str], where: str, first_row: int = 0
) -> list[Text]:
    rows = (
        [checked_text(as_text(cell(record, column)), f"Row {row} of {where}, in {column!r},") for column in columns]
        for row, record in enumerate(records, first_row)
    )
    return [tidied(row[0] if len(row) == 1 else (row[0], row[1])) for row in rows]


def _find(
    setting: str, chosen: object, usual: str | None, names: Sequence[str], columns: Sequence[str], where: str
) -> str | None:
    if chosen is not None:
        return None if chosen == NO_COLUMN else named_column(setting, chosen, columns, where)
    for candidates in ([folded(usual)] if usual else [], names[:1], names):
        matches = [column for column in columns if folded(column) in candidates]
        if len(matches) > 1:
            raise LatentOODError(f"In {where}, any of {_listed(matches)} could be meant. Choose with {setting}=.")
        if matches:
            return matches[0]
    return None


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:40]) for column in columns[:20]) + ", ..." * (len(columns) > 20)
