"""Conformal p-values: the threshold, what it needs, and what it promises."""

import math
from fractions import Fraction

import torch
from torch import Tensor

from latent_ood.core.checks import Rate, checked
from latent_ood.core.errors import LatentOODError

DRIFT_LEVEL = 0.001
# As shares of the scores' scale: how close two scores of one text are in one batch, and at most in different ones.
_SAME, _ROUNDING = 1e-6, 2e-4


def checked_rate(rate: float) -> float:
    return checked("false_rejection_rate", rate, Rate)


def rows_needed(rate: float) -> int:
    return math.ceil(1 / Fraction(str(rate))) - 1


def require_rows(count: int, rate: float, mend: str) -> None:
    if count < rows_needed(rate):
        raise LatentOODError(
            f"A false-rejection rate of {rate:g} needs at least {rows_needed(rate)} calibration rows "
            f"that nothing was fitted or trained on, and there are {count}. {mend}"
        )


def p_values(calibration: Tensor, scores: Tensor) -> Tensor:
    """(1 + #{calibration ≥ score}) / (n + 1), for sorted `calibration`."""
    at_least = len(calibration) - torch.searchsorted(calibration, scores)
    return (1 + at_least.double()) / (len(calibration) + 1)


def threshold_rank(calibration_rows: int, rate: float) -> int:
    """A text is rejected if it scores above the calibration row of this rank, counted from the highest as 1."""
    return math.floor(Fraction(str(rate)) * (calibration_rows + 1))


def can_separate(scores: Tensor) -> bool:
    """Whether the scores differ by more than rounding."""
    return bool(scores.max() - scores.min() > _ROUNDING * scores.abs().mean() / 10)


def with_ties_raised(scores: Tensor) -> Tensor:
    """Sorted, with the scores of repeated texts a little higher.

    The same text scores slightly differently in another batch, and must still count as a tie with its repeats.
    """
    scores = scores.sort().values
    scale = scores.std().nan_to_num() + scores.abs() / 10
    tied = scores.diff() <= _SAME * scale[1:]
    repeated = torch.nn.functional.pad(tied, (1, 0)) | torch.nn.functional.pad(tied, (0, 1))
    return scores + repeated * _ROUNDING * scale


def interpolated(scores: Tensor, rate: float) -> Tensor:
    """Sorted, with the score that sets the threshold moved towards the next one.

    A threshold on one of n scores has a rate that is a multiple of 1/(n + 1): with 31 rows, 3.1% in place of 5%.
    Out-of-fold scores make no exact promise, so theirs may lie between two of them.
    """
    scores, rank = scores.sort().values, threshold_rank(len(scores), rate)
    if 0 < rank < len(scores):
        scores[-rank] = scores[-rank].lerp(scores[-rank - 1], rate * (len(scores) + 1) - rank)
    return scores


def likely_rates(calibration_rows: int, rate: float) -> tuple[float, float]:
    """The central 90% of the false-rejection rates that one threshold may have. They follow a beta distribution."""
    from scipy.special import betaincinv

    rank = threshold_rank(calibration_rows, rate)
    low, high = betaincinv(rank, calibration_rows + 1 - rank, [0.05, 0.95])
    return float(low), float(high)


def most_rejections(rows: int, calibration_rows: int, rate: float) -> int:
    """The most rejections among `rows` in-distribution texts that chance explains, at `DRIFT_LEVEL`.

    The count is beta-binomial: the threshold is itself an order statistic of a sample.
    """
    from scipy.stats import betabinom

    rank = threshold_rank(calibration_rows, rate)
    # Past this size the calibration sample's noise is all that is left, and the quantile only scales.
    sample = min(rows, 100_000)
    chances = torch.from_numpy(betabinom.pmf(range(sample + 1), sample, rank, calibration_rows + 1 - rank))
    return math.ceil(int((chances.cumsum(0) < 1 - DRIFT_LEVEL).sum()) * rows / sample)
