"""What a sweep does around its jobs: counting them, steering a sweeper, noting failures, and merging results."""

import inspect
import math
import shlex
import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from latent_ood.cli.arguments import as_typed
from latent_ood.cli.folders import in_sweep, job_folder, measures
from latent_ood.core.conf import presets_of, read_yaml
from latent_ood.core.errors import LatentOODError
from latent_ood.core.objectives import LOWER_IS_BETTER


def job_overrides() -> dict[str, str]:
    return dict(map(as_typed, HydraConfig.get().overrides.task))


def config_folders() -> list[Path]:
    return [Path(entry.path) for entry in HydraConfig.get().runtime.config_sources if entry.schema == "file"]


def searches() -> bool:
    """Whether a sweeper, such as Optuna's, chooses settings by what the jobs return."""
    return in_sweep() and not HydraConfig.get().sweeper._target_.endswith("BasicSweeper")


class Sweep:
    """One launch of a command. A single run never starts it. Jobs in other processes get a copy."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex[:12]
        self.folder: Path | None = None
        self.jobs = 1
        self.options: dict[str, list[str]] = {}
        """The values of each swept key."""
        self.logger: dict[str, Any] = {}
        self.baseline: str | None = None
        self.searches = False

    def start(self, config: DictConfig) -> None:
        sweeper = config.hydra.sweeper
        typed = [
            *(f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()),
            *config.hydra.overrides.task,
        ]
        for override in OverridesParser.create().parse_overrides(typed):
            values = (
                override.sweep_string_iterator() if override.is_choice_sweep() or override.is_range_sweep() else [""]
            )
            self.options[override.key_or_group] = list(values)
        self.jobs = sweeper.get("n_trials") or math.prod(map(len, self.options.values()))
        self.folder, self.baseline = Path(config.hydra.sweep.dir), config.get("baseline")
        self.logger, self.searches = dict(config.get("logger") or {}), "direction" in sweeper
        if self.searches and "objective" in config:
            direction = "minimize" if config.objective in LOWER_IS_BETTER and measures(config) else "maximize"
            asked = [item.partition("=")[2] for item in config.hydra.overrides.hydra if "sweeper.direction=" in item]
            if asked and asked[-1].lower() != direction:
                raise LatentOODError(f"A sweeper must {direction} objective={config.objective}. Drop its direction=.")
            with read_write(sweeper):
                sweeper.direction = direction

    @contextmanager
    def job(self, config: DictConfig) -> Iterator[None]:
        """Run a job, under its number."""
        if not in_sweep():
            yield
            return
        from latent_ood.core.progress import JOB

        self._drop_settings_of_other_options(config)
        named = JOB.set(self._job_tag())
        try:
            swept = (f"{key}={value}" for key, value in job_overrides().items() if self.options.get(key) != [""])
            print(JOB.get() + " ".join(swept), file=sys.stderr)
            yield
        finally:
            JOB.reset(named)

    def note_failure(self, error: Exception) -> None:
        """Leave the cause in the job's folder, since the job may be running in another process or machine."""
        from latent_ood.reporting.runs import Failure

        message = str(error) if isinstance(error, LatentOODError) else "".join(traceback.format_exception(error))
        print(f"{self._job_tag()}Failed: {message}", file=sys.stderr)
        with suppress(LatentOODError):
            Failure(self.name, job_overrides(), message.strip().splitlines()[-1]).write(job_folder())

    def finish(self, interrupted: bool = False) -> None:
        """Write what the finished jobs share, and name the failed ones."""
        if self.folder is None:
            return
        from latent_ood.reporting import dashboard, report, tables
        from latent_ood.reporting.runs import read_failures, read_runs
        from latent_ood.reporting.study import Study

        runs = [run for run in read_runs(self.folder) if run.about["sweep"] == self.name]
        failed = [failure for failure in read_failures(self.folder) if failure.sweep == self.name]
        study = Study(runs, failed, baseline=self.baseline)
        if runs:
            study.write_results(self.folder)
            report.write(study, self.folder)
            dashboard.Dashboard(**self.logger).log_summary(study, self.folder, group=f"sweep-{self.name}")
            for table in tables.leading(study):
                table.show()
            print(f"The merged results.csv and report.html are in {self.folder}")
        if (
            self.searches
            and (best := self.folder / "optimization_results.yaml").exists()
            and not (failed or interrupted)
        ):
            print("The best trial:", *(f"{key}={value}" for key, value in read_yaml(best)["best_params"].items()))
        if interrupted:
            print(f"To resume, add hydra.sweep.dir={shlex.quote(str(self.folder))} to the command.", file=sys.stderr)
        elif failed:
            lines = (f"  {failure.job}\n    {failure.message}" for failure in failed)
            raise LatentOODError("\n".join([f"{len(failed)} of {self.jobs} jobs failed:", *lines]))
        elif runs:
            study.require_baseline()

    def _job_tag(self) -> str:
        return f"[job {HydraConfig.get().job.num + 1} of {self.jobs}] "

    def _drop_settings_of_other_options(self, config: DictConfig) -> None:
        """In `detector=mine,mahalanobis detector.gamma=1,2`, the setting is meant for the options that have it."""
        for group, _, key in (override.partition(".") for override in job_overrides()):
            if key and OmegaConf.is_dict(config.get(group)) and "_target_" in config[group]:
                targets = [own.get(group, own).get("_target_") for own in self._swept_configs(group)]
                if not _takes(config[group]._target_, key) and any(_takes(target, key) for target in targets):
                    with open_dict(config):
                        del config[group][key.partition(".")[0]]

    def _swept_configs(self, group: str) -> list[dict[str, Any]]:
        """The options of `group` that the sweep names, or that its detectors bring."""
        names = list(self.options.get(group, ()))
        if group == "aggregation":
            choices = (item for own in self._swept_configs("detector") for item in own.get("defaults", ()))
            names += [item.get("override /aggregation", "") for item in choices if isinstance(item, dict)]
        files = {name: file for folder in config_folders() for name, file in presets_of(group, folder).items()}
        return [read_yaml(files[name]) for name in names if name in files]


def _takes(target: str | None, key: str) -> bool:
    with suppress(Exception):  # The job whose class cannot be imported says why.
        return key.partition(".")[0] in inspect.signature(get_object(str(target))).parameters
    return False
