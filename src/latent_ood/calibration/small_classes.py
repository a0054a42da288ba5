"""Fewer examples cover less of a class, so its texts score higher. An allowance evens that out."""

from torch import Tensor

# Found by thinning classes of the development corpora, in standard deviations of the calibration scores.
_SLOPE = 5.0
# A smaller class gets no more than one of this size, or any stray text that is given its label would be accepted.
_SMALLEST = 4


def allowances(sizes: Tensor, scores: Tensor) -> Tensor:
    """For each class of n rows, slope · σ · max(0, 1/√n − 1/√(N/2)), where N is the size of the median row's class."""
    typical = sizes.repeat_interleave(sizes).median()
    return (
        _SLOPE
        * scores.std().nan_to_num()
        * (sizes.clamp(min=_SMALLEST).double().rsqrt() - (typical.double() / 2).rsqrt()).clamp(min=0)
    )
