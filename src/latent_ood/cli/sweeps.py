"""What a sweep does around its jobs: noting those that fail, and merging the results of the others."""

import json
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from latent_ood.cli.arguments import as_typed
from latent_ood.cli.folders import FolderCheck, job_folder
from latent_ood.core.errors import LatentOODError
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output

(_FAILURE,) = kinds.FAILURE.files


def job_overrides() -> dict[str, str]:
    return dict(map(as_typed, HydraConfig.get().overrides.task))


def note_failure(sweep: str, error: Exception) -> None:
    """Leave the cause in the job's folder, since the job may be running in another process or machine."""
    message = str(error) if isinstance(error, LatentOODError) else "".join(traceback.format_exception(error))
    print(f"Job {HydraConfig.get().job.num} failed: {message}", file=sys.stderr)
    failure = {"sweep": sweep, "overrides": job_overrides(), "message": message.strip().splitlines()[-1]}
    with suppress(LatentOODError), Output(job_folder(), kinds.FAILURE).replacing() as staged:
        (staged / _FAILURE).write_text(json.dumps(failure), encoding="utf-8")


def finish(sweep: str) -> None:
    config = FolderCheck.sweep
    if config is None:
        return
    folder = Path(config.hydra.sweep.dir)
    notes = (file.read_bytes() for file in sorted(folder.rglob(_FAILURE)))
    failures = [json.loads(note) for note in notes if sweep.encode() in note]
    finished = _merge(config, folder, sweep, [failure["overrides"] for failure in failures])
    if failures:
        lines = (f"  {' '.join(map('='.join, job['overrides'].items()))}\n    {job['message']}" for job in failures)
        raise LatentOODError("\n".join([f"{len(failures)} of {len(failures) + finished} jobs failed:", *lines]))


def _merge(config: DictConfig, folder: Path, sweep: str, failed: Sequence[dict[str, str]]) -> int:
    """Write what a sweep's jobs share; return how many of them finished."""
    from latent_ood.reporting import dashboard, report, tables
    from latent_ood.reporting.runs import Study, read_runs

    runs = [run for run in read_runs(folder) if run.about["sweep"] == sweep]
    if runs:
        study = Study(runs, failed)
        study.write_results(folder)
        report.write(study, folder)
        dashboard.Dashboard(**config.logger).log_summary(study, folder, group=f"sweep-{sweep}")
        tables.show(tables.auroc_by_set(study))
        print(f"The merged results.csv and report.html are in {folder}")
    return len(runs)
