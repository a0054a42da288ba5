"""Scores of reference rows from fits that did not see them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from latent_ood.core.latents import Latents

FOLDS = 5
# Each fold costs a fit, so only as many are used as give this many rows.
ENOUGH_ROWS = 500
_MOST_ROWS_IN_A_FOLD = 2000


@dataclass(frozen=True, eq=False)
class Trial:
    """Texts to be scored out of fold: reference rows, or other spellings of them."""

    folds: list[Tensor]
    """The reference rows that each fit leaves out. They need not cover the reference."""
    rows: Tensor
    """For each text, the reference row that it stands for. Each is in a fold."""
    latents: Latents

    @classmethod
    def of(cls, reference: Latents, classes: Tensor, seed: int) -> "Trial":
        folds = stratified_folds(classes, seed)
        return cls(folds, torch.cat(folds), reference[torch.cat(folds)])


def stratified_folds(
    classes: Tensor, seed: int, groups: Tensor | None = None, wanted: Tensor | None = None, enough: int = ENOUGH_ROWS
) -> list[Tensor]:
    """Folds that each take an even share of every class, until they hold `enough` of the `wanted` rows, or all.

    Args:
        classes: Each row's class.
        seed: Decides the draw.
        groups: A number for each row, shared by rows that must be left out together.
        wanted: Which rows are of use. By default all.
        enough: How many of those are needed.
    """
    count = len(classes)
    wanted = torch.ones(count, dtype=torch.bool) if wanted is None else wanted
    group_of = torch.arange(count) if groups is None else groups.unique(return_inverse=True)[1]
    leaders = torch.full((int(group_of.max()) + 1,), count).scatter_reduce(0, group_of, torch.arange(count), "amin")
    order = torch.randperm(len(leaders), generator=torch.Generator().manual_seed(seed))
    parts = max(FOLDS, count // max(_MOST_ROWS_IN_A_FOLD, enough))
    # In a large reference a few wanted rows go first in their classes, so that one fit serves them all.
    gathered = count > FOLDS * enough and FOLDS * wanted.sum() < count
    order = order[(2 * classes[leaders] + (~wanted[leaders] & gathered))[order].argsort(stable=True)]
    places = torch.arange(len(order))
    if gathered:
        ordered = classes[leaders][order]
        turns = (places - torch.searchsorted(ordered, ordered)) * parts // ordered.bincount()[ordered]
    else:
        turns = places % parts
    fold_of = turns[order.argsort()][group_of]
    folds: list[Tensor] = []
    for part in fold_of[wanted].unique():
        if sum(int(wanted[fold].sum()) for fold in folds) < enough and count - (fold_of == part).sum() > 0:
            folds.append((fold_of == part).nonzero()[:, 0])
    return folds


def _others(fold: Tensor, count: int) -> Tensor:
    """The numbers below `count` that are not in `fold`."""
    return torch.ones(count, dtype=torch.bool).index_fill_(0, fold, False).nonzero()[:, 0]


def out_of_fold(fit: Callable[[Tensor], Callable[[Latents], Tensor]], count: int, trial: Trial) -> Tensor:
    """For each of the trial's texts, what a fit without its fold gives.

    Args:
        fit: Takes the numbers of the rows to learn from, and returns a function from latents to a row for each.
        count: The number of reference rows.
        trial: The folds and the texts.
    """
    places = [torch.isin(trial.rows, fold).nonzero()[:, 0] for fold in trial.folds]
    found = [
        fit(_others(fold, count))(trial.latents[at]) for fold, at in zip(trial.folds, places, strict=True) if len(at)
    ]
    return torch.cat(found)[torch.cat(places).argsort()]
