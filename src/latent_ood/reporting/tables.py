"""The tables of a run and of a study."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, stdev

from latent_ood.core.objectives import LOWER_IS_BETTER
from latent_ood.metrics import paired_test
from latent_ood.reporting.runs import HEADINGS, METRICS, OPEN_SET_METRICS, Run
from latent_ood.reporting.study import Study, Variant
from latent_ood.reporting.table import Table

_SEEN = "* The detector was fitted on other rows of this corpus."
_SAW_OOD = "† It learnt from OOD examples or from traffic."

Cell = list[float]
"""A value for each seed."""


def of_run(run: Run) -> Table:
    rows = [
        [
            row["ood_test"] + "*" * row["seen_in_fit"],
            str(row["n_out"]),
            _with_interval(row),
            *(f"{row[metric]:.3f}" for metric in METRICS[1:]),
        ]
        for row in run.results
    ]
    rows.append(["mean", "", *(f"{run.mean(metric):.3f}" for metric in METRICS)])
    notes = [_SEEN] if any(row["seen_in_fit"] for row in run.results) else []
    if run["accuracy"] is not None:
        finds = run["misclassified_auroc"]
        notes.append(
            f"Accuracy {run['accuracy']:.3f}."
            + ("" if finds is None else f" The score finds misclassified rows with AUROC {finds:.3f}.")
        )
    if run["open_accuracy"] is not None:
        measured = ", ".join(f"{HEADINGS[metric]} {run[metric]:.3f}" for metric in OPEN_SET_METRICS)
        notes.append(f"With OOD as one more class: {measured}.")
    sizes = f"{run['n_reference']:,} reference and {run['n_in']:,} {run['split'] or 'test'} rows"
    title = f"{run.title} on {run['in_dist']}: {sizes}"
    return Table(
        "metrics",
        title,
        ["OOD set", "rows", "AUROC [95%]", *map(HEADINGS.__getitem__, METRICS[1:])],
        rows,
        "\n".join(notes),
    )


def leading(study: Study) -> list[Table]:
    """What a page or a finished sweep shows first."""
    if len(study.runs) == 1:
        return [of_run(study.runs[0])]
    return [table for table in (main(study), chosen(study)) if table.rows]


def of_task(study: Study, variants: Sequence[Variant]) -> list[Table]:
    found = (_auroc_by_set(study, variants), _means(study, variants), _comparisons(study, variants))
    return [table for table in found if table.rows and len(study.runs) > 1]


def main(study: Study) -> Table:
    """Methods by tasks, or by the OOD sets of the only task. Validation rows show only if there are no others."""
    metric, split = study.objective, min(variant.split for variant in study.variants)
    tasks = {name: variants for name, variants in study.by_task.items() if variants[0].split == split}
    columns, values = _values(tasks, metric)
    sign = 1 if metric in LOWER_IS_BETTER else -1
    most_seeds = [max(map(len, column)) for column in zip(*values.values(), strict=True)]
    rows: list[list[str]] = []
    bold, blocks = set(), {}
    for backbone in study.backbones:
        keys = [key for key in values if key[0] == backbone]
        keys.sort(key=lambda key: sign * fmean(values[key][-1]) if values[key][-1] else float("inf"))
        if keys:
            blocks[len(rows)] = backbone
        for x, column in enumerate(zip(*map(values.__getitem__, keys), strict=True), 1):
            bold |= {(len(rows) + y, x) for y in _best_cells(column, sign)}
        rows += [[key[1], *map(_with_seeds, values[key], most_seeds)] for key in keys]

    title = f"{HEADINGS[metric][0].upper()}{HEADINGS[metric][1:]} in percent"
    title += f", on {next(iter(tasks))}" * (len(tasks) == 1)
    notes = [f"Mean ± standard deviation over {_seeds(tasks.values())}."] * (max(most_seeds) > 1)
    notes += ["Bold is the best on a backbone" + (": lower is better." if sign > 0 else ".")]
    notes += ["n counts the seeds where there are fewer."] * any("(n = " in cell for row in rows for cell in row)
    notes += [_SAW_OOD] * any(row[0].endswith("†") for row in rows)
    return Table("main", title, ["method", *columns], rows, " ".join(notes), bold, blocks)


def _values(tasks: Mapping[str, Sequence[Variant]], metric: str) -> tuple[list[str], dict[tuple[str, str], list[Cell]]]:
    """The main table's columns, and the cells of each backbone and method."""
    cells: dict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    for name, variants in tasks.items():
        for variant in variants:
            own = cells[variant.backbone, variant.method + " †" * variant.saw_ood]
            if len(tasks) == 1 and metric in (*METRICS, "aurc"):
                for row in (row for run in variant.runs for row in run.results if row["ood_test"] in run.whole_sets):
                    own.setdefault(row["ood_test"], []).extend([row[metric]] if metric in row else [])
            else:
                own[name] = variant.values(metric)
    columns = list(tasks) if len(tasks) > 1 else list(dict.fromkeys(name for own in cells.values() for name in own))
    values = {key: [own.get(name, []) for name in columns] for key, own in cells.items()}
    if len(columns) == 1:
        return columns, values
    # A mean over some of the columns would not compare with one over all.
    with_means = {key: [*row, [fmean(map(fmean, row))] if all(row) else []] for key, row in values.items()}
    return [*columns, "mean"], with_means


