"""Distances from rows to a reference, in blocks, so that memory does not grow with their product."""

from collections.abc import Iterator

import torch
from torch import Tensor

from latent_ood.kernels import inner

_BLOCK = 2048


def unit(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, dim=-1)


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """[rows, others]. Centre both first, or the expansion ‖x‖² − 2xᵀy + ‖y‖² loses digits."""
    return inner(-2 * rows, others, others.norm(dim=1).square()).add_(rows.norm(dim=1)[:, None] ** 2).clamp_(min=0)


def distance_blocks(rows: Tensor, reference: Tensor) -> Iterator[Tensor]:
    return (squared_distances(rows, block).sqrt_() for block in reference.split(_BLOCK))


def most_similar(rows: Tensor, reference: Tensor, count: int, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each row's `count` largest inner products with the reference (plus `bias`), best first, and whose they are."""
    best = rows.new_empty(len(rows), 0)
    owners = best.long()
    for start in range(0, len(reference), _BLOCK):
        block = slice(start, start + _BLOCK)
        values, places = _top(inner(rows, reference[block], None if bias is None else bias[block]), count)
        best, kept = _top(torch.cat([best, values], dim=1), count)
        owners = torch.cat([owners, places + start], dim=1).gather(1, kept)
    return best, owners


def _top(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    rows, width = values.shape
    if width % 32 or width < 64 * count:
        return values.topk(min(count, width))
    # The best values lie in the groups with the best maxima. Maxima vectorise, where topk does not.
    groups = values.view(rows, -1, 32).amax(2).topk(count).indices
    places = (groups[..., None] * 32 + torch.arange(32, device=values.device)).flatten(1)
    best, kept = values.gather(1, places).topk(count)
    return best, places.gather(1, kept)
