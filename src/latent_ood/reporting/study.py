"""Runs side by side, sorted into tasks, backbones and methods by their resolved settings."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean, mode
from typing import Any

from latent_ood.core.errors import LatentOODError, listed, suggestion
from latent_ood.core.objectives import LOWER_IS_BETTER
from latent_ood.data.table import column_names
from latent_ood.data.writers import write_table
from latent_ood.reporting.runs import Failure, Run
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output

Settings = Mapping[str, Any]
# These are also shown where they differ between detectors, whose names do not say how they read the states.
_NAMED_BY_VALUE = ("aggregation", "pooling")


@dataclass(frozen=True, eq=False)
class Variant:
    """The runs that differ only in their seeds."""

    task: str
    split: str
    backbone: str
    method: str
    runs: list[Run]

    @property
    def saw_ood(self) -> bool:
        settings = self.runs[0].settings
        return bool(
            settings["method"].get("ood_train")
            or settings["method"].get("traffic")
            or settings["backbone"].get("outliers")
        )

    def values(self, metric: str) -> list[float]:
        """One for each seed that has it."""
        return [run.mean(metric) for run in self.runs if run[metric] is not None]

    def loss(self, metric: str) -> float:
        """Lower is better, whatever the metric."""
        values = self.values(metric)
        return fmean(values) * (1 if metric in LOWER_IS_BETTER else -1) if values else float("inf")


class Study:
    """`objective` is the metric that ranks methods, and `baseline` the method that paired tests compare with."""

    def __init__(
        self,
        runs: Sequence[Run],
        failed: Sequence[Failure] = (),
        objective: str | None = None,
        baseline: str | None = None,
    ) -> None:
        self.runs, self.failed, self.baseline = runs, failed, baseline
        self._methods = cache(self._method_labels)  # Each variant asks, and the answer takes in every run.
        choosing = [run for run in runs if run["split"] == "validation"] or runs
        self.objective = objective or mode([run.about.get("objective", "auroc") for run in choosing] or ["auroc"])
        jobs = [*(run.about["overrides"] for run in runs), *(failure.overrides for failure in failed)]
        self.swept = [key for key in column_names(jobs) if len({job.get(key) for job in jobs}) > 1]

    @cached_property
    def variants(self) -> list[Variant]:
        """The best first. A job that was run twice counts once."""
        found: dict[tuple[str, str, str, str], dict[Any, Run]] = defaultdict(dict)
        labels = zip(self._tasks, self._backbones, self._methods(), strict=True)
        for run, (task, backbone, method) in zip(self.runs, labels, strict=True):
            key, seeds = (task, run.settings["task"]["split"], backbone, method), (run["seed"], run["train_seed"])
            # Runs can share their settings and still differ, if the code changed or they are from release 0.1.
            while (earlier := found[key].get(seeds)) and abs(earlier.mean("auroc") - run.mean("auroc")) > 1e-5:
                key = (*key[:3], f"{key[3]} (again)")
            found[key][seeds] = run
        variants = [Variant(*key, list(seeds.values())) for key, seeds in found.items()]
        return sorted(variants, key=lambda variant: variant.loss(self.objective))

    @cached_property
    def by_task(self) -> dict[str, list[Variant]]:
        """In the order of the runs. A task's validation rows are a task of their own, after every test."""
        tasks = sorted(
            dict.fromkeys((v.task, v.split) for v in self.variants), key=lambda t: (t[1], self._tasks.index(t[0]))
        )
        return {
            task + ", validation" * (split != "test"): [v for v in self.variants if (v.task, v.split) == (task, split)]
            for task, split in tasks
        }

    @property
    def backbones(self) -> list[str]:
        return list(dict.fromkeys(self._backbones))

    def label(self, variant: Variant, without: Collection[str] = ()) -> str:
        """What to call it among the variants of one task, with nothing said of the settings `without`."""
        method = self._methods(tuple(without))[self.runs.index(variant.runs[0])] if without else variant.method
        return method if len(self.backbones) == 1 else f"{method} on {variant.backbone}"

    def baseline_among(self, variants: Sequence[Variant]) -> Variant | None:
        """The best of those that `baseline` names, by its detector or by words of its label."""
        words = _words(str(self.baseline or ""))
        return next((v for v in variants if words <= _words(self.label(v))), None)

    def require_baseline(self) -> None:
        if not self.baseline_among(self.variants):
            labels = list(dict.fromkeys(map(self.label, self.variants)))
            raise LatentOODError(
                f"baseline {self.baseline!r} is none of the methods: {listed(labels)}."
                f"{suggestion(str(self.baseline), [run['detector'] for run in self.runs])}"
            )

    def rows(self) -> list[dict[str, Any]]:
        """Every run's results, with a column for each swept key. It is empty where the detector has no such setting."""

        def setting(run: Run, key: str) -> Any:
            unused = key.startswith(("detector.", "aggregation.")) and key not in run.settings["method"]
            return None if unused else run.about["overrides"].get(key)

        return [
            row | {key: setting(run, key) for key in self.swept if key not in row}
            for run in self.runs
            for row in run.results
        ]

    def write_results(self, folder: Path) -> None:
        rows = self.rows()
        with Output(folder, kinds.RESULTS).replacing() as staged:
            write_table(staged / "results.csv", column_names(rows), [rows])

    @cached_property
    def _tasks(self) -> list[str]:
        tasks = [_without(run.settings["task"], ["split", "_validation"]) for run in self.runs]
        # Validation rows that were drawn in several ways are several tasks.
        drawn = {json.dumps(run.settings["task"].get("_validation")) for run in self.runs} - {"null"}
        if len(drawn) > len({json.dumps(task, sort_keys=True) for task in tasks}):
            tasks = [_without(run.settings["task"], ["split"]) for run in self.runs]
        return _labels(tasks, "in_dist")

    @cached_property
    def _backbones(self) -> list[str]:
        return _labels([run.settings["backbone"] for run in self.runs], "model")

    def _method_labels(self, without: Collection[str] = ()) -> list[str]:
        methods = [_without(run.settings["method"], without) for run in self.runs]
        return _labels(methods, "detector", [key for key in _NAMED_BY_VALUE if _differs(methods, key, bool)])


