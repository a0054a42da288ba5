"""The folders that Hydra makes for a run or a sweep, and the check that comes before it writes in them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from latent_ood.core.errors import LatentOODError
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output


class Refusal(BaseException):
    """Carries a `LatentOODError` out of a callback, where Hydra would turn any `Exception` into a warning."""


class FolderCheck(Callback):
    on_sweep: ClassVar[Callable[[DictConfig], None]] = staticmethod(lambda _: None)
    """Learns of a sweep's config, before its sweeper is built."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        if config.hydra.output_subdir is not None:
            _check("hydra.run.dir", config.hydra.run.dir, kinds.HYDRA_RUN)

    def on_multirun_start(self, config: DictConfig, config_name: str, **_: Any) -> None:  # type: ignore[override]
        merged = (kinds.RESULTS, kinds.REPORT) if config_name != "fit" and measures(config) else ()
        _check("hydra.sweep.dir", config.hydra.sweep.dir, kinds.HYDRA_SWEEP, *merged)
        try:
            FolderCheck.on_sweep(config)
        except LatentOODError as error:
            raise Refusal(error) from error


def measures(sweep: DictConfig) -> bool:
    """Whether a sweep's jobs have a detector. A group that is swept is not yet in its config."""
    return "detector" in sweep or any(override.startswith("detector=") for override in sweep.hydra.overrides.task)


def _check(setting: str, folder: object, hydras: kinds.Kind, *merged: kinds.Kind) -> None:
    try:
        Output(required_path(setting, folder), hydras).check()
        for kind in merged:
            Output(required_path(setting, folder), kind).adopt()
    except LatentOODError as error:
        raise Refusal(error) from error


def required_path(setting: str, value: object) -> Path:
    if value is None or value == "" or not isinstance(value, str | int | float):
        raise LatentOODError(f"{setting} must be a path, not {'null' if value is None else repr(value)}.")
    return Path(str(value)).expanduser()


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def job_folder() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)


def sweep_folder() -> Path:
    return Path(HydraConfig.get().sweep.dir).resolve()
