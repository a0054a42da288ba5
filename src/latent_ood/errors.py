"""The error that users see, and the checks of parameters that raise it."""

import difflib
import math
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any


class LatentOODError(ValueError):
    """Bad input. The message names the thing, the cause and the mend; commands print it with no traceback."""


def suggestion(word: str, options: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(options), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(repr(name[:40]) for name in names[:most]) + ", ..." * (len(names) > most)


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, short enough to quote."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise LatentOODError(f"{name} must be one of {', '.join(options)}, not {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise LatentOODError(f"{name} must be true or false, not {value!r}.")
    return value


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise LatentOODError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def optional_whole(name: str, value: Any) -> int | None:
    return None if value is None else whole(name, value)


def number(name: str, value: Any, low: float = 0, high: float = math.inf, *, closed: bool = False) -> float:
    """`value` as a float between `low` and `high`, which themselves pass only if `closed`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and (low <= result <= high if closed else low < result < high):
            return result
    bounds = f"from {low:g}" if closed else f"above {low:g}"
    if high < math.inf:
        bounds += f" to {high:g}" if closed else f" and below {high:g}"
    raise LatentOODError(f"{name} must be a number {bounds}, not {value!r}.")
