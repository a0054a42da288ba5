"""How well a classifier does when it may also say "none of my classes"."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_f1_score


@dataclass(frozen=True)
class OpenSetMetrics:
    """Over K + 1 classes, of which the last holds every OOD row (Zhang et al. 2021)."""

    open_accuracy: float
    open_f1: float
    """The macro F1 of all K + 1."""
    f1_known: float
    f1_open: float


def open_set_metrics(predicted: Tensor, wanted: Tensor, known: int) -> OpenSetMetrics:
    """Classes are numbered from 0, and the open one is `known`."""
    f1 = multiclass_f1_score(predicted, wanted, known + 1, average="none").double()
    accuracy = float((predicted == wanted).double().mean())
    return OpenSetMetrics(accuracy, float(f1.mean()), float(f1[:-1].mean()), float(f1[-1]))


def risk_coverage_curve(scores: Tensor, wrong: Tensor) -> tuple[Tensor, Tensor]:
    """For each k: k/n, and the share of mistakes among the k rows with the lowest scores. Ties share their mistakes."""
    _, groups, sizes = scores.unique(return_inverse=True, return_counts=True)
    mistakes = (groups.bincount(wrong.double()) / sizes).repeat_interleave(sizes)
    accepted = torch.arange(1, len(scores) + 1, dtype=torch.float64)
    return accepted / len(scores), mistakes.cumsum(0) / accepted


def aurc(scores: Tensor, wrong: Tensor) -> float:
    """The area under that curve (Geifman et al. 2019). Lower is better."""
    return float(risk_coverage_curve(scores, wrong)[1].mean())
