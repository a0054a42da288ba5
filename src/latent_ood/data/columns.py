"""Which columns of a table hold the text, its translation and its label. A doubtful guess becomes a question."""

import logging
import re
from collections.abc import Iterable, Sequence
from statistics import fmean

from latent_ood.core.errors import LatentOODError, listed, suggestion
from latent_ood.core.texts import Text, checked_text, checked_vector, is_vector, label_key, tidied
from latent_ood.data.layout import (
    HEADLINE_NAMES,
    LABEL_NAMES,
    NONE,
    TEXT_NAMES,
    TRANSLATION_NAMES,
    VECTOR_NAMES,
    Layout,
    folded,
)
from latent_ood.data.table import ABSENT, Record, Table, as_text, cell

log = logging.getLogger(__name__)

# Scripts that put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_WORD = re.compile(r"(?<!\S)[^\s\d]*[^\W\d_][^\s\d]*(?!\S)")
_WORDS_IN_A_SENTENCE = 3
# Fewer cells than this say little about how often a column repeats itself.
_ENOUGH_CELLS = 20
_MUCH_FULLER = 2
_TRUTH = re.compile(
    r"(true|correct|gold|human|manual|actual)[ _-]?(label|intent|class|category)|gold|annotation|ground[ _-]?truth"
)
_NO_HEADER = "If the first row is not a header, add header=false."


def text_columns(table: Table, layout: Layout) -> tuple[str, ...]:
    """The text's column, followed by the translation's if there is one."""
    if vectors := vector_column(table, layout):
        return (vectors,)
    if layout.text_column:
        text = named_column("text_column", layout.text_column, table)
    else:
        text = _guessed_text_column(table, layout)
    if layout.translation_column == NONE:
        return (text,)
    if layout.translation_column:
        return text, named_column("translation_column", layout.translation_column, table)
    others = [column for column in table.columns if column != text.split(".")[0]]
    names = TRANSLATION_NAMES if layout.translates else ()
    translation = _by_name("translation_column", table, others, [layout.usual_translation_column], names[:1], names)
    return (text,) if translation is None else (text, translation)


def vector_column(table: Table, layout: Layout) -> str | None:
    """The column of embeddings to read in place of texts: the one that is named, or the one of a table with no text."""
    if layout.vector_column:
        column = named_column("vector_column", layout.vector_column, table)
        if not any(is_vector(cell(record, column)) for record in table.records()):
            raise LatentOODError(f"vector_column {column!r} of {table.where} holds no lists of numbers. Use Parquet.")
        return column
    if not (candidates := table.vector_columns):
        return None
    if layout.text_column:
        return next(iter(_named(candidates, [layout.text_column])), None)
    if expected := _named(candidates, [layout.usual_text_column]):
        return expected[0]
    if not layout.wants_vectors and _named(
        table.columns, [layout.usual_text_column, *layout.text_names, *HEADLINE_NAMES]
    ):
        return None
    return _by_name("vector_column", table, candidates, VECTOR_NAMES, candidates)


def label_column(table: Table, layout: Layout, taken: Sequence[str]) -> str | None:
    if layout.label_column:
        return None if layout.label_column == NONE else named_column("label_column", layout.label_column, table)
    others = [column for column in table.columns if column not in taken]
    column = _by_name("label_column", table, others, [layout.usual_label_column], LABEL_NAMES[:1], LABEL_NAMES)
    if column is None and layout.partly_labelled:
        return _added_labels(table, layout, others)
    cells = table.sample(column) if column else []
    if column and not layout.partly_labelled and len(set(cells)) == len(cells) == table.rows >= _ENOUGH_CELLS:
        raise LatentOODError(
            f"In {table.where}, {column!r} is named like a label, but no two rows share a value. Confirm it with "
            f"label_column={column}, name another, or do without: label_column=none."
        )
    return column


def _added_labels(table: Table, layout: Layout, columns: Sequence[str]) -> str | None:
    """The column that someone added to live texts: the one that holds `ood_label`, or is named as the truth is."""
    found = [column for column in columns if _TRUTH.fullmatch(folded(column))]
    if not found and layout.ood_label is not None and any(map(str.isalpha, mark := label_key(str(layout.ood_label)))):
        others = (
            column for column in columns if "predict" not in folded(column) and mark not in (NONE, "true", "false")
        )
        found = [
            name for name in others if any(label_key(str(row.get(name)).strip()) == mark for row in table.records())
        ]
    if len(found) > 1:
        raise LatentOODError(f"In {table.where}, any of {listed(found)} could hold the labels. Rename one to label.")
    if not found and columns:
        log.info("No column of %s is taken for labels. If one holds them, rename it to label.", table.where)
    return next(iter(found), None)


