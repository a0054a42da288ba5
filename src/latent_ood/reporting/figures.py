"""The figures of a study. Each is one small chart, so that a page can flow them at any width."""

import io
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib import rcsetup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latent_ood.metrics import precision_recall_curve, roc_curve
from latent_ood.reporting.runs import Run, Study

_MOST_LINES, _MOST_PANELS = 8, 24
_TITLE_WIDTH = 52
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555")
_STYLE: Any = {
    "axes.prop_cycle": rcsetup.cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.framealpha": 0.7,
    "legend.edgecolor": "none",
    "svg.hashsalt": "latent-ood",
    "text.parse_math": False,  # Sets are named by users, and "$" is not a formula there.
}


@dataclass(frozen=True)
class Chart:
    section: str
    title: str
    draw: Callable[[Axes], object]

    @property
    def name(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", f"{self.section} {self.title}".lower()).strip("-")[:100]

    def rendered(self, *formats: str) -> dict[str, bytes]:
        with _style():
            figure = Figure(figsize=(4.6, 3.2), layout="constrained")
            axes = figure.subplots()
            # Matplotlib's own wrapping reads "$" as a formula, whatever `text.parse_math` says.
            axes.set_title(textwrap.fill(self.title, _TITLE_WIDTH))
            self.draw(axes)
            files = {}
            for kind in formats:
                content = io.BytesIO()
                figure.savefig(content, format=kind, dpi=150)
                figure.set_layout_engine("none")
                files[kind] = content.getvalue()
        return files


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout")
        yield


def charts(study: Study) -> Iterator[Chart]:
    # Of a sweep over α, one run for each method is enough to show its scores.
    shown: dict[str, Run] = {}
    for run, *_ in study.variants.values():
        shown.setdefault(study.label(run, without=["aggregation.alpha"]), run)
    runs = {study.label(run): run for run in list(shown.values())[:_MOST_PANELS]}
    yield from _heat_maps(study)
    yield from _against_alpha(study)
    for label, run in runs.items():
        yield Chart("Scores", label, partial(_histogram, run))
    yield from _curves(study, runs)
    for label, run in runs.items():
        if run.about["weights"]:
            yield Chart("Learnt weights", label, partial(_weights, run.about["weights"]))
    scans = {(run["in_dist"], run["model"]): run.about["layers"] for run in reversed(study.runs) if run.about["layers"]}
    for (in_dist, model), scan in scans.items():
        yield Chart(
            "AUROC by layer and pooling", f"Mahalanobis on {in_dist}, {model.split('/')[-1]}", partial(_layers, scan)
        )


def _legend(axes: Axes, **options: Any) -> None:
    # Passed by hand, since matplotlib hides a label that starts with an underscore.
    artists = [*axes.patches, *axes.lines]
    axes.legend(artists, [f" {artist.get_label()}" for artist in artists], **options)


def _histogram(run: Run, axes: Axes) -> None:
    everything = torch.cat([run.inside, *run.outside.values()]).numpy()
    low, middle, high = np.quantile(everything, [0.002, 0.5, 0.995])
    logarithmic = low > 0 and high > 20 * middle
    count = int(np.clip(2 * min(map(len, (run.inside, *run.outside.values()))) ** 0.5, 12, 41))
    edges = np.geomspace(low, high, count) if logarithmic else np.linspace(low, high if high > low else low + 1, count)
    for at, (name, scores) in enumerate([("in-distribution", run.inside), *run.outside.items()]):
        shares = np.histogram(scores.numpy().clip(edges[0], edges[-1]), edges)[0] / len(scores)
        style: dict[str, Any] = {"linewidth": 1.4} if at else {"fill": True, "color": "#c4c9d0", "zorder": 0}
        axes.stairs(shares, edges, label=name, **style)
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.set(xlabel="score (higher is further out)", ylabel="share of the set")
    _legend(axes)


def _curves(study: Study, runs: dict[str, Run]) -> Iterator[Chart]:
    if len(runs) == 1:
        ((label, run),) = runs.items()
        panels = {label: {name: (run.inside, scores) for name, scores in run.outside.items()}}
    else:
        best = list(runs.items())[:_MOST_LINES]
        panels = {
            name: {label: (run.inside, run.outside[name]) for label, run in best if name in run.outside}
            for name in study.sets
        }
    kinds = (
        ("ROC curves", roc_curve, "in-distribution rejected", "OOD caught", "lower right"),
        ("Precision and recall", precision_recall_curve, "OOD caught", "precision", "lower left"),
    )
    for section, curve, x, y, corner in kinds:
        for title, pairs in panels.items():
            if pairs:
                lines = {label: curve(*pair) for label, pair in pairs.items()}
                yield Chart(section, title, partial(_lines, lines, x, y, corner=corner, marker=""))


def _lines(lines: dict[str, Any], x: str, y: str, axes: Axes, corner: str = "best", marker: str = ".") -> None:
    for label, (xs, ys) in lines.items():
        axes.plot(xs, ys, label=label, marker=marker, linewidth=1.3)
    axes.set(xlabel=x, ylabel=y)
    _legend(axes, loc=corner)


def _weights(weights: dict[str, float], axes: Axes) -> None:
    axes.barh(list(weights), list(weights.values()))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.tick_params(axis="y", labelsize=min(9, 130 / len(weights)))
    axes.invert_yaxis()
    axes.set_xlabel("weight")


def _layers(scan: list[dict[str, Any]], axes: Axes) -> None:
    lines: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    for point in scan:
        lines[point["pooling"]][0].append(point["layer"])
        lines[point["pooling"]][1].append(point["auroc"])
    _lines(lines, "layer", "mean AUROC", axes)
    axes.locator_params(axis="x", integer=True)


def _against_alpha(study: Study) -> Iterator[Chart]:
    methods: dict[str, dict[float, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in study.runs:
        if run["alpha"] is not None and run.about["overrides"].get("aggregation.alpha") != "auto":
            methods[study.label(run, without=["aggregation.alpha"])][run["alpha"]].append(run)
    for metric, heading in (("err", "Err"), ("auroc", "AUROC")):
        lines = {
            label: (
                sorted(by_alpha),
                [fmean(run.mean(metric) for run in by_alpha[alpha]) for alpha in sorted(by_alpha)],
            )
            for label, by_alpha in methods.items()
            if len(by_alpha) > 1
        }
        if lines:
            yield Chart("Exponential aggregation", f"{heading} against α", partial(_lines, lines, "α", heading))


def _heat_maps(study: Study) -> Iterator[Chart]:
    methods: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in study.runs:
        if run["ood_train"]:
            methods[study.label(run, without=["ood_train"])][run["ood_train"]].append(run)
    for label, by_source in list(methods.items())[:_MOST_PANELS]:
        if len(by_source) > 1:
            yield Chart("AUROC by OOD-train set", label, partial(_heat_map, by_source, study.sets))


def _heat_map(by_source: dict[str, list[Run]], sets: list[str], axes: Axes) -> None:
    values = np.full((len(by_source), len(sets)), np.nan)
    for y, (source, runs) in enumerate(by_source.items()):
        for x, name in enumerate(sets):
            if found := [row["auroc"] for run in runs for row in run.results if row["ood_test"] == name]:
                values[y, x] = fmean(found)
                axes.text(x, y, f"{values[y, x]:.3f}" + "*" * (name == source), ha="center", va="center")
    # The top of the scale is left unused, so that black figures can be read on every cell.
    low, high = np.nanmin(values), np.nanmax(values)
    axes.imshow(values, cmap="Blues", vmin=low, vmax=high + (high - low) + 1e-9, aspect="auto")
    axes.set_xticks(range(len(sets)), sets, rotation=20, ha="right")
    axes.set_yticks(range(len(by_source)), list(by_source))
    axes.set(xlabel="OOD test set (* the same corpus)", ylabel="OOD-train set")
