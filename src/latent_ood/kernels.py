"""The matrix product and the sort that extraction and detectors spend their time in.

On a CPU, torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. It also ships
oneDNN, which uses it: the same arithmetic, up to twice as fast. The operators are those that `torch.compile`
emits.
"""

import platform

import numpy as np
import torch
from torch import Tensor, nn

_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
# Below this many multiplications, choosing a oneDNN kernel takes longer than the product.
_WORTH_IT = 1 << 20


def _suits(tensor: Tensor) -> bool:
    return _ONEDNN and tensor.device.type == "cpu" and tensor.dtype == torch.float32


def inner(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ others.T + bias`: [n, d] and [m, d] give [n, m]."""
    if _suits(rows) and rows.numel() * len(others) >= _WORTH_IT:
        return torch.ops.mkldnn._linear_pointwise(rows, others, bias, "none", [], "")
    return nn.functional.linear(rows, others, bias)


class PackedLinear(nn.Module):
    """An inference-only linear layer whose weights are laid out for oneDNN once, not at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # Models read `.weight.dtype`, so the name stays.
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 1024)
        self.bias = None if bias is None else bias.detach()

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")


def pack_linear_layers(module: nn.Module) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and _suits(child.weight):
                setattr(parent, name, PackedLinear(child.weight, child.bias))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def sorted_rows(values: Tensor) -> Tensor:
    """Each row in ascending order. NumPy's sort uses vector instructions on a CPU, and torch's does not."""
    if values.device.type != "cpu":
        return values.sort(1).values
    return torch.from_numpy(np.sort(values.numpy(), axis=1))
