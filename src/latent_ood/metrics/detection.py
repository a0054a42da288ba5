"""How well scores separate two sets of rows. OOD is the positive class, and scores higher."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchmetrics.functional.classification import (
    binary_auroc,
    binary_average_precision,
    binary_precision_recall_curve,
    binary_roc,
)

from latent_ood.core.errors import LatentOODError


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


def _thinned(x: Tensor, y: Tensor, points: int) -> tuple[Tensor, Tensor]:
    # Evenly along the curve, so that a sharp corner keeps its points.
    travelled = torch.cat([x.new_zeros(1), (x.diff().abs() + y.diff().abs()).cumsum(0)])
    keep = torch.searchsorted(travelled, torch.linspace(0, float(travelled[-1]), points)).clamp(max=len(x) - 1)
    keep = torch.cat([keep, torch.tensor([len(x) - 1])]).unique()
    return x[keep], y[keep]
