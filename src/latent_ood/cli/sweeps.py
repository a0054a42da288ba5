"""What a sweep does around its jobs: noting those that fail, and merging the results of the others."""

import json
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from latent_ood.errors import LatentOODError

_FAILURE = "failure.json"


class Watcher(Callback):
    """Tells `finish` where the sweep's folder is."""

    started: DictConfig | None = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        Watcher.started = config


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def job_folder() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)


def sweep_folder() -> Path:
    return Path(HydraConfig.get().sweep.dir).resolve()


def job_overrides() -> dict[str, str]:
    parsed = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    # range() in a sweep makes floats such as 0.020999999999999998.
    return {
        item.key_or_group: f"{value:.12g}" if isinstance(value := item.value(), float) else str(value)
        for item in parsed
    }


def note_failure(sweep: str, error: Exception) -> None:
    """Leave the cause in the job's folder, since the job may be running in another process or machine."""
    message = str(error) if isinstance(error, LatentOODError) else "".join(traceback.format_exception(error))
    print(f"Job {HydraConfig.get().job.num} failed: {message}", file=sys.stderr)
    with suppress(OSError):
        failure = {"sweep": sweep, "overrides": job_overrides(), "message": message.strip().splitlines()[-1]}
        (job_folder() / _FAILURE).write_text(json.dumps(failure), encoding="utf-8")


def finish(sweep: str) -> None:
    config = Watcher.started
    if config is None:
        return
    folder = Path(config.hydra.sweep.dir)
    failures = [json.loads(file.read_bytes()) for file in sorted(folder.rglob(_FAILURE))]
    failures = [failure for failure in failures if failure["sweep"] == sweep]
    from latent_ood.cli import jobs

    finished = jobs.merge_sweep(config, folder, sweep, [failure["overrides"] for failure in failures])
    if failures:
        lines = (f"  {' '.join(map('='.join, job['overrides'].items()))}\n    {job['message']}" for job in failures)
        raise LatentOODError("\n".join([f"{len(failures)} of {len(failures) + finished} jobs failed:", *lines]))
