"""Scores of reference rows from fits that did not see them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from latent_ood.core.latents import Latents


def out_of_fold(
    fit: Callable[[Tensor], Callable[[Latents], Tensor]], reference: Latents, order: Tensor, folds: Sequence[Tensor]
) -> Tensor:
    """What a fit on the other rows gives for each fold's rows, fold after fold.

    Args:
        fit: Takes the numbers of the rows to learn from, and returns a function from latents to a row for each.
        reference: Every row's latents.
        order: Every row's number, in the order in which `fit` should get them.
        folds: The numbers of each fold's rows. They need not cover the reference.
    """
    return torch.cat([fit(order[~torch.isin(order, fold)])(reference[fold]) for fold in folds])
