"""Linear layers that run through oneDNN. Both keep their parameters, so a model saves and exports as before."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from latent_ood.compute import onednn
from latent_ood.compute.products import inner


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
        if onednn.suits(rows) and not torch.is_autocast_enabled("cpu"):
            return _Product.apply(rows, self.weight, self.bias)
        return super().forward(rows)


def speed_up_training(module: nn.Module) -> None:
    for layer in module.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = TrainableLinear


class PackedLinear(nn.Linear):
    """For inference: holds a second copy of its weight, laid out for oneDNN once and not at every call."""

    packed: Tensor | None = None

    def forward(self, rows: Tensor) -> Tensor:
        if self.packed is None or torch.is_grad_enabled() or not onednn.suits(rows):
            return super().forward(rows)
        return onednn.linear(rows, self.packed, self.bias)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"packed": None}

    # Moving or replacing the weight leaves the copy stale.
    def _apply(self, *arguments: Any, **options: Any) -> Self:
        before = self.weight.data_ptr()
        super()._apply(*arguments, **options)
        if self.weight.data_ptr() != before:
            self.packed = None
        return self

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        self.packed = None
        super()._load_from_state_dict(*arguments, **options)


def pack_linear_layers(module: nn.Module) -> None:
    for layer in module.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = PackedLinear
        if isinstance(layer, PackedLinear) and layer.packed is None and onednn.suits(layer.weight):
            layer.packed = onednn.packed(layer.weight)
