"""The matrix products that extraction and detectors spend their time in."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from latent_ood.compute import onednn

# Below this many multiplications, choosing a oneDNN kernel takes longer than the product.
_WORTH_IT = 1 << 17


def inner(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ others.T + bias`: [n, d] and [m, d] give [n, m]."""
    if onednn.suits(rows) and rows.numel() * len(others) >= _WORTH_IT:
        return onednn.linear(rows, others, bias)
    return nn.functional.linear(rows, others, bias)


def gram(chunks: Iterable[Tensor]) -> Tensor:
    """Σ XᵀX over chunks X [rows, d], summed in float64. Only one triangle of blocks is computed."""
    total = None
    for chunk in chunks:
        columns = chunk.T.contiguous()
        if total is None:
            total = columns.new_zeros(len(columns), len(columns), dtype=torch.float64)
        for start in range(0, len(columns), 256):
            total[start : start + 256, start:] += inner(columns[start : start + 256], columns[start:])
    assert total is not None
    return total.triu() + total.triu(1).T


def stacked_inner(rows: Tensor, others: Tensor) -> Tensor:
    """`inner` of each pair in two stacks: [k, n, d] and [k, m, d] give [k, n, m]."""
    if onednn.suits(rows) and rows.shape[1] >= 16:
        return torch.stack([inner(*pair) for pair in zip(rows, others, strict=True)])
    return rows @ others.mT
