"""What a text is, and when two of them count as the same."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import xxhash

from latent_ood.errors import LatentOODError

Text = str | tuple[str, str]
"""A text, or a source and its translation."""

MAX_CHARACTERS = 50_000_000


def parts(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def is_blank(text: Text) -> bool:
    return any(not part or part.isspace() for part in parts(text))


def words(text: Text) -> list[str]:
    """The words of a text, with case and Unicode spelling folded."""
    return unicodedata.normalize("NFKC", " ".join(parts(text))).casefold().split()


def tidied(text: Text) -> Text:
    """Without what editors and exports change unseen: outer and no-break spaces, line ends, split accents."""
    if not isinstance(text, str):
        return str(tidied(text[0])), str(tidied(text[1]))
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\r\n", "\n")).strip()


def identity(text: Text) -> int:
    """A 63-bit number shared by texts that differ only in case, spacing or Unicode spelling."""
    return xxhash.xxh3_64_intdigest(" ".join(words(text)).encode()) >> 1


def checked_texts(values: Iterable[Any]) -> list[Text]:
    """Python values as texts. None and NaN, which is how tables hold an empty cell, are blank."""
    if isinstance(values, str | bytes):
        raise LatentOODError("Expected a list of texts, and got one string. Put it in a list.")
    return [
        (checked_text(value[0], f"Row {row}"), checked_text(value[1], f"Row {row}"))
        if isinstance(value, tuple | list) and len(value) == 2
        else checked_text(value, f"Row {row}")
        for row, value in enumerate(values)
    ]


def checked_text(value: Any, where: str) -> str:
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if not isinstance(value, str):
        raise LatentOODError(f"{where} holds a value of type {type(value).__name__}, not a text.")
    if len(value) > MAX_CHARACTERS:
        raise LatentOODError(f"{where} has {len(value):,} characters; the limit is {MAX_CHARACTERS:,}.")
    # Half an emoji, as left by a program that cut UTF-16, has no UTF-8 form and stops tokenizers.
    return value if value.isascii() else value.encode(errors="replace").decode()