def named_column(setting: str, name: object, table: Table) -> str:
    """The column that the user named, in any case, or a path into a nested one that some row has."""
    name, columns = str(name), table.columns
    if matches := [column for column in columns if column == name] or _named(columns, [name]):
        return matches[0]
    if (outer := name.split(".")[0]) not in columns:
        raise LatentOODError(
            f"{setting} {name!r} is not in {table.where}, whose columns are {listed(columns)}."
            f"{suggestion(name, columns)}"
        )
    if not _has_path(table, name):
        value = next((record[outer] for record in table.records() if record.get(outer) is not None), None)
        held = f"the fields {listed(list(value))}" if isinstance(value, dict) else f"{type(value).__name__} values"
        raise LatentOODError(f"{setting} {name!r} is in no row of {table.where}: {outer!r} holds {held}.")
    return name


def texts_of(records: Iterable[Record], columns: Sequence[str], where: str, first_row: int = 0) -> list[Text]:
    def text(record: Record, row: int) -> Text:
        cells = [(cell(record, column), f"Row {row} of {where}, in {column!r},") for column in columns]
        if is_vector(cells[0][0]):
            return checked_vector(*cells[0])
        first, *second = (checked_text(as_text(value), place) for value, place in cells)
        return tidied((first, second[0]) if second else first)

    return [text(record, row) for row, record in enumerate(records, first_row)]


def _guessed_text_column(table: Table, layout: Layout) -> str:
    columns, usual = table.columns, layout.usual_text_column
    if usual and "." in usual and _has_path(table, usual):
        return usual
    certain = _by_name("text_column", table, columns, [usual], layout.text_names[:1])
    if certain and (len(columns) == 1 or layout.header or folded(certain) not in map(folded, table.sample(certain))):
        return certain
    words = {column: _mean_words(table.sample(column)) for column in columns}
    prose = [column for column in columns if words[column] >= _WORDS_IN_A_SENTENCE]
    if layout.header is False and len(prose or columns) == 1:
        return (prose or columns)[0]
    named = _named(columns, [certain] if certain else layout.text_names)
    if not usual:  # Where the expected column is missing, only a name that leaves no doubt stands in for it.
        named = [column for column in named if column in prose] or named
        if len(prose) == 1 and _named(prose, HEADLINE_NAMES) and max(map(words.__getitem__, named), default=0) < 1:
            return prose[0]
    if not named and layout.partly_labelled and len(prose) == 1 and _named(re.split(r"[\W_]", prose[0]), TEXT_NAMES):
        return prose[0]  # Such as user_message. `text_column` is the examples', so it cannot name this one.
    problem = f"{table.where} has no column {usual!r}, which was expected, and" if usual else f"In {table.where},"
    if not named:
        raise LatentOODError(
            f"{table.where} has no column named {repr(usual) if usual else 'like a text'}: its columns are "
            f"{listed(columns)}. Name one with text_column=. {_NO_HEADER}"
        )
    guess, *rivals = named
    rivals += [column for column in prose if column not in named and usual and not layout.translates]
    if (rivals and guess in prose) or len(named) > 1:
        raise LatentOODError(f"{problem} any of {listed([guess, *rivals])} could be meant. Choose with text_column=.")
    rivals = [column for column in prose if column != guess]
    fuller = [column for column in rivals if _variety(table, column) > _MUCH_FULLER * _variety(table, guess)]
    if fuller and guess in prose:
        raise LatentOODError(
            f"{problem} {guess!r} is named like a text, but is mostly blank or the same words, unlike "
            f"{listed(fuller)}. Choose with text_column=."
        )
    no_words = words[guess] < 0.5 and len(columns) > 1 and len(set(table.sample(guess))) > 1
    if guess not in prose and (prose or no_words):
        sentences = f", while {listed(prose)} holds sentences" if prose else ""
        raise LatentOODError(
            f"{problem} {guess!r} is named like a text, but holds values such as "
            f"{listed(list(dict.fromkeys(table.sample(guess)))[:2] or [''])}{sentences}. Choose with text_column=. "
            f"{_NO_HEADER}"
        )
    return guess


def _mean_words(cells: Sequence[str]) -> float:
    """The words in a cell. A code such as T-48200 has none, nor has a column of a few categories."""
    if not cells or (len(cells) >= _ENOUGH_CELLS and len(set(cells)) <= min(len(cells) // 10, 20)):
        return 0
    return fmean(len(_WORD.findall(text)) + len(_UNSPACED.findall(text)) / 2 for text in cells)


def _variety(table: Table, column: str) -> int:
    """How many different texts a column's first cells hold, apart from their numbers."""
    return len({re.sub(r"\d+", "", text) for text in table.sample(column)})


def _has_path(table: Table, path: str) -> bool:
    return any(cell(record, path, ABSENT) is not ABSENT for record in table.records())


def _named(columns: Sequence[str], names: Iterable[str | None]) -> list[str]:
    wanted = {folded(name) for name in names if name}
    return [column for column in columns if folded(column) in wanted]


def _by_name(setting: str, table: Table, columns: Sequence[str], *preferences: Iterable[str | None]) -> str | None:
    """The one column with a name from the first of `preferences` that any has."""
    matches = next(filter(None, (_named(columns, names) for names in preferences)), [])
    if len(matches) > 1:
        raise LatentOODError(f"In {table.where}, any of {listed(matches)} could be meant. Choose with {setting}=.")
    return matches[0] if matches else None
