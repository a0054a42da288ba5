"""Weights & Biases runs: offline unless asked, with numbers and settings only, never a user's text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
import torch

from latent_ood.core.checks import checked
from latent_ood.core.environment import environment
from latent_ood.data.table import column_names
from latent_ood.metrics import precision_recall_curve, roc_curve
from latent_ood.reporting import tables
from latent_ood.reporting.runs import HEADINGS, METRICS, Run
from latent_ood.reporting.study import Study

_STEPS = 101


class Dashboard:
    def __init__(self, *, mode: str = "offline", project: str = "latent-ood", entity: str | None = None) -> None:
        self.mode: Any = checked("logger.mode", mode, Literal["offline", "online", "disabled"])
        self.project, self.entity = project, entity

    def log_run(self, run: Run, config: dict[str, Any], folder: Path, group: str | None = None) -> None:
        if self.mode == "disabled":
            return
        provenance = {key: run.about[key] for key in ("fingerprint", "sources", "versions")}
        with self._open(run.title, "evaluate", config | provenance, folder, group) as (wandb, board):
            # Curves are series, which `wandb leet` draws as well as the web dashboard does.
            for point in _series(board, run):
                board.log(point)
            sets = {run["in_dist"]: run.inside, **run.outside}
            edges = np.histogram_bin_edges(torch.cat(list(sets.values())).numpy(), 64)
            board.log(
                {
                    f"scores/{name}": wandb.Histogram(np_histogram=np.histogram(scores.numpy(), edges))
                    for name, scores in sets.items()
                }
                | {metric: run.mean(metric) for metric in HEADINGS if run[metric] is not None}
                | {f"{metric}/{row['ood_test']}": row[metric] for row in run.results for metric in METRICS}
                | {f"weights/{name}": weight for name, weight in run.about["weights"].items()}
                | {name: run[name] for name in ("alpha",) if run[name] is not None}
            )

    def log_summary(self, study: Study, folder: Path, group: str) -> None:
        if self.mode == "disabled":
            return
        with self._open("summary", "summary", {"swept": study.swept}, folder, group) as (wandb, board):
            rows = study.rows()
            columns = column_names(rows)
            # `wandb leet` shows a run's summary and console, but not its tables.
            means = {
                "/".join(["auroc", *[task] * (len(study.by_task) > 1), study.label(one)]): fmean(one.values("auroc"))
                for task, variants in study.by_task.items()
                for one in variants
            }
            board.log({"results": wandb.Table(columns, [[row.get(name) for name in columns] for row in rows]), **means})
            console = io.StringIO()
            for table in tables.leading(study):
                table.show(console)
            board.write_logs(console.getvalue())

    @contextmanager
    def training(self, config: dict[str, Any], folder: Path, group: str | None) -> Iterator[Any]:
        """A logger for Lightning's trainer."""
        if self.mode == "disabled":
            yield False
            return
        with self._open(f"train {Path(str(config['in_dist'])).stem}", "train", config, folder, group) as (_, board):
            from pytorch_lightning.loggers import WandbLogger

            yield WandbLogger(experiment=board, save_dir=folder)

    @contextmanager
    def _open(self, name: str, job_type: str, config: dict[str, Any], folder: Path, group: str | None) -> Iterator[Any]:
        offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"} if self.mode == "offline" else {}
        # Those are read when wandb is imported and when its service starts.
        with environment(offline), self._run(name, job_type, config, folder, group) as opened:
            yield opened

    @contextmanager
    def _run(self, name: str, job_type: str, config: dict[str, Any], folder: Path, group: str | None) -> Iterator[Any]:
        import wandb

        settings = wandb.Settings(
            silent=True,
            console="off",  # A message may quote a user's text.
            disable_git=True,
            disable_code=True,
            # No public setting keeps system details and the command line out of a run, so the version is bounded.
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
        )
        board = wandb.init(
            project=self.project,
            entity=self.entity,
            name=name,
            job_type=job_type,
            group=group,
            config=config,
            dir=folder.resolve(),  # wandb's service keeps the working directory that it started in.
            mode=self.mode,
            reinit="create_new",
            settings=settings,
        )
        failed = True
        try:  # The run's own context manager prints a traceback of every error.
            yield wandb, board
            failed = False
        finally:
            board.finish(exit_code=int(failed))


def _series(board: Any, run: Run) -> list[dict[str, float]]:
    """A point for each percent: the ROC against false rejections, and the precision against recall."""
    grid = np.linspace(0, 1, _STEPS)
    columns = {"rate": grid}
    for name, scores in run.outside.items():
        recall, precision = precision_recall_curve(run.inside, scores)
        columns[f"roc/{name}"] = np.interp(grid, *roc_curve(run.inside, scores))
        columns[f"precision/{name}"] = np.interp(grid, recall.flip(0), precision.flip(0))
    for curve in ("roc/*", "precision/*"):
        board.define_metric(curve, step_metric="rate", summary="none")
    board.define_metric("rate", hidden=True, summary="none")
    return [{name: float(values[step]) for name, values in columns.items()} for step in range(_STEPS)]
