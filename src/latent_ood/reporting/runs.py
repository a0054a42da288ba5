"""A finished run or a failed one, as it is stored."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.data.writers import write_table
from latent_ood.storage import kinds
from latent_ood.storage.files import checksum
from latent_ood.storage.outputs import Output

FORMAT = 1
METRICS = ("auroc", "aupr_out", "aupr_in", "fpr95", "frr95", "err")
OPEN_SET_METRICS = ("open_accuracy", "open_f1", "f1_known", "f1_open")
HEADINGS = {
    **dict(zip(METRICS, ("AUROC", "AUPR-out", "AUPR-in", "FPR95", "FRR95", "Err"), strict=True)),
    "aurc": "AURC",
    "accuracy": "accuracy",
    "misclassified_auroc": "AUROC, misclassified",
    **dict(zip(OPEN_SET_METRICS, ("open-set accuracy", "open-set F1", "F1-known", "F1-open"), strict=True)),
    "fit_seconds": "fit, s",
    "score_seconds": "score, s",
}
Metric: Any = Literal[(*METRICS, "aurc", "accuracy", *OPEN_SET_METRICS)]
(_FAILURE,) = kinds.FAILURE.files
# Overrides that change where or how a job runs, and none of its results, or that have a column of their own.
_INCIDENTAL = ("hydra", "logger", "trainer", "cache_dir", "data_dir", "layer_scan", "objective", "seed", "experiment")


@dataclass(frozen=True, eq=False)
class Run:
    results: list[dict[str, Any]]
    """A row for each OOD set."""
    scores: pd.DataFrame
    """A row for each test text."""
    about: dict[str, Any]
    """Its provenance, and what only the report shows."""

    def write(self, folder: Path) -> None:
        with Output(folder, kinds.RESULTS).replacing() as staged:
            self.scores.to_parquet(staged / "scores.parquet", index=False)
            write_table(staged / "results.csv", list(self.results[0]), [self.results])
            scores = checksum(staged / "scores.parquet")
            content = {"format": FORMAT, "scores": scores, "results": self.results, "about": self.about}
            (staged / "run.json").write_text(json.dumps(content, indent=1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Run":
        try:
            content = json.loads((folder / "run.json").read_bytes())
            if content["format"] > FORMAT:
                raise ValueError(f"it has the newer format {content['format']}; upgrade latent-ood")
            if content["scores"] != checksum(folder / "scores.parquet"):
                raise ValueError("scores.parquet is not the one that the run wrote")
            return cls(content["results"], pd.read_parquet(folder / "scores.parquet"), content["about"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LatentOODError(f"The run in {folder} cannot be read: {first_line(error)}.") from error

    def __getitem__(self, column: str) -> Any:
        """A column that is the same for every OOD set, or None if the run has no such column."""
        return self.results[0].get(column)

    @cached_property
    def settings(self) -> dict[str, dict[str, Any]]:
        """Of its task, its backbone and its method. Release 0.1 stored only the overrides that were typed."""
        if "settings" in self.about:
            return json.loads(json.dumps(self.about["settings"]))
        task = {"in_dist": self["in_dist"], "ood_test": sorted(self.whole_sets), "split": "test"}
        backbone = {"model": Path(self["model"]).name, "_weights": self.about["fingerprint"]}
        method = {key: self[key] for key in ("detector", "aggregation", "pooling", "ood_train")}
        for key, value in self.about["overrides"].items():
            if key.startswith("detector.") or (key.startswith("aggregation.") and self["aggregation"]):
                method[key] = value
            elif key.startswith("backbone.") and key != "backbone.name":
                backbone[key] = value
            elif not key.startswith((*_INCIDENTAL, "backbone", *method)):
                task.setdefault(key, value)
        return {"task": task, "backbone": backbone, "method": method}

    def mean(self, metric: str) -> float:
        return fmean(row[metric] for row in self.results if row["ood_test"] in self.whole_sets)

    @property
    def whole_sets(self) -> list[str]:
        """The OOD sets that means and tests count: not the kinds of flagged rows, which are in `flagged` too."""
        return [row["ood_test"] for row in self.results if row["ood_test"] not in self.about.get("subsets", ())]

    @property
    def title(self) -> str:
        alpha = self["alpha"] and f"α={self['alpha']:.4g}"
        ood_train = self["ood_train"] and f"OOD-train {self['ood_train']}"
        settings = ", ".join(filter(None, (self["aggregation"], alpha, self["pooling"], ood_train)))
        return f"{self['detector']} ({settings})" if settings else self["detector"]

    @cached_property
    def inside(self) -> Tensor:
        return scores_of(self.scores[~self.scores.is_ood])

    @cached_property
    def outside(self) -> dict[str, Tensor]:
        sets = self.scores[self.scores.is_ood].groupby("dataset", sort=False)
        return {str(name): scores_of(rows) for name, rows in sets}


@dataclass(frozen=True)
class Failure:
    sweep: str
    overrides: dict[str, str]
    message: str

    def write(self, folder: Path) -> None:
        with Output(folder, kinds.FAILURE).replacing() as staged:
            (staged / _FAILURE).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @property
    def job(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.overrides.items() if not key.startswith("hydra"))


def rows_against(scores: pd.DataFrame, name: str) -> pd.DataFrame:
    """The in-distribution rows, and those of the OOD set `name`."""
    return scores[~scores.is_ood | (scores.dataset == name)]


def scores_of(rows: pd.DataFrame) -> Tensor:
    return torch.tensor(rows.score.to_numpy())


def is_wrong(rows: pd.DataFrame) -> Tensor:
    """Whether accepting each row would be a mistake: it is OOD, or has a label and is given another."""
    labels = rows.reindex(columns=["label", "predicted_label"])
    return torch.tensor(
        (rows.is_ood | (labels.notna().all(axis=1) & (labels.label != labels.predicted_label))).to_numpy()
    )


def run_folders(folder: Path) -> list[Path]:
    """Of every finished run under `folder`, a sweep's jobs in their order."""
    parents = (file.parent for file in folder.rglob("run.json") if file.parent.suffix not in (".partial", ".previous"))
    folders = (parent for parent in parents if (parent / "scores.parquet").exists())
    return sorted(folders, key=lambda found: [part.zfill(9) for part in found.parts])


def read_runs(folder: Path) -> list[Run]:
    return list(map(Run.read, run_folders(folder)))


def finished_run(folder: Path, key: str) -> Run | None:
    """A run under `folder` of a job that had this key."""
    for found in run_folders(folder):
        with suppress(LatentOODError, OSError):  # A damaged run is made again.
            if f'"key": "{key}"'.encode() in (found / "run.json").read_bytes():
                return Run.read(found)
    return None


def read_failures(folder: Path) -> list[Failure]:
    notes = (file.read_bytes() for file in sorted(folder.rglob(_FAILURE)))
    return [Failure(**json.loads(note)) for note in notes if note.startswith(b'{"sweep"')]


def forget_failure(folder: Path) -> None:
    for name in Output(folder, kinds.FAILURE).check(names=()):
        (folder / name).unlink()
