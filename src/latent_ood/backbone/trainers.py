"""Lightning trainers that print no adverts, leave no folders, and keep to `backbone.precision`."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from latent_ood.errors import LatentOODError, first_line

_DEFAULTS: dict[str, Any] = {
    "accelerator": "auto",
    "devices": 1,
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    # Batches are shared out among the ranks by the modules, which know their lengths.
    "use_distributed_sampler": False,
}


@contextmanager
def quiet_trainer(options: Mapping[str, Any] | None, **fixed: Any) -> Iterator[Trainer]:
    options = dict(options or {})
    if "precision" in options:
        raise LatentOODError("Set backbone.precision, not trainer.precision: cached latents are keyed by it.")
    with quiet_lightning():
        try:
            trainer = Trainer(**_DEFAULTS | fixed | options)
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise LatentOODError(f"The trainer's settings cannot be used: {first_line(error)}.") from error
        try:
            yield trainer
        except SystemExit:
            if trainer.interrupted:  # Lightning turns Ctrl-C into an exit; callers expect the interrupt.
                raise KeyboardInterrupt from None
            raise


@contextmanager
def quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
