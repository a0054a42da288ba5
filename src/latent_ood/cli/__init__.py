"""The command line: the only part that knows Hydra. Nothing heavy is imported before a config is composed."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from latent_ood.core.errors import LatentOODError, suggestion

COMMANDS = {
    "evaluate": "fit one detector and measure it; -m sweeps",
    "train": "fine-tune a backbone into a Hugging Face model folder",
    "fit": "fit, calibrate and save a guard",
    "score": "give a verdict for every row of a file",
    "calibrate": "set a guard's threshold from new rows",
    "report": "build tables and figures from finished runs",
    "cache": "show the cache's size, or clear it",
}
USAGE = "\n".join(
    [
        "usage: latent-ood COMMAND [key=value ...]\n",
        *(f"  {name:<11}{job}" for name, job in COMMANDS.items()),
        "\nlatent-ood COMMAND --help lists a command's settings.",
    ]
)


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end a finished job.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if command not in COMMANDS:
            raise LatentOODError(f"{command!r} is not a command.{suggestion(command, COMMANDS)}\n{USAGE}")
        from latent_ood.cli.launch import launch

        with _terminable():
            launch(command, rest)
    except LatentOODError as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        sys.exit(f"Error: {error}")
    except _Terminated:
        print("Terminated.", file=sys.stderr)
        sys.exit(128 + signal.SIGTERM)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


class _Terminated(KeyboardInterrupt):
    """SIGTERM. As an interrupt, it gets the clean-up that Ctrl-C gets."""


@contextmanager
def _terminable() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from latent_ood.core.progress import JOB

        print(JOB.get() + self.format(record), file=sys.stderr)


def show_log() -> None:
    """Send the package's messages to the terminal. Each job does this, as it may run in another process."""
    logger = logging.getLogger("latent_ood")
    if not logger.handlers:
        logger.addHandler(_ToStandardError())
        logger.setLevel(logging.INFO)
        logger.propagate = False
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
