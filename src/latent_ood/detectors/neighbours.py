"""Distances from rows to a reference, in blocks, so that memory does not grow with their product."""

from collections.abc import Iterator

import torch
from torch import Tensor

from latent_ood.compute.products import inner

_BLOCK_VALUES = 1 << 22


def unit(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, dim=-1)


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """[rows, others]. Centre both first, or the expansion ‖x‖² − 2xᵀy + ‖y‖² loses digits."""
    return inner(-2 * rows, others, others.norm(dim=1).square()).add_(rows.norm(dim=1)[:, None] ** 2).clamp_(min=0)


def blocks(rows: Tensor, reference: Tensor) -> Iterator[slice]:
    """Parts of the reference whose products with `rows` stay in the processor's cache."""
    if torch.compiler.is_exporting():  # A graph's steps cannot depend on the number of rows.
        return iter([slice(0, len(reference))])
    size = max(_BLOCK_VALUES // len(rows) // 32, 1) * 32
    return (slice(start, start + size) for start in range(0, len(reference), size))


def distance_blocks(rows: Tensor, reference: Tensor) -> Iterator[Tensor]:
    return (squared_distances(rows, reference[block]).sqrt_() for block in blocks(rows, reference))


def most_similar(rows: Tensor, reference: Tensor, count: int, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each row's `count` largest inner products with the reference (plus `bias`), best first, and whose they are."""
    found = []
    for block in blocks(rows, reference):
        values, places = top(inner(rows, reference[block], None if bias is None else bias[block]), count)
        found.append((values, places + block.start))
    values, owners = (torch.cat(parts, dim=1) for parts in zip(*found, strict=True))
    best, kept = top(values, count)
    return best, owners.gather(1, kept)


def top(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`values.topk(count)`, or all of each row if it is shorter."""
    rows, width = values.shape
    if width % 32 or width < 64 * count:
        return values.topk(min(count, width))
    # The best values lie in the groups with the best maxima. Maxima vectorise, where topk does not.
    groups = values.view(rows, -1, 32).amax(2).topk(count).indices
    places = (groups[..., None] * 32 + torch.arange(32, device=values.device)).flatten(1)
    best, kept = values.gather(1, places).topk(count)
    return best, places.gather(1, kept)
