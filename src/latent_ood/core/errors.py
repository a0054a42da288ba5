"""The error that users see, and pieces of its messages."""

import difflib
from collections.abc import Iterable, Sequence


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
