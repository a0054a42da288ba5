"""How well scores separate two sets of rows. OOD is the positive class, and scores higher."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score
from torchmetrics.functional.classification import (
    binary_auroc,
    binary_average_precision,
    binary_precision_recall_curve,
    binary_roc,
)

from latent_ood.errors import LatentOODError


@dataclass(frozen=True)
class Metrics:
    auroc: float
    aupr_out: float
    aupr_in: float
    fpr95: float
    """The share of OOD accepted when 95% of in-distribution is accepted."""
    frr95: float
    """The share of in-distribution rejected when 95% of OOD is caught."""
    err: float
    """The least share of wrong verdicts over all thresholds."""


def measure(inside: Tensor, outside: Tensor) -> Metrics:
    ranks, is_out = _ranked(inside, outside)
    rejected, caught = _counts(ranks, is_out)
    missed, accepted = _counts(1 - ranks, 1 - is_out)
    n_in, n_out = len(inside), len(outside)
    return Metrics(
        auroc=float(binary_auroc(ranks, is_out)),
        aupr_out=float(binary_average_precision(ranks, is_out)),
        aupr_in=float(binary_average_precision(1 - ranks, 1 - is_out)),
        fpr95=int(missed[20 * accepted >= 19 * n_in][0]) / n_out,
        frr95=int(rejected[20 * caught >= 19 * n_out][0]) / n_in,
        err=int((rejected + n_out - caught).min()) / (n_in + n_out),
    )


def auroc(inside: Tensor, outside: Tensor) -> float:
    return float(binary_auroc(*_ranked(inside, outside)))


def roc_curve(inside: Tensor, outside: Tensor, points: int = 200) -> tuple[Tensor, Tensor]:
    """False and true positive rates, thinned for drawing."""
    false_positive, true_positive, _ = binary_roc(*_ranked(inside, outside))
    return _thinned(false_positive, true_positive, points)


def precision_recall_curve(inside: Tensor, outside: Tensor, points: int = 200) -> tuple[Tensor, Tensor]:
    """Recall and precision, thinned for drawing."""
    precision, recall, _ = binary_precision_recall_curve(*_ranked(inside, outside))
    return _thinned(recall, precision, points)


def auroc_interval(inside: Tensor, outside: Tensor) -> tuple[float, float]:
    """A 95% interval: Wilson's, at the number of independent pairs that DeLong's variance amounts to.

    Unlike AUROC ± 1.96 standard errors, it stays in [0, 1] and keeps a width when the sets separate fully.
    """
    of_in, of_out = _placements(inside, outside)
    area, variance = float(of_out.mean()), _variance(of_in) + _variance(of_out)
    rows = min(len(inside), len(outside))
    # A handful of misordered pairs says little about the variance, so it is not believed below a floor.
    pairs = min(area * (1 - area) / variance, 8 * rows) if variance > 0 else rows
    spread = 1.96**2 / pairs
    half = math.sqrt(spread * area * (1 - area) + spread**2 / 4)
    low, high = ((area + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def paired_test(first: list[Tensor], second: list[Tensor]) -> tuple[float, float, float]:
    """DeLong's test on the mean AUROC of two detectors: the difference, its standard error, the p-value.

    Each list holds one detector's scores of the in-distribution rows, then of each OOD set.
    """
    sets = len(first) - 1
    shared, variance = torch.zeros(len(first[0]), dtype=torch.float64), 0.0
    for one, other in zip(first[1:], second[1:], strict=True):
        (one_in, one_out), (other_in, other_out) = _placements(first[0], one), _placements(second[0], other)
        shared += (one_in - other_in) / sets
        variance += _variance((one_out - other_out) / sets)
    difference, error = float(shared.mean()), math.sqrt(variance + _variance(shared))
    p_value = math.erfc(abs(difference) / error / math.sqrt(2)) if error else float(difference == 0)
    return difference, error, p_value


def classification_metrics(classes: int, prefix: str) -> MetricCollection:
    return MetricCollection(
        {"accuracy": MulticlassAccuracy(classes, average="micro"), "f1": MulticlassF1Score(classes)},
        prefix=prefix,
    )


def _ranked(inside: Tensor, outside: Tensor) -> tuple[Tensor, Tensor]:
    # torchmetrics puts scores outside [0, 1] through a sigmoid, which ties large ones. Ranks keep the order.
    if not len(inside) or not len(outside):
        raise LatentOODError("Metrics need at least one in-distribution and one OOD score.")
    scores = torch.cat([inside.double(), outside.double()])
    if scores.isnan().any():
        raise LatentOODError("Some scores are NaN, so they cannot be ranked.")
    ranks = scores.unique(return_inverse=True)[1].double() / len(scores)
    return ranks, (torch.arange(len(scores)) >= len(inside)).long()


def _counts(ranks: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """False and true positives at each threshold, as counts, so that 95% compares exactly."""
    false_rate, true_rate, _ = binary_roc(ranks, positive)
    positives = int(positive.sum())
    false, true = false_rate.double() * (len(ranks) - positives), true_rate.double() * positives
    return false.round().long(), true.round().long()


def _placements(inside: Tensor, outside: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the share of the other set that it is ordered rightly against; a tie counts half."""

    def share_below(values: Tensor, others: Tensor) -> Tensor:
        values, others = values.double().contiguous(), others.double().sort().values
        twice = torch.searchsorted(others, values) + torch.searchsorted(others, values, right=True)
        return twice.double() / (2 * len(others))

    return 1 - share_below(inside, outside), share_below(outside, inside)


def _variance(placements: Tensor) -> float:
    return float(placements.var()) / len(placements) if len(placements) > 1 else 0.0


def _thinned(x: Tensor, y: Tensor, points: int) -> tuple[Tensor, Tensor]:
    # Evenly along the curve, so that a sharp corner keeps its points.
    travelled = torch.cat([x.new_zeros(1), (x.diff().abs() + y.diff().abs()).cumsum(0)])
    keep = torch.searchsorted(travelled, torch.linspace(0, float(travelled[-1]), points)).clamp(max=len(x) - 1)
    keep = torch.cat([keep, torch.tensor([len(x) - 1])]).unique()
    return x[keep], y[keep]
