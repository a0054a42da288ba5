"""What a detector is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, Self

import torch
from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.core.errors import LatentOODError, suggestion
from latent_ood.core.latents import Latents
from latent_ood.detectors.classes import class_means
from latent_ood.detectors.neighbours import unit

CHUNK_ROWS = 2048
NEEDS_BESIDE_LATENTS = frozenset({"ood", "classes", "softmax"})
_NOT_FINITE = "The latents hold values that are not finite, or too large to square."


class Detector(Component, kind="detector"):
    """Scores latents: the higher, the further out of distribution.

    A subclass writes `_score`, and `_fit` if it learns anything. Fitted state goes in attributes that end in
    an underscore, of the kinds that `Component` allows, on `self.device`.
    """

    config_group = "detector"
    shape_: list[int] | None = None
    """[layers + 1, width] of the states that it was fitted on."""
    _device: torch.device = torch.device("cpu")

    @property
    def needs(self) -> frozenset[str]:
        """Optional fields of `Latents` that it reads, and what else it needs.

        "classes" is two classes or more, "ood" is OOD examples, and "softmax" is a head that picks one class.
        """
        return frozenset()

    @property
    def checked_needs(self) -> frozenset[str]:
        """`needs` as a set, however a subclass gave it."""
        given: Any = self.needs
        known = sorted({field.name for field in fields(Latents)} | NEEDS_BESIDE_LATENTS)
        needs = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        for need in (need for need in needs if need not in known):
            raise LatentOODError(
                f"{type(self).__name__}.needs has {need!r}.{suggestion(str(need), known)} It may name "
                f"{', '.join(known)}. For token states or the model itself, subclass ProbingDetector."
            )
        return frozenset(needs)

    @property
    def uses_ood(self) -> bool:
        """Whether OOD examples, if given, change the fit."""
        return "ood" in self.checked_needs

    @property
    def exportable(self) -> bool:
        """False if scoring branches on values, which `torch.export` cannot follow."""
        return True

    @property
    def device(self) -> torch.device:
        return self._device

    def to(self, device: torch.device | str) -> Self:
        """Fit and score on `device`. Latents stay where they are, and go there a chunk at a time."""
        self._device = torch.device(device)
        return super().to(device)

    def fit(self, reference: Latents, labels: Iterable[Any] | None = None, ood: Latents | None = None) -> Self:
        with self._fitting(reference, ood):
            self._fit(reference, class_ids(labels, reference), ood if self.uses_ood else None)
        return self

    @contextmanager
    def _fitting(self, reference: Latents, ood: Latents | None) -> Iterator[None]:
        name = type(self).__name__
        if len(reference) < 2:
            raise LatentOODError(f"{name} needs at least 2 reference rows, and got {len(reference)}.")
        if "ood" in self.checked_needs and not ood:
            raise LatentOODError(f"{name}, as set up here, learns from OOD examples: pass ood=.")
        for field in self.checked_needs - NEEDS_BESIDE_LATENTS:
            reference.require(field)
        self.shape_ = None
        yield
        self.shape_ = list(reference.cls.shape[1:])
        self.to(self.device)

    def __call__(self, latents: Latents) -> Tensor:
        """The scores of latents that are on its device, with no checks: the function that `torch.export` traces."""
        return self._score(latents).double()

    def score(self, latents: Latents) -> Tensor:
        """A float64 score for each row, on the CPU."""
        self.check(latents)
        parts = [self._checked_scores(chunk.to(self.device)) for chunk in latents.chunks(CHUNK_ROWS)]
        return torch.cat([torch.empty(0, dtype=torch.float64), *parts])

    def check(self, latents: Latents) -> None:
        if self.shape_ is None:
            raise LatentOODError(f"{type(self).__name__} is not fitted: call fit first.")
        if list(latents.cls.shape[1:]) != self.shape_:
            raise LatentOODError(
                f"{type(self).__name__} was fitted on states of shape {self.shape_}, and these have "
                f"{list(latents.cls.shape[1:])}. Use the same backbone and depth."
            )
        if not latents.is_finite():
            raise LatentOODError(_NOT_FINITE)

    def _checked_scores(self, latents: Latents) -> Tensor:
        scores = self.one_for_each_row(self._score(latents), len(latents)).double().cpu()
        if not scores.sum().isfinite():
            raise LatentOODError(
                f"{type(self).__name__} gave scores that are not finite. The latents may be too large."
            )
        return scores

    def one_for_each_row(self, scores: Any, rows: int) -> Tensor:
        if not isinstance(scores, Tensor) or scores.shape != (rows,):
            got = f"the shape {list(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
            raise LatentOODError(f"{type(self).__name__} must give a tensor of {rows} scores, and gave {got}.")
        return scores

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
