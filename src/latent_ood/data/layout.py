"""The settings that say how a user's table is read, and the names by which its columns are found."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from latent_ood.core.checks import check_fields
from latent_ood.core.errors import LatentOODError

# The first name of each list wins outright.
TEXT_NAMES = (
    *("text", "texts", "sentence", "content", "body", "message", "query", "question", "utterance", "review"),
    *("comment", "description", "document", "ticket", "src", "prompt"),
)
LABEL_NAMES = ("label", "labels", "intent", "category", "class", "topic", "sentiment")
TRANSLATION_NAMES = ("mt", "translation", "hypothesis", "target")
# These often stand beside a fuller text, so they count only where no other column holds sentences.
HEADLINE_NAMES = ("subject", "title", "summary", "input", "instruction", "passage", "chunk", "page_content")
VECTOR_NAMES = ("embedding", "embeddings", "vector", "vectors")
NONE = "none"
SETTINGS = (
    *("text_column", "label_column", "translation_column", "vector_column"),
    *("encoding", "separator", "header", "text_per", "no_label", "ood_label"),
)


def folded(name: object) -> str:
    return str(name).strip().casefold()


@dataclass(frozen=True)
class Layout:
    """A setting that is None is decided from the table where that is safe, and asked for where it is not."""

    text_column: str | None = None
    label_column: str | None = None
    translation_column: str | None = None
    vector_column: str | None = None
    """A column of embeddings, to be read in place of texts."""
    encoding: str = "utf-8-sig"
    separator: Annotated[str, Field(min_length=1, max_length=1, description="one character")] | None = None
    header: bool | None = None
    """Whether the first row names the columns. If not, they are column_1, column_2 and so on."""
    text_per: Literal["line", "file"] | None = None
    """What one text of a .txt file is: a "line" or the whole "file"."""
    no_label: str | int | None = None
    """The label that marks a row as unlabelled: a value, "blank" or "none"."""
    ood_label: str | int | None = None
    """The label that marks a row as out of scope, or "none" to say that no other label does."""
    partly_labelled: bool = False
    """Whether an empty label is expected, and marks a row as unlabelled."""
    translates: bool = False
    """Whether the backbone can use a translation column, so that one is looked for."""
    wants_vectors: bool = False
    """Whether texts are of no use, so that a column of vectors wins over one of texts."""
    usual_text_column: str | None = None
    """The text column if the table has it, and `text_column` is unset."""
    usual_translation_column: str | None = None
    usual_label_column: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise LatentOODError(f"encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None

    def for_texts(self, usual: Sequence[str]) -> "Layout":
        """For a table whose labels do not matter, and whose texts are probably in the columns `usual`."""
        text, translation = (*usual, None, None)[:2]
        return replace(self, label_column=NONE, usual_text_column=text, usual_translation_column=translation)

    def with_any_labels(self, named: str | None, usual: str | None) -> "Layout":
        """For a table that may have labels: in the column that the user `named`, or probably in `usual`."""
        return replace(self, label_column=named, usual_label_column=usual, partly_labelled=True)

    def is_header(self, cells: Sequence[object]) -> bool:
        """Whether a row names a text column."""
        guessed = [self.usual_text_column or "text", *self.text_names, *HEADLINE_NAMES, *VECTOR_NAMES]
        named = self.vector_column or self.text_column
        return not set(map(folded, [named] if named else guessed)).isdisjoint(map(folded, cells))

    @property
    def text_names(self) -> tuple[str, ...]:
        return (*TEXT_NAMES, "source") if self.translates else TEXT_NAMES
