"""What a row is (a text, a pair of texts or a vector), and when two rows or two labels count as the same."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Real
from typing import Any, Literal

import numpy as np
import xxhash

from latent_ood.core.errors import LatentOODError


class Vector(bytes):
    """A text's embedding, in its place. As float32 bytes, it can be compared and hashed as a text can."""

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self, np.float32)


Text = str | tuple[str, str] | Vector
"""A text, a source and its translation, or a text's embedding."""
RowKind = Literal["texts", "pairs", "vectors"]

MAX_CHARACTERS = 50_000_000
WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(\.0*|,0)?", re.ASCII)


def kind_of(text: Text) -> RowKind:
    return "texts" if isinstance(text, str) else "vectors" if isinstance(text, Vector) else "pairs"


def is_vector(value: Any) -> bool:
    """Whether `value` is a flat array or list of numbers. A list that opens with NaN is a column with a blank."""
    if isinstance(value, list | tuple):
        first = value[0] if value else None
        if not isinstance(first, Real) or isinstance(first, bool) or first != first:
            return False
        return not any(isinstance(item, str) for item in value)
    if getattr(value, "ndim", None) != 1 or hasattr(value, "iloc") or not len(value):
        return False
    return value.dtype.kind in "fiu" if isinstance(value, np.ndarray) else hasattr(value, "detach")


def checked_vector(value: Any, where: str) -> Vector:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value.detach().float().cpu() if hasattr(value, "detach") else value, np.float32)
    except (TypeError, ValueError):
        raise LatentOODError(f"{where} holds a list that is not all numbers.") from None
    if not np.isfinite(array).all():
        raise LatentOODError(f"{where} holds a vector with values that are missing or not finite.")
    return Vector(array.tobytes())


def parts(text: Text) -> tuple[str, ...]:
    """The one or two strings of a row. A vector's is its digest, as one word."""
    if isinstance(text, Vector):
        return (xxhash.xxh3_128_hexdigest(text),)
    return (text,) if isinstance(text, str) else text


def is_blank(text: Text) -> bool:
    return any(not part or part.isspace() for part in parts(text))


def words(text: Text) -> list[str]:
    """The words of a text, with case and Unicode spelling folded."""
    return unicodedata.normalize("NFKC", " ".join(parts(text))).casefold().split()


def repeated_share(text: str) -> float:
    """The share of a text's words that it has used before."""
    own = re.findall(r"\w+", text.casefold())
    return 1 - len(set(own)) / len(own) if own else 0.0


def tidied(text: Text) -> Text:
    """Without what editors and exports change unseen: outer and no-break spaces, line ends, split accents."""
    if isinstance(text, Vector):
        return text
    if not isinstance(text, str):
        return str(tidied(text[0])), str(tidied(text[1]))
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\r\n", "\n")).strip()


def identity(text: Text) -> int:
    """A 63-bit number shared by texts that differ only in case, spacing or Unicode spelling."""
    return xxhash.xxh3_64_intdigest(" ".join(words(text)).encode()) >> 1


def label_key(label: str) -> str:
    """Shared by the spellings of one class: Cards, cards and cards., or 1, 01 and 1.0."""
    number = WHOLE_NUMBER.fullmatch(label)
    return str(int(number[1])) if number else label.casefold().removesuffix(".")


def checked_texts(values: Iterable[Any]) -> list[Text]:
    """Python values as texts. None and NaN, which is how tables hold an empty cell, are blank."""
    if isinstance(values, str | bytes):
        raise LatentOODError("Expected a list of texts, and got one string. Put it in a list.")
    return [checked_row(value, f"Row {row}") for row, value in enumerate(values)]


def checked_row(value: Any, where: str) -> Text:
    if isinstance(value, Vector):
        return value
    if is_vector(value):
        return checked_vector(value, where)
    if isinstance(value, tuple | list | np.ndarray) and len(value) == 2:
        return checked_text(value[0], where), checked_text(value[1], where)
    return checked_text(value, where)


def checked_text(value: Any, where: str) -> str:
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if not isinstance(value, str):
        raise LatentOODError(f"{where} holds a value of type {type(value).__name__}, not a text.")
    if len(value) > MAX_CHARACTERS:
        raise LatentOODError(f"{where} has {len(value):,} characters; the limit is {MAX_CHARACTERS:,}.")
    # Half an emoji, as left by a program that cut UTF-16, has no UTF-8 form and stops tokenizers.
    return value if value.isascii() else value.encode(errors="replace").decode()
