"""Intervals and paired tests of the AUROC, from DeLong's variance."""

import math

import torch
from torch import Tensor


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


def _placements(inside: Tensor, outside: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the share of the other set that it is ordered rightly against; a tie counts half."""

    def share_below(values: Tensor, others: Tensor) -> Tensor:
        values, others = values.double().contiguous(), others.double().sort().values
        twice = torch.searchsorted(others, values) + torch.searchsorted(others, values, right=True)
        return twice.double() / (2 * len(others))

    return 1 - share_below(inside, outside), share_below(outside, inside)


def _variance(placements: Tensor) -> float:
    return float(placements.var()) / len(placements) if len(placements) > 1 else 0.0
