"""The views that notice another subject."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.compute.products import inner
from latent_ood.core.latents import Latents
from latent_ood.detectors.fusion.views import Column, Family, Sample, View, spaces
from latent_ood.detectors.neighbours import blocks, top

_NEIGHBOURS = 5
# Keeps the logarithm finite for a text that equals its neighbours.
_LEAST_DISTANCE = 1e-4
_ROUNDING = 1e-3


class Neighbours(View, kind="neighbours"):
    """The log of the mean cosine distance to the 5 nearest rows on the last layer, and the least in the joint space.

    A cosine in the joint space is the mean of its halves', so both share one pass. A row costs O(reference rows · d).
    """

    wording_: Tensor | None
    last_: Tensor
    """[reference rows, width], as is `wording_`."""

    @property
    def columns(self) -> list[Column]:
        return [
            Column("neighbours, last", Family.NEIGHBOURS, 0.3, short_discount=1),
            Column("neighbours, joint", Family.NEIGHBOURS, 0.15),
        ]

    def fit(self, sample: Sample) -> Self:
        wording, self.last_ = sample.spaces
        self.wording_ = wording if sample.with_wording else None
        return self

    def __call__(self, latents: Latents) -> Tensor:
        wording, last = spaces(latents.mean)
        on_last, on_both = [], []
        for block in blocks(last, self.last_):
            cosines = inner(last, self.last_[block])
            values, places = top(cosines, _NEIGHBOURS)
            on_last.append(values)
            if self.wording_ is None:
                on_both.append(values[:, 0])
            else:
                on_both.append(_best_joint_cosine(cosines, places[:, 0], wording, self.wording_[block]))
        nearest = top(torch.cat(on_last, dim=1), _NEIGHBOURS)[0].mean(1)
        return torch.stack([(1 - nearest).clamp(min=_LEAST_DISTANCE).log(), 1 - torch.stack(on_both).amax(0)], dim=1)


def _best_joint_cosine(on_last: Tensor, nearest: Tensor, wording: Tensor, reference: Tensor) -> Tensor:
    if not torch.compiler.is_exporting() and len(wording) == 1:
        # For a single text, reading the reference takes longer than the products, so skip rows that cannot be
        # nearest: those that even a wording cosine of 1 would leave behind the last layer's nearest row.
        reached = on_last[0, nearest[0]] + wording[0] @ reference[nearest[0]]
        candidates = (on_last[0] >= reached - 1 - _ROUNDING).nonzero()[:, 0]
        if 4 * len(candidates) < len(reference):
            on_last, reference = on_last[:, candidates], reference.index_select(0, candidates)
    return (on_last + inner(wording, reference)).amax(1) / 2
