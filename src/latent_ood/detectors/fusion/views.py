"""What a view is, and the spaces that views share."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.core.latents import Latents, widened
from latent_ood.core.windows import Windows
from latent_ood.detectors.base import CHUNK_ROWS
from latent_ood.detectors.neighbours import unit


class Family(Enum):
    """What a view notices. Weights are first shared out among the families."""

    GAUSSIANS = auto()
    """Another domain."""
    NEIGHBOURS = auto()
    """Another subject."""
    CLASSES = auto()
    """A new class among known ones."""
    TRANSLATION = auto()
    """A translation that has left its source."""
    EXAMPLES = auto()
    """A text like the OOD examples."""


@dataclass(frozen=True)
class Column:
    """One number that a view gives for each text."""

    name: str
    family: Family
    share: float = 1
    """Its part of its family's weight."""
    spread: float | None = None
    """Its unit, if its standard deviation will not do, since it is zero for most texts."""
    short_discount: float | None = 0
    """How much is taken off its rise for short texts, whose pooled states are noisier. A rise for long texts is
    taken off whole, unless this is None."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The `rows` of a reference that a view learns from, with their `classes`, on the device to fit on."""

    reference: Latents
    rows: Tensor
    classes: Tensor
    ood: Latents | None = None
    level: float = 0.0
    """How like the `ood` examples a text may be, from 0 to 1, before that counts against it."""

    def states(self, pooling: str, layer: int) -> Tensor:
        return widened(getattr(self.reference, pooling)[self.rows, layer].to(self.classes.device))

    @property
    def with_wording(self) -> bool:
        """Whether there are lower layers. Plain vectors have none."""
        return not self.reference.is_plain_vectors

    @cached_property
    def spaces(self) -> tuple[Tensor, Tensor]:
        parts = [spaces(self.reference.mean[chunk].to(self.classes.device)) for chunk in self.rows.split(CHUNK_ROWS)]
        wording, last = zip(*parts, strict=True)
        return torch.cat(wording), torch.cat(last)


class View(Component):
    """Gives each text a number that grows as it leaves the reference, or several numbers that share their work.

    A stored view's scoring formula never changes: new mathematics is a new view. Fitting may change freely.
    """

    @property
    def columns(self) -> list[Column]:
        raise NotImplementedError

    def fit(self, sample: Sample) -> Self:
        return self

    def __call__(self, latents: Latents) -> Tensor:
        """[texts, columns], by tensor operations alone."""
        raise NotImplementedError


def spaces(mean: Tensor) -> tuple[Tensor, Tensor]:
    """Unit vectors of the lower half of the layers, which holds the wording, and of the last layer."""
    layers = unit(widened(mean))
    return unit(layers[:, : (layers.shape[1] + 1) // 2].sum(1)), layers[:, -1].contiguous()


def windows_from(mean: Tensor, counts: Tensor, tokens: Tensor) -> Windows:
    """`mean` holds the states of windows, of which each text has `counts`."""
    return Windows(torch.stack(spaces(mean), dim=1), mean[:, -1].norm(dim=1), counts, tokens)


def joint(wording: Tensor, last: Tensor, with_wording: bool) -> Tensor:
    """Both spaces side by side, as unit vectors."""
    return torch.cat([wording, last], dim=1).mul_(0.5**0.5) if with_wording else last
