"""What a detector is."""

from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor

from latent_ood.component import Component
from latent_ood.detectors.classes import class_means
from latent_ood.detectors.neighbours import unit
from latent_ood.errors import LatentOODError
from latent_ood.latents import Latents

CHUNK_ROWS = 2048
_NOT_FINITE = "The latents hold values that are not finite, or too large to square."


class Detector(Component):
    """Scores latents: the higher, the further out of distribution.

    A subclass writes `_score`, and `_fit` if it learns anything. Fitted state goes in attributes that end in
    an underscore, of the kinds that `Component` allows, on `self.device`.
    """

    @property
    def needs(self) -> frozenset[str]:
        """Optional fields of `Latents` that it reads, and what else it needs.

        "classes" is two classes or more, "ood" is OOD examples, and "softmax" is a head that picks one class.
        """
        return frozenset()

    @property
    def uses_ood(self) -> bool:
        """Whether OOD examples, if given, change the fit."""
        return "ood" in self.needs

    @property
    def device(self) -> torch.device:
        return self._anchor.device if hasattr(self, "_anchor") else torch.device("cpu")

    def to(self, device: torch.device | str) -> Self:
        """Fit and score on `device`. Latents stay where they are, and go there a chunk at a time."""
        self._anchor = torch.empty(0)
        return super().to(device)

    def fit(self, reference: Latents, labels: Iterable[Any] | None = None, ood: Latents | None = None) -> Self:
        name = type(self).__name__
        if len(reference) < 2:
            raise LatentOODError(f"{name} needs at least 2 reference rows, and got {len(reference)}.")
        if "ood" in self.needs and not ood:
            raise LatentOODError(f"{name}, as set up here, learns from OOD examples: pass ood=.")
        for field in self.needs - {"ood", "classes", "softmax"}:
            reference.require(field)
        vars(self).pop("shape_", None)
        self._fit(reference, class_ids(labels, reference), ood if self.uses_ood else None)
        self.shape_ = list(reference.cls.shape[1:])
        return self.to(self.device)

    def score(self, latents: Latents) -> Tensor:
        """A float64 score for each row, on the CPU."""
        if not hasattr(self, "shape_"):
            raise LatentOODError(f"{type(self).__name__} is not fitted: call fit first.")
        if list(latents.cls.shape[1:]) != self.shape_:
            raise LatentOODError(
                f"{type(self).__name__} was fitted on states of shape {self.shape_}, and these have "
                f"{list(latents.cls.shape[1:])}. Use the same backbone and depth."
            )
        if not latents.is_finite():
            raise LatentOODError(_NOT_FINITE)
        parts = [self._score(chunk.to(self.device)).cpu().double() for chunk in latents.chunks(CHUNK_ROWS)]
        return finite(torch.cat([torch.empty(0, dtype=torch.float64), *parts]))

    def weights(self) -> dict[str, float]:
        """What it learnt to weigh, by name, for the report."""
        return {}

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        """`labels` are class numbers from 0, with none skipped."""

    def _score(self, latents: Latents) -> Tensor:
        raise NotImplementedError


def finite(values: Tensor) -> Tensor:
    if not values.sum().isfinite():
        raise LatentOODError(_NOT_FINITE)
    return values


def class_ids(labels: Iterable[Any] | None, reference: Latents) -> Tensor | None:
    """Each label's place among the sorted distinct labels. A row whose label is None joins the nearest class."""
    if labels is None:
        return None
    values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if len(values) != len(reference):
        raise LatentOODError(f"There are {len(reference)} reference rows and {len(values)} labels.")
    present = {value for value in values if value is not None and value == value}
    if not present:
        return None
    numbers = {label: at for at, label in enumerate(sorted(present, key=lambda v: (isinstance(v, str), v)))}
    ids = torch.tensor([numbers.get(value, -1) for value in values])
    if (unlabelled := ids < 0).any():
        vectors = unit(reference.mean[:, -1].float().cpu())
        ids[unlabelled] = (vectors[unlabelled] @ unit(class_means(vectors[~unlabelled], ids[~unlabelled])).T).argmax(1)
    return ids
