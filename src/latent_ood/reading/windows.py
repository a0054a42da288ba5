"""Cutting a long text into windows."""

import itertools

from latent_ood.reading.tokens import Tokens

WINDOW_TOKENS = 64
MOST_WINDOWS = 512
# No real text has more characters than this for each token that is read of it, even with its markup.
_CHARACTERS_PER_TOKEN = 16
_PIECES, _RUN = 256, 4


def windows_of(tokens: Tokens, first: int, end: int, size: int) -> list[str]:
    """The tokens from `first` to before `end`, in even parts of about `size`, and under 1.5 times that.

    A cut moves back to the start of a word, if one is near.
    """
    count = max(round((end - first) / size), 1)
    cuts = [first + (end - first) * at // count for at in range(1, count)]
    cuts = [next((cut - back for back in range(size // 8) if tokens.starts_word(cut - back)), cut) for cut in cuts]
    parts = [tokens.part(*span) for span in itertools.pairwise([first, *cuts, end])]
    return [part for part in parts if part] or [tokens.text]


def spread(windows: list[str], most: int) -> list[str]:
    """At most `most` of them, in runs of a few adjacent ones from the start to the end."""
    if len(windows) <= most:
        return windows
    runs, size = max(most // _RUN, 1), min(most, _RUN)
    starts = ((len(windows) - size) * run // max(runs - 1, 1) for run in range(runs))
    return [window for start in starts for window in windows[start : start + size]]


def within_reach(text: str, most_windows: int) -> str:
    """`text`, or evenly spread pieces of it if it is far too long to read, so that time does not grow with it."""
    size = _CHARACTERS_PER_TOKEN * WINDOW_TOKENS * max(most_windows, MOST_WINDOWS) // _PIECES
    if len(text) <= (size + 1) * _PIECES:
        return text
    starts = ((len(text) - size) * piece // (_PIECES - 1) for piece in range(_PIECES))
    return "\n".join(text[start : start + size] for start in starts)
