"""Lightning trainers that print no adverts, leave no folders, and take no signal or cluster unasked."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException, active_children

from latent_ood.backbone.ranks import is_started_by_a_cluster
from latent_ood.core.errors import LatentOODError, first_line

_DEFAULTS: dict[str, Any] = {
    "accelerator": "auto",
    "devices": 1,
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    # Batches are shared out among the ranks by the modules, which know their lengths.
    "use_distributed_sampler": False,
}


def _handlers() -> dict[int, Any]:
    return {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}


def _restore(handlers: Mapping[int, Any]) -> None:
    for number, handler in handlers.items():
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)


class _KeepSignals(Callback):
    """Lightning takes SIGTERM when it starts, and then predicts to the end regardless. This hands it back."""

    def setup(self, *_: Any, **__: Any) -> None:
        self.handlers = _handlers()

    def on_train_start(self, *_: Any) -> None:
        _restore(self.handlers)

    def on_predict_start(self, *_: Any) -> None:
        _restore(self.handlers)


@contextmanager
def quiet_trainer(options: Mapping[str, Any] | None, callbacks: list[Callback], **fixed: Any) -> Iterator[Trainer]:
    options = dict(options or {})
    if "precision" in options:
        raise LatentOODError("Set backbone.precision, not trainer.precision: cached latents are keyed by it.")
    if not is_started_by_a_cluster(options):  # Lightning would infer one from Slurm's or MPI's variables.
        fixed["plugins"] = [LightningEnvironment()]
    handlers, others = _handlers(), set(active_children())
    callbacks = [_KeepSignals(), *callbacks, *options.pop("callbacks", ())]
    with quiet_lightning():
        try:
            trainer = Trainer(callbacks=callbacks, **_DEFAULTS | fixed | options)
        except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
            raise LatentOODError(f"The trainer's settings cannot be used: {first_line(error)}.") from error
        try:
            yield trainer
        except SystemExit as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # Lightning turns an interrupt into an exit.
                raise error.__context__ from None
            raise
        except (ProcessRaisedException, ProcessExitedException) as error:
            cause = str(error).strip().splitlines()[-1].removeprefix(f"{LatentOODError.__module__}.LatentOODError: ")
            raise LatentOODError(f"A worker failed: {cause}") from error
        finally:
            _restore(handlers)  # After an interrupt, Lightning leaves Ctrl-C ignored.
            for worker in set(active_children()) - others if trainer.world_size > 1 else ():
                worker.terminate()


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
