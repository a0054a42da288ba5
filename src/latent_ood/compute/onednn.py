"""The oneDNN operators that `torch.compile` emits. They are not public API, so they are tried before any use.

On a CPU, torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. It also ships oneDNN,
which uses it: the same arithmetic, up to twice as fast.
"""

import os
import platform
from functools import cache

import torch
from torch import Tensor

# The rows in a typical batch, for which packed weights are laid out.
_TYPICAL_ROWS = 1024


def suits(tensor: Tensor) -> bool:
    """Whether a product on `tensor` can go to oneDNN. An exported graph gets torch's own operators."""
    return not torch.compiler.is_exporting() and tensor.is_cpu and tensor.dtype == torch.float32 and works()


@cache
def works() -> bool:
    if not torch.backends.mkldnn.is_available() or platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    # Two caches keep a kernel for each shape, and batches come in so many that the default 1,024 take a gigabyte.
    # Only these variables size them, and each thread reads them anew.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "96")
    weight = torch.arange(12, dtype=torch.float32, device="cpu").view(3, 4)
    try:
        with torch.autocast("cpu", enabled=False):
            return all(linear(weight, form, None).equal(weight @ weight.T) for form in (weight, packed(weight)))
    except (AttributeError, RuntimeError, TypeError):
        return False


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


def packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), _TYPICAL_ROWS)