def _words(label: str) -> set[str]:
    return set(re.findall(r"[^\s,()]+", label))


def _without(settings: Settings, keys: Collection[str]) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys and key.lstrip("_") not in keys}


def _differs(group: Iterable[Settings], key: str, counts: Callable[[Any], bool] = lambda _: True) -> bool:
    values = [value for settings in group if counts(value := settings.get(key))]
    return any(value != values[0] for value in values)


def _labels(all_settings: Sequence[Settings], name_key: str, always: Collection[str] = ()) -> list[str]:
    """Each one's name, and the settings in which those of that name differ. Equal settings get equal labels."""
    groups = defaultdict(list)
    for settings in all_settings:
        groups[settings[name_key]].append(settings)
    shown = {}
    for name, group in groups.items():
        keys = [key for key in column_names(group) if not key.startswith("_") and not key.endswith("_target_")]
        shown[name] = [key for key in keys if key in always or (_differs(group, key) and _tells_apart(group, key))]
    labels = []
    for settings in all_settings:
        name = settings[name_key]
        # LiLO's name already says its aggregation.
        keys = [key for key in shown[name] if settings.get(key) not in (None, name)]
        named = ", ".join(
            str(settings[key]) + " pooling" * (key == "pooling") for key in keys if key in _NAMED_BY_VALUE
        )
        name, keys = f"{name} ({named})" if named else name, [key for key in keys if key not in _NAMED_BY_VALUE]
        labels.append(" ".join([str(name), *(f"{key.rpartition('.')[2]}={_shown(settings[key])}" for key in keys)]))
    # What is left to differ is the content of a file, a model or a class.
    versions: dict[str, list[Settings]] = defaultdict(list)
    for label, settings in zip(labels, all_settings, strict=True):
        versions[label] += [settings] * (settings not in versions[label])
    return [
        label if len(versions[label]) == 1 else f"{label} (version {versions[label].index(settings) + 1})"
        for label, settings in zip(labels, all_settings, strict=True)
    ]


def _tells_apart(group: Sequence[Settings], key: str) -> bool:
    """A part's own setting, such as loss.margin, is news only among those that have the same part."""
    part = key.partition(".")[0]
    kinds_of_part = {str(settings.get(part)) for settings in group}
    return part == key or any(_differs((s for s in group if str(s.get(part)) == kind), key) for kind in kinds_of_part)


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
