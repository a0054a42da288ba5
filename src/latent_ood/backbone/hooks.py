"""Pooling hidden states and catching attention while a model runs.

Hooks stay on the model and write to the calling thread's `Recording`, so threads can share a model.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from latent_ood.core.errors import LatentOODError

ATTENTION = "latent_ood_sdpa"


@dataclass(frozen=True)
class AttentionCall:
    """The inputs of one fused attention call, from which the few rows wanted are computed afterwards."""

    query: Tensor
    key: Tensor
    mask: Tensor | None
    scaling: float | None
    bias: Tensor | None

    def rows(self, positions: Tensor) -> Tensor:
        """Weights [texts, heads, rows, keys] of the queries at `positions` [texts, rows]."""
        texts, heads, queries, width = self.query.shape

        def picked(values: Tensor) -> Tensor:
            return _at(values.expand(texts, -1, queries, -1), positions)

        key = self.key.float()
        if key.shape[1] != heads:
            key = key.repeat_interleave(heads // key.shape[1], dim=1)
        logits = picked(self.query).float() @ key.mT * (self.scaling or width**-0.5)
        if self.bias is not None:
            logits += picked(self.bias)
        if self.mask is not None:
            mask = picked(self.mask)
            logits = logits.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else logits + mask
        return logits.softmax(-1)


def _at(values: Tensor, positions: Tensor) -> Tensor:
    """The rows of `values` [texts, heads, tokens, width] at `positions`. `take_along_dim` would fix export's sizes."""
    return values.gather(2, positions[:, None, :, None].expand(-1, values.shape[1], -1, values.shape[3]))


def attention_rows(caught: AttentionCall | Tensor, positions: Tensor) -> Tensor:
    """Attention [texts, rows, keys] from `positions` [texts, rows], averaged over heads."""
    if isinstance(caught, Tensor):
        return _at(caught.float(), positions).mean(1)
    return caught.rows(positions).mean(1)


@dataclass
class Recording:
    model: str
    mask: Tensor
    """[texts, tokens], true at real tokens."""
    summary: Tensor
    """[texts]: the position of the token that stands for the text."""
    depth: int | None
    """The pass is stopped after this many layers."""
    cross_layer: int | None = None
    pooled: list[Tensor] = field(default_factory=list)
    """[texts, 2, width] for each layer so far: the summary token's state, and the mean."""
    self_attention: AttentionCall | Tensor | None = None
    cross_attention: AttentionCall | Tensor | None = None
    head_input: Tensor | None = None
    _decoder_calls: int | None = None

    def __post_init__(self) -> None:
        is_summary = torch.arange(self.mask.shape[1], device=self.mask.device) == self.summary[:, None]
        self._weights = torch.stack([is_summary.float(), self.mask / self.mask.sum(1, keepdim=True)], dim=1)

    def pool(self, states: Tensor) -> None:
        if states.shape[:2] != self.mask.shape:
            raise LatentOODError(f"The model {self.model!r} is not supported: its layers keep no state per token.")
        # Both poolings are weighted sums over tokens, whose precision autocast must not lower.
        device = states.device.type
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            self.pooled.append(torch.bmm(self._weights, states.float()))
        if self.depth is not None and len(self.pooled) > self.depth:
            raise _DeepEnoughError

    def end_encoder(self, states: Tensor) -> None:
        self._decoder_calls = 0
        self.pool(states)

    def attend(self, caught: AttentionCall | Tensor) -> None:
        if self._decoder_calls is None:
            self.self_attention = caught
            return
        # A decoder layer attends to itself, then to the source.
        if divmod(self._decoder_calls, 2) == (self.cross_layer, 1):
            self.cross_attention = caught
        self._decoder_calls += 1


class _DeepEnoughError(Exception):
    pass


_current: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def recording(into: Recording) -> Iterator[None]:
    token = _current.set(into)
    try:
        with suppress(_DeepEnoughError):
            yield
    finally:
        _current.reset(token)


def install(stack: nn.Module, blocks: nn.ModuleList, head: nn.Module | None) -> None:
    """Each block's input is the state before it; the stack's output is the last, after any final norm."""

    def before_block(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if active := _current.get():
            active.pool(args[0] if args else kwargs["hidden_states"])

    def after_stack(_: nn.Module, __: Any, output: Any) -> None:
        if active := _current.get():
            active.end_encoder(output[0])

    def before_head(_: nn.Module, args: tuple[Any, ...]) -> None:
        if active := _current.get():
            active.head_input = args[0]

    for block in blocks:
        block.register_forward_pre_hook(before_block, with_kwargs=True)
    stack.register_forward_hook(after_stack)
    if head is not None:
        head.register_forward_pre_hook(before_head)


def install_eager_attention(model: nn.Module) -> None:
    """For families with no fused attention, whose innermost attention modules return their weights."""

    def after_attention(_: nn.Module, __: Any, output: Any) -> None:
        if (active := _current.get()) and isinstance(output, tuple) and isinstance(output[-1], Tensor):
            active.attend(output[-1])

    def attends(module: nn.Module) -> bool:
        return type(module).__name__.endswith("Attention")

    for module in model.modules():
        if attends(module) and sum(map(attends, module.modules())) == 1:
            module.register_forward_hook(after_attention)


def _sdpa(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
    if active := _current.get():
        active.attend(AttentionCall(query, key, attention_mask, options.get("scaling"), options.get("position_bias")))
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


AttentionInterface.register(ATTENTION, _sdpa)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)
