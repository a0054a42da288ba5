"""The progress bar that every long step shows."""

import sys
from contextvars import ContextVar

from tqdm import tqdm

JOB: ContextVar[str] = ContextVar("job", default="")
"""What opens each line of progress in a sweep, such as "[job 3 of 40] "."""


def progress_bar(description: str, total: float | None, unit: str, *, shown: bool = True) -> tqdm:
    """A bar with time left. Short steps show none, and a log file gets a line twice a minute."""
    live = sys.stderr.isatty()
    return tqdm(
        desc=JOB.get() + description,
        total=total,
        unit=unit,
        unit_scale=True,
        disable=not shown,
        leave=False,
        delay=0.5 if live else 10,
        mininterval=0.2 if live else 30,
        maxinterval=60,
        smoothing=0.05,
    )
