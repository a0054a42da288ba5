"""The command line: the only part that knows Hydra. Nothing heavy is imported before a config is composed."""

import logging
import os
import sys
from collections.abc import Sequence

from latent_ood.errors import LatentOODError, suggestion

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
    try:
        if command not in COMMANDS:
            raise LatentOODError(f"{command!r} is not a command.{suggestion(command, COMMANDS)}\n{USAGE}")
        from latent_ood.cli.launch import launch

        launch(command, rest)
    except LatentOODError as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def show_log() -> None:
    """Send the package's messages to the terminal. Each job does this, as it may run in another process."""
    logger = logging.getLogger("latent_ood")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
