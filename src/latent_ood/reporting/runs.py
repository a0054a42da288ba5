"""A finished run as it is stored, and a study of several."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, get_args

import pandas as pd
import torch
from torch import Tensor

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.data.table import column_names
from latent_ood.data.writers import write_table
from latent_ood.storage import kinds
from latent_ood.storage.files import checksum
from latent_ood.storage.outputs import Output

FORMAT = 1
Metric = Literal["auroc", "aupr_out", "aupr_in", "fpr95", "frr95", "err"]
METRICS = get_args(Metric)
# Overrides that change where or how a job runs, and none of its results.
_INCIDENTAL = ("hydra", "logger", "trainer", "cache_dir", "data_dir", "layer_scan", "objective")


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
        """A column that is the same for every OOD set."""
        return self.results[0][column]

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
        return torch.tensor(self.scores.score[~self.scores.is_ood].to_numpy())

    @cached_property
    def outside(self) -> dict[str, Tensor]:
        sets = self.scores[self.scores.is_ood].groupby("dataset", sort=False)
        return {str(name): torch.tensor(rows.score.to_numpy()) for name, rows in sets}


def read_runs(folder: Path) -> list[Run]:
    """Every finished run under `folder`, a sweep's jobs in their order."""
    parents = (file.parent for file in folder.rglob("run.json") if file.parent.suffix not in (".partial", ".previous"))
    folders = (parent for parent in parents if (parent / "scores.parquet").exists())
    return [Run.read(found) for found in sorted(folders, key=lambda found: [part.zfill(9) for part in found.parts])]


class Study:
    """Runs side by side. Those that differ only in their seed are one variant."""

    def __init__(self, runs: Sequence[Run], failed: Sequence[dict[str, str]] = ()) -> None:
        self.runs = runs
        jobs = [*(run.about["overrides"] for run in runs), *failed]
        self.swept = [key for key in column_names(jobs) if len({job.get(key) for job in jobs}) > 1]
        self.sets = list(dict.fromkeys(name for run in runs for name in run.outside))

    def setting(self, run: Run, key: str) -> Any:
        """A swept setting of `run`, or None if its detector does not use it."""
        if key in run.results[0] and key != "ood_test":
            return run[key]
        if key.startswith("aggregation.") and run["aggregation"] is None:
            return None
        return run.about["overrides"].get(key)

    def label(self, run: Run, without: Sequence[str] = ()) -> str:
        keys = [
            key for key in self.swept if key not in ("detector", "seed", *without) and not key.startswith(_INCIDENTAL)
        ]
        settings = ((key.rpartition(".")[2], self.setting(run, key)) for key in keys)
        return " ".join([run["detector"], *(f"{key}={value}" for key, value in settings if value is not None)])

    @cached_property
    def variants(self) -> dict[str, list[Run]]:
        """The runs of each variant, one for each seed, the best variant first."""
        found: dict[str, dict[int, Run]] = defaultdict(dict)
        for run in self.runs:
            label = self.label(run)
            earlier = found[label].get(run["seed"])
            # Runs made apart can share their overrides and still differ, if a file or a model changed.
            while earlier and earlier.results != run.results:
                label += " (again)"
                earlier = found[label].get(run["seed"])
            found[label][run["seed"]] = run
        ranked = sorted(found.items(), key=lambda item: -fmean(run.mean("auroc") for run in item[1].values()))
        return {label: list(seeds.values()) for label, seeds in ranked}

    def rows(self) -> list[dict[str, Any]]:
        """Every run's results, with a column for each swept key."""
        return [
            row | {key: self.setting(run, key) for key in self.swept if key not in row}
            for run in self.runs
            for row in run.results
        ]

    def write_results(self, folder: Path) -> None:
        rows = self.rows()
        with Output(folder, kinds.RESULTS).replacing() as staged:
            write_table(staged / "results.csv", column_names(rows), [rows])
