"""The matrix product, sort and search that extraction and detectors spend their time in.

On a CPU, torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. It also ships
oneDNN, which uses it: the same arithmetic, up to twice as fast. The operators are those that `torch.compile`
emits.
"""

import ctypes
import os
import platform
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
# Below this many multiplications, choosing a oneDNN kernel takes longer than the product.
_WORTH_IT = 1 << 17
_SOFT_PAUSE = 1
# Two caches keep a kernel for each shape, and batches come in so many that the default 1,024 take a gigabyte.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "96")


def _stop_worker_threads() -> None:
    """GNU OpenMP hangs in a forked child that inherits its pool of threads. It starts a new one when next needed."""
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(_SOFT_PAUSE)


if platform.system() == "Linux":
    os.register_at_fork(before=_stop_worker_threads)


def _suits(tensor: Tensor) -> bool:
    return _ONEDNN and tensor.device.type == "cpu" and tensor.dtype == torch.float32


def inner(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ others.T + bias`: [n, d] and [m, d] give [n, m]."""
    if _suits(rows) and rows.numel() * len(others) >= _WORTH_IT:
        return torch.ops.mkldnn._linear_pointwise.default(rows, others, bias, "none", [], "")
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
    if _suits(rows) and rows.shape[1] >= 16:
        return torch.stack([inner(*pair) for pair in zip(rows, others, strict=True)])
    return rows @ others.mT


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return inner(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        rows, weight = context.saved_tensors
        flat = gradient.flatten(0, -2)
        of_weight = inner(flat.T.contiguous(), rows.flatten(0, -2).T.contiguous())
        return inner(gradient, weight.T.contiguous()), of_weight, flat.sum(0) if context.needs_input_grad[2] else None


class TrainableLinear(nn.Linear):
    """A linear layer that trains through `inner`, and is saved as any other."""

    def forward(self, rows: Tensor) -> Tensor:
        if _suits(rows) and not torch.is_autocast_enabled("cpu"):
            return _Product.apply(rows, self.weight, self.bias)
        return super().forward(rows)


def speed_up_training(module: nn.Module) -> None:
    for layer in module.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = TrainableLinear


class PackedLinear(nn.Module):
    """An inference-only linear layer whose weights are laid out for oneDNN once, not at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # Models read `.weight.dtype`, so the name stays.
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 1024)
        self.bias = None if bias is None else bias.detach()

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(rows, self.weight, self.bias, "none", [], "")


def pack_linear_layers(module: nn.Module) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and _suits(child.weight):
                setattr(parent, name, PackedLinear(child.weight, child.bias))


def best_device(trainer: Mapping[str, Any] | None = None) -> torch.device:
    """A GPU if there is one, unless Lightning's settings in `trainer` ask for the CPU."""
    wanted = (trainer or {}).get("accelerator") != "cpu"
    return torch.device("cuda" if wanted and torch.cuda.is_available() else "cpu")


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
