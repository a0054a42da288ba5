"""A bounded number of points that stand for a reference of any size."""

from collections.abc import Iterator

import torch
from torch import Tensor

from latent_ood.compute.products import inner
from latent_ood.detectors.classes import class_means
from latent_ood.detectors.neighbours import most_similar, unit

_POWER_STEPS = 3


def landmarks_of(rows: Tensor, classes: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """About `most` unit vectors and their classes: the rows themselves, or centres of rows within each class."""
    if len(rows) <= most:
        return rows, classes
    sizes = classes.bincount()
    # Shared out by the root of each class's size, so that small classes keep their rows.
    quotas = (most * sizes.sqrt() / sizes.sqrt().sum()).long().clamp(min=1).minimum(sizes)
    members = classes.argsort(stable=True).split(sizes.tolist())
    centres = [_centres(rows[own], int(quota)) for own, quota in zip(members, quotas, strict=True) if quota]
    counts = classes.new_tensor([len(part) for part in centres])
    return torch.cat(centres), sizes.nonzero()[:, 0].repeat_interleave(counts)


def _centres(rows: Tensor, count: int) -> Tensor:
    """One step of k-means, from evenly spaced rows."""
    seeds = rows[torch.linspace(0, len(rows) - 1, count).round().long()]
    nearest = most_similar(rows, seeds, 1)[1][:, 0]
    return unit(class_means(rows, nearest.unique(return_inverse=True)[1]))


def patches(points: Tensor, numbers: Tensor, most: int) -> Iterator[Tensor]:
    """`numbers` in groups of at most `most` nearby points, by halving along the direction of most variance."""
    if len(numbers) <= most:
        yield numbers
        return
    centred = points[numbers] - points[numbers].mean(0)
    along = inner(centred, centred[:1])[:, 0]
    for _ in range(_POWER_STEPS):
        along = centred @ unit(along @ centred)
    for half in numbers[along.argsort(stable=True)].chunk(2):
        yield from patches(points, half, most)
