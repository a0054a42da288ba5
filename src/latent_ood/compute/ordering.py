"""Sorting rows, and searching sorted ones."""

import torch
from torch import Tensor


def sorted_rows(values: Tensor) -> Tensor:
    """Each row in ascending order; `values` is used up. On a CPU, only NumPy's sort is vectorised."""
    if values.device.type != "cpu":
        return values.sort(1).values
    values.numpy().sort(axis=1)
    return values


def count_not_above(ordered: Tensor, values: Tensor) -> Tensor:
    """`torch.searchsorted(ordered, values, right=True)`, for a sorted row of `ordered` to each row of `values`.

    On a CPU, halving every interval at once has no branch to mispredict, which makes it twice as fast.
    """
    if values.device.type != "cpu" or values.shape[1] < 64:
        return torch.searchsorted(ordered, values, right=True)
    counts = torch.zeros_like(values, dtype=torch.long)
    for rows, wanted, found in zip(*(part.split(64) for part in (ordered, values, counts)), strict=True):
        left = rows.shape[1]
        while half := left // 2:
            found.add_(rows[:, half:].gather(1, found) <= wanted, alpha=half)
            left -= half
        found.add_(rows.gather(1, found) <= wanted)
    return counts
