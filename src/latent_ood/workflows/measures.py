"""The columns of a run's results that follow from its table of scores."""

from collections.abc import Collection
from dataclasses import asdict, fields
from typing import Any

import pandas as pd
import torch

from latent_ood import metrics
from latent_ood.reporting.runs import is_wrong, rows_against, scores_of


def of_set(scores: pd.DataFrame, name: str) -> dict[str, Any]:
    """The in-distribution rows against the OOD set `name`."""
    rows = rows_against(scores, name)
    inside, outside = scores_of(rows[~rows.is_ood]), scores_of(rows[rows.is_ood])
    low, high = metrics.auroc_interval(inside, outside)
    measured = asdict(metrics.measure(inside, outside))
    return {"n_in": len(inside), "n_out": len(outside), **measured, "auroc_low": low, "auroc_high": high}


def aurc_of_set(scores: pd.DataFrame, name: str) -> float:
    rows = rows_against(scores, name)
    return metrics.aurc(scores_of(rows), is_wrong(rows))


def of_labels(scores: pd.DataFrame) -> dict[str, Any]:
    """Accuracy, and how well the score finds the rows that get a wrong label (the paper's Appendix A)."""
    found: dict[str, Any] = dict.fromkeys(("accuracy", "misclassified_auroc", "misclassified_aupr"))
    rows = scores[~scores.is_ood].dropna(subset=["label", "predicted_label"])
    if len(rows):
        wrong, values = is_wrong(rows), scores_of(rows)
        found["accuracy"] = float((~wrong).double().mean())
        if wrong.any() and not wrong.all():
            measured = metrics.measure(values[~wrong], values[wrong])
            found |= {"misclassified_auroc": measured.auroc, "misclassified_aupr": measured.aupr_out}
    return found


def of_open_set(scores: pd.DataFrame, threshold: float | None, subsets: Collection[str]) -> dict[str, Any]:
    """All OOD sets together are the open class. `subsets` repeat rows of other sets."""
    rows = scores[~scores.dataset.isin(subsets) & (scores.is_ood | scores.label.notna())]
    if threshold is None or rows.is_ood.all() or rows.predicted_label.isna().any():
        return dict.fromkeys(field.name for field in fields(metrics.OpenSetMetrics))
    accepted = rows.score <= threshold
    names = sorted({*rows.label[~rows.is_ood], *rows.predicted_label[accepted]})

    def numbered(labels: pd.Series, known: pd.Series) -> torch.Tensor:
        return torch.tensor(pd.Index(names).get_indexer(labels)).masked_fill(
            torch.tensor(~known.to_numpy()), len(names)
        )

    predicted, wanted = numbered(rows.predicted_label, accepted), numbered(rows.label, ~rows.is_ood)
    return asdict(metrics.open_set_metrics(predicted, wanted, len(names)))
