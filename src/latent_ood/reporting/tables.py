"""The tables of a study, for the terminal, Markdown and LaTeX."""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import TextIO

import rich.box
import rich.console
import rich.table
from rich.text import Text

from latent_ood.metrics import paired_test
from latent_ood.reporting.runs import METRICS, Run, Study

_HEADINGS = ("AUROC", "AUPR-out", "AUPR-in", "FPR95", "FRR95", "Err")
_SEEN = "* The detector was fitted on other rows of this corpus."
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
_LATEX |= {"±": r"$\pm$", "α": r"$\alpha$", "|": "$|$", **{mark: f"\\{mark}" for mark in "&%$#_{}"}}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = (re.sub(r"([\\|*`<\[\]$&]|\b_|_\b)", r"\\\1", " ".join(cell.split())) for cell in cells)
            return f"| {' | '.join(escaped)} |\n"

        rule = "| --- |" + " ---: |" * (len(self.header) - 1) + "\n"
        note = "\n" + self.note.replace("*", r"\*") + "\n" if self.note else ""
        return line(self.header) + rule + "".join(map(line, self.rows)) + note

    def latex(self) -> str:
        """A `tabular` for the booktabs package."""

        def line(cells: Sequence[str]) -> str:
            # The empty group keeps a leading [ or * from being read as an argument of the \\ before it.
            return "{}" + " & ".join(" ".join(cell.split()).translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

        columns = "l" + "r" * (len(self.header) - 1)
        body = [r"\toprule", line(self.header), r"\midrule", *map(line, self.rows), r"\bottomrule"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def show(table: Table, file: TextIO | None = None) -> None:
    file = file or sys.stdout
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(table.header):
        drawn.add_column(Text(heading), justify="right" if at else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    console = rich.console.Console(file=file, width=None if file.isatty() else 240, highlight=False, markup=False)
    for part in filter(None, ("\n" + table.title, drawn, table.note)):
        console.print(part)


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
    title = f"{run.title} on {run['in_dist']}: {run['n_reference']:,} reference and {run['n_in']:,} test rows"
    return Table("metrics", title, ["OOD set", "rows", "AUROC [95%]", *_HEADINGS[1:]], rows, "\n".join(notes))


def of_study(study: Study) -> list[Table]:
    if len(study.runs) == 1:
        return [of_run(study.runs[0])]
    return [table for table in (auroc_by_set(study), _means(study), _comparisons(study)) if table.rows]


def auroc_by_set(study: Study) -> Table:
    rows, seen = [], False
    for label, runs in study.variants.items():
        cells = []
        for name in study.sets:
            found = [row for run in runs for row in run.results if row["ood_test"] == name]
            cell = _with_interval(found[0]) if len(found) == 1 else _spread([row["auroc"] for row in found])
            marked = any(row["seen_in_fit"] for row in found)
            cells.append(cell + "*" * marked)
            seen |= marked
        rows.append([label, *cells, _spread([run.mean("auroc") for run in runs])])
    seeds = max(map(len, study.variants.values()))
    title = f"AUROC: mean ± standard deviation over {seeds} seeds" if seeds > 1 else "AUROC [95% interval]"
    return Table("auroc", title, ["detector", *study.sets, "mean"], rows, _SEEN * seen)


def _means(study: Study) -> Table:
    columns = dict(zip(METRICS, _HEADINGS, strict=True))
    if all(run["misclassified_auroc"] is not None for run in study.runs):
        columns |= {"accuracy": "accuracy", "misclassified_auroc": "AUROC, misclassified"}
    rows = [
        [label, *(_spread([run.mean(column) for run in runs]) for column in columns)]
        for label, runs in study.variants.items()
    ]
    return Table("means", "Means over the OOD sets", ["detector", *columns.values()], rows)


def _comparisons(study: Study) -> Table:
    """Each variant against the best one that was scored on the same rows."""
    paired: dict[tuple[str, int], list[tuple[str, Run]]] = defaultdict(list)
    for label, runs in study.variants.items():
        for run in runs:
            paired[run.about["test_key"], run["seed"]].append((label, run))
    rows = []
    for (best_label, best), *others in paired.values():
        for label, run in others:
            difference, error, p_value = paired_test(
                *([one.inside, *(one.outside[name] for name in one.whole_sets)] for one in (run, best))
            )
            shown = "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"
            rows.append([label, best_label, str(run["seed"]), f"{difference:+.4f} ± {1.96 * error:.4f}", shown])
    header = ["detector", "against", "seed", "mean AUROC, difference", "p"]
    note = "DeLong's paired test, with a 95% interval. The p-values are not corrected for their number."
    return Table("comparisons", "Paired comparisons", header, rows, note)


def _with_interval(row: dict[str, float]) -> str:
    return f"{row['auroc']:.3f} [{row['auroc_low']:.3f}, {row['auroc_high']:.3f}]"


def _spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")