def _best_cells(column: Sequence[Cell], sign: int) -> list[int]:
    """The seed draws the rows and the classes, so a cell with fewer seeds does not compete."""
    seeds = max(map(len, column))
    losses = {at: round(sign * fmean(cell), 3) for at, cell in enumerate(column) if cell and len(cell) == seeds}
    return [at for at, loss in losses.items() if loss == min(losses.values())]


def _with_seeds(cell: Cell, most: int) -> str:
    return _percent(cell) + f" (n = {len(cell)})" * (0 < len(cell) < most)


def chosen(study: Study) -> Table:
    """For each task, backbone and detector: the settings that were best on validation rows, and their test result."""
    metric = study.objective
    best: dict[tuple[str, str, str], Variant] = {}
    tested = {(v.task, v.backbone, v.method): v for v in study.variants if v.split == "test"}
    tried: dict[tuple[str, str, str], int] = defaultdict(int)
    for variant in (variant for variant in study.variants if variant.split == "validation"):
        key = (variant.task, variant.runs[0].settings["backbone"]["model"], variant.runs[0]["detector"])
        best.setdefault(key, variant)
        tried[key] += 1
    rows = []
    for key, variant in sorted(best.items(), key=lambda item: item[0][0]):
        test = tested.get((variant.task, variant.backbone, variant.method))
        figures = [_percent(variant.values(metric)), _percent(test.values(metric)) if test else "not run"]
        rows.append([study.label(variant) + " †" * variant.saw_ood, variant.task, str(tried[key]), *figures])
    note = "To fill it, run those settings with split=test, and report on a folder that holds both."
    title = f"Chosen on validation, reported on test: {HEADINGS[metric]} in percent"
    header = ["method", "task", "settings tried", "validation", "test"]
    return Table("chosen", title, header, rows, note * any(row[-1] == "not run" for row in rows))


def _auroc_by_set(study: Study, variants: Sequence[Variant]) -> Table:
    rows, seen, sets = [], False, list(dict.fromkeys(name for v in variants for name in v.runs[0].outside))
    for variant in variants:
        cells = []
        for name in sets:
            found = [row for run in variant.runs for row in run.results if row["ood_test"] == name]
            cell = _with_interval(found[0]) if len(found) == 1 else _spread([row["auroc"] for row in found])
            marked = any(row["seen_in_fit"] for row in found)
            cells.append(cell + "*" * marked)
            seen |= marked
        rows.append([study.label(variant), *cells, _spread(variant.values("auroc"))])
    several = any(len(variant.runs) > 1 for variant in variants)
    title = f"AUROC: mean ± standard deviation over {_seeds([variants])}" if several else "AUROC [95% interval]"
    return Table("auroc", title, ["detector", *sets, "mean"], rows, _SEEN * seen)


def _means(study: Study, variants: Sequence[Variant]) -> Table:
    columns = [column for column in HEADINGS if any(variant.values(column) for variant in variants)]
    rows = [[study.label(variant), *(_spread(variant.values(column)) for column in columns)] for variant in variants]
    return Table("means", "Means over the OOD sets", ["detector", *map(HEADINGS.__getitem__, columns)], rows)


def _comparisons(study: Study, variants: Sequence[Variant]) -> Table:
    """Each variant against the baseline, wherever the two were scored on the same rows."""
    rows = []
    baseline = study.baseline_among(variants)
    for variant in variants if baseline else ():
        assert baseline
        for run, other in _paired(variant, baseline):
            difference, error, p_value = paired_test(
                *([one.inside, *(one.outside[name] for name in one.whole_sets)] for one in (run, other))
            )
            shown = "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"
            labels = (study.label(variant), study.label(baseline), str(run["seed"]))
            rows.append([*labels, f"{difference:+.4f} ± {1.96 * error:.4f}", shown])
    header = ["detector", "against", "seed", "mean AUROC, difference", "p"]
    note = "DeLong's paired test, with a 95% interval. The p-values are not corrected for their number."
    return Table("comparisons", "Paired comparisons", header, rows, note)


def _paired(variant: Variant, baseline: Variant) -> Iterator[tuple[Run, Run]]:
    others = {(run.about["test_key"], run["seed"]): run for run in baseline.runs if variant is not baseline}
    return ((run, others[key]) for run in variant.runs if (key := (run.about["test_key"], run["seed"])) in others)


def _seeds(tasks: Iterable[Sequence[Variant]]) -> str:
    counts = sorted({len(variant.runs) for variants in tasks for variant in variants})
    return f"{counts[0]} seeds" if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"


def _with_interval(row: dict[str, float]) -> str:
    return f"{row['auroc']:.3f} [{row['auroc_low']:.3f}, {row['auroc_high']:.3f}]"


def _percent(values: Sequence[float]) -> str:
    return _spread([100 * value for value in values], digits=1)


def _spread(values: Sequence[float], digits: int = 3) -> str:
    if not values:
        return ""
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")
