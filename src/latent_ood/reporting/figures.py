"""The figures of a study. Each is one small chart, so that a page can flow them at any width."""

import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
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

from latent_ood.metrics import precision_recall_curve, risk_coverage_curve, roc_curve
from latent_ood.reporting.runs import Run, is_wrong, rows_against, scores_of
from latent_ood.reporting.study import Study, Variant

_MOST_LINES, _MOST_PANELS = 8, 12
_TITLE_WIDTH, _LEGEND_WIDTH = 52, 64
_SIZE, _LEGEND_LINE = (4.6, 3.2), 0.17
_ALPHA = "aggregation.alpha"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555")
_STYLE: Any = {
    "axes.prop_cycle": rcsetup.cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.hashsalt": "latent-ood",
    "text.parse_math": False,  # Sets are named by users, and "$" is not a formula there.
}


@dataclass(frozen=True)
class Chart:
    section: str
    title: str
    draw: Callable[[Axes], object]
    note: str = ""
    """What its section leaves out."""

    def rendered(self, *formats: str) -> dict[str, bytes]:
        with _style():
            figure = Figure(figsize=_SIZE, layout="constrained")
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


def charts(study: Study, variants: Sequence[Variant]) -> Iterator[Chart]:
    """Of the variants of one task, which come best first."""
    # Of a sweep over α, one run for each method is enough to show its scores.
    shown: dict[str, Variant] = {}
    for variant in variants:
        shown.setdefault(study.label(variant, without=[_ALPHA]), variant)
    runs = {study.label(variant): variant.runs[0] for variant in shown.values()}
    panels, note = _best(runs, _MOST_PANELS, variants)
    yield from _heat_maps(study, variants)
    yield from _against_alpha(study, variants)
    yield from _curves(*_best(runs, _MOST_LINES, variants))
    for label, run in panels.items():
        yield Chart("Scores", label, partial(_histogram, run), note)
    for label, run in panels.items():
        if run.about["weights"]:
            yield Chart("Learnt weights", label, partial(_weights, run.about["weights"]), note)
    scans = {v.backbone: scan for v in reversed(variants) if (scan := v.runs[0].about["layers"])}
    for backbone, scan in scans.items():
        title = f"Mahalanobis on {variants[0].runs[0]['in_dist']}, {backbone}"
        yield Chart("AUROC by layer and pooling", title, partial(_layers, scan))


def _best(runs: dict[str, Run], most: int, variants: Sequence[Variant]) -> tuple[dict[str, Run], str]:
    kept = dict(list(runs.items())[:most])
    notes = [f"The best {len(kept)} of {len(variants)} methods."] * (len(kept) < len(variants))
    return kept, " ".join(notes + ["The first seed of each."] * any(len(variant.runs) > 1 for variant in variants))


def _legend(axes: Axes) -> None:
    """Under the chart, which grows to hold it."""
    # Passed by hand, since matplotlib hides a label that starts with an underscore.
    artists = [*axes.patches, *axes.lines]
    labels = [textwrap.fill(f" {artist.get_label()}", _LEGEND_WIDTH) for artist in artists]
    columns = min(max(_LEGEND_WIDTH // (max(map(len, labels)) + 9), 1), 3)
    figure: Any = axes.figure
    figure.set_figheight(_SIZE[1] + _LEGEND_LINE * sum(1 + label.count("\n") for label in labels) / columns)
    figure.legend(artists, labels, loc="outside lower center", ncols=columns)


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


def _curves(runs: dict[str, Run], note: str) -> Iterator[Chart]:
    if len(runs) == 1:
        ((label, run),) = runs.items()
        panels = {label: {name: (run, name) for name in run.outside}}
    else:
        sets = dict.fromkeys(name for run in runs.values() for name in run.outside)
        panels = {name: {label: (run, name) for label, run in runs.items() if name in run.outside} for name in sets}
    kinds = (
        ("ROC curves", _of_scores(roc_curve), "in-distribution rejected", "OOD caught"),
        ("Precision and recall", _of_scores(precision_recall_curve), "OOD caught", "precision"),
        ("Risk and coverage", _risk_and_coverage, "share accepted", "share of those that are OOD or mislabelled"),
    )
    for section, curve, x, y in kinds:
        for title, pairs in panels.items():
            lines = {label: curve(*pair) for label, pair in pairs.items()}
            yield Chart(section, title, partial(_lines, lines, x, y, marker=""), note)


def _of_scores(curve: Callable[..., Any]) -> Callable[[Run, str], Any]:
    return lambda run, name: curve(run.inside, run.outside[name])


def _risk_and_coverage(run: Run, name: str) -> Any:
    rows = rows_against(run.scores, name)
    places = torch.linspace(0, len(rows) - 1, 200).long().unique()
    return tuple(values[places] for values in risk_coverage_curve(scores_of(rows), is_wrong(rows)))


def _lines(lines: dict[str, Any], x: str, y: str, axes: Axes, marker: str = ".", stars: Collection[str] = ()) -> None:
    for label, (xs, ys) in lines.items():
        style: dict[str, Any] = (
            {"marker": "*", "markersize": 11, "linestyle": ""} if label in stars else {"marker": marker}
        )
        axes.plot(xs, ys, label=label, linewidth=1.3, **style)
    axes.set(xlabel=x, ylabel=y)
    _legend(axes)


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


def _against_alpha(study: Study, variants: Sequence[Variant]) -> Iterator[Chart]:
    points: dict[str, dict[float, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for variant in variants:
        for run in (run for run in variant.runs if run["alpha"] is not None):
            chosen = ", as alpha=auto chose" * (run.settings["method"].get(_ALPHA) == "auto")
            points[study.label(variant, without=[_ALPHA]) + chosen][run["alpha"]].append(run)
    stars = [label for label in points if label.endswith("auto chose")]
    if any(len(by_alpha) > 1 for label, by_alpha in points.items() if label not in stars):
        for metric, heading in (("err", "Err"), ("auroc", "AUROC")):
            lines = {
                label: (sorted(runs), [fmean(run.mean(metric) for run in runs[alpha]) for alpha in sorted(runs)])
                for label, runs in points.items()
            }
            yield Chart(
                "Exponential aggregation", f"{heading} against α", partial(_lines, lines, "α", heading, stars=stars)
            )


def _heat_maps(study: Study, variants: Sequence[Variant]) -> Iterator[Chart]:
    methods: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for variant in variants:
        if source := variant.runs[0]["ood_train"]:
            methods[study.label(variant, without=["ood_train"])][source] += variant.runs
    sets = list(variants[0].runs[0].outside)
    for label, by_source in methods.items():
        if len(by_source) > 1:
            yield Chart("AUROC by OOD-train set", label, partial(_heat_map, dict(sorted(by_source.items())), sets))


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
