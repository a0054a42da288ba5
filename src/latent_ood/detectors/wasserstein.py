"""Optimal-transport detectors on an attention distribution π (Guerreiro et al. 2022)."""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from latent_ood.core.checks import Count, NonNegative, Seed
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import CHUNK_ROWS, Detector, finite
from latent_ood.detectors.classes import Classes

Signal = Literal["attention", "pooler"]
_SIGNALS = {"attention": ("attention", "lengths"), "pooler": ("head_input",)}


class WassToUniform(Detector, kind="wass_to_uniform"):
    """½‖π − u‖₁: the cost of moving π to the uniform u, at 1 for each move. A row costs O(tokens).

    `signal="pooler"` puts the head's input in place of π, as the code of Marey and Saban does.
    """

    signal: Signal

    def __init__(self, *, signal: Signal = "attention") -> None:
        self.signal = signal

    @property
    def needs(self) -> frozenset[str]:
        return frozenset(_SIGNALS[self.signal])

    def _score(self, latents: Latents) -> Tensor:
        return distance_to_uniform(*_signal(latents, self.signal))


def distance_to_uniform(mass: Tensor, lengths: Tensor) -> Tensor:
    uniform = (torch.arange(mass.shape[1], device=mass.device) < lengths[:, None]) / lengths[:, None].double()
    return (mass - uniform).abs().sum(1) / 2


class WassToData(Detector, kind="wass_to_data"):
    """The mean of the k least costs ‖cumsum(π − r)‖₁ of moving π to a reference's r, at |i − j| for each move.

    References are those of class ŷ whose length is within `window` of the text's; the window widens until it
    holds k, and keeps at most `max_references`, drawn at fit. A row costs O(max_references · tokens).
    With `signal="pooler"`, the cost is the L1 distance between inputs of the head.
    """

    signal: Signal
    k: Count
    window: NonNegative
    max_references: Count
    seed: Seed
    classes_: Classes
    profiles_: Tensor
    """[reference rows, tokens], shuffled, as are `lengths_` and `labels_`."""
    lengths_: Tensor
    labels_: Tensor
    keys_: Tensor
    """Class and length, sorted, of the rows numbered in `rows_`."""
    rows_: Tensor

    def __init__(
        self,
        *,
        signal: Signal = "attention",
        k: int = 4,
        window: float = 0.1,
        max_references: int = 1000,
        seed: int = 0,
    ) -> None:
        self.signal, self.k, self.window, self.max_references, self.seed = signal, k, window, max_references, seed
        if max_references < k:
            raise LatentOODError(f"detector.max_references must be at least detector.k, {k}, not {max_references}.")

    @property
    def needs(self) -> frozenset[str]:
        return frozenset(_SIGNALS[self.signal])

    @property
    def exportable(self) -> bool:
        return False

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        self.classes_ = Classes().fit(reference.logits, labels)
        order = torch.randperm(len(reference), generator=torch.Generator().manual_seed(self.seed))
        mass, lengths = _signal(reference, self.signal)
        self.profiles_, self.lengths_ = self._profiles(finite(mass))[order], lengths[order]
        # With no head to give a new row's class, all references are compared.
        labels = None if self.classes_.outputs_ is None else labels
        self.labels_ = self.classes_.of_reference(reference.logits, labels, len(reference))[order]
        # An index by class and length. No window reaches past the first `max_references` rows of one length.
        keys, rows = _key(self.labels_, self.lengths_).sort(stable=True)
        reachable = torch.arange(len(keys)) - torch.searchsorted(keys, keys) < self.max_references
        self.keys_, self.rows_ = keys[reachable], rows[reachable]

    def _score(self, latents: Latents) -> Tensor:
        mass, lengths = _signal(latents, self.signal)
        classes = self.classes_.predict(latents.logits)
        return self._costs(self._profiles(mass), lengths, torch.zeros_like(lengths) if classes is None else classes)

    def reference_scores(self) -> Tensor:
        """The scores of up to 2,048 reference rows, each against the others."""
        rows = slice(CHUNK_ROWS)
        return self._costs(self.profiles_[rows], self.lengths_[rows], self.labels_[rows], own_rows=True)

    def _profiles(self, mass: Tensor) -> Tensor:
        """The mass still to come after each position: 1 − cumsum, so that padding with zeros is exact."""
        return mass if self.signal == "pooler" else mass.flip(1).cumsum(1).flip(1)

    def _costs(self, profiles: Tensor, lengths: Tensor, classes: Tensor, own_rows: bool = False) -> Tensor:
        scores = profiles.new_zeros(len(profiles))
        keys, order = _key(classes, lengths).sort(stable=True)
        for rows in order.split(keys.unique_consecutive(return_counts=True)[1].tolist()):
            length = int(lengths[rows[0]])
            chosen = self._window(length, int(classes[rows[0]]), self.k + own_rows)
            width = int(self.lengths_[chosen].max())
            ours = profiles[rows, :length]
            ours, beyond = torch.nn.functional.pad(ours, (0, width - length)), ours[:, width:].sum(1)
            costs = torch.cdist(ours, self.profiles_[chosen, :width], p=1)
            if own_rows and len(chosen) > 1:
                costs[rows[:, None] == chosen] = torch.inf
            count = max(1, min(self.k, len(chosen) - own_rows))
            scores[rows] = costs.topk(count, largest=False).values.mean(1) + beyond
        return scores

    def _window(self, length: int, label: int, least: int) -> Tensor:
        """The rows of class `label` whose length is near, the first `max_references` of them as shuffled."""
        key, reach = _key(label, length), int(self.window * length + 1e-9)
        start, at, end = torch.searchsorted(
            self.keys_, self.keys_.new_tensor([_key(label, 0), key, _key(label + 1, 0)])
        ).tolist()
        gaps = (self.keys_[max(start, at - least) : min(end, at + least)] - key).abs()
        reach = max(reach, int(gaps.kthvalue(min(least, len(gaps))).values))
        low, high = torch.searchsorted(self.keys_, self.keys_.new_tensor([key - reach, key + reach + 1])).tolist()
        near = self.rows_[max(low, start) : min(high, end)]
        return near.topk(min(self.max_references, len(near)), largest=False).values


class WassCombo(Detector, kind="wass_combo"):
    """`WassToUniform` where it exceeds its reference `percentile`, rescaled; elsewhere `WassToData`.

    The rescaling maps the range of the first on the reference to that of the second.
    """

    percentile: Annotated[float, Field(ge=0, le=100, description="a number from 0 to 100")]
    to_uniform: WassToUniform
    to_data: WassToData
    threshold_: float
    scale_: float
    shift_: float

    def __init__(
        self,
        *,
        signal: Signal = "attention",
        percentile: float = 98,
        k: int = 4,
        window: float = 0.1,
        max_references: int = 1000,
        seed: int = 0,
    ) -> None:
        self.percentile = percentile
        self.to_uniform = WassToUniform(signal=signal)
        self.to_data = WassToData(signal=signal, k=k, window=window, max_references=max_references, seed=seed)

    @property
    def needs(self) -> frozenset[str]:
        return self.to_data.needs

    @property
    def exportable(self) -> bool:
        return False

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        uniform = self.to_uniform.fit(reference).score(reference)
        data = self.to_data.fit(reference, labels).reference_scores()
        self.threshold_ = float(uniform.quantile(self.percentile / 100))
        self.scale_ = float((data.max() - data.min()) / (uniform.max() - uniform.min()).clamp(min=1e-12))
        self.shift_ = float(data.min()) - self.scale_ * float(uniform.min())

    def _score(self, latents: Latents) -> Tensor:
        uniform = self.to_uniform.score(latents)
        return torch.where(uniform > self.threshold_, self.scale_ * uniform + self.shift_, self.to_data.score(latents))


def _key(label: Any, length: Any) -> Any:
    return (label << 32) + length


def _signal(latents: Latents, signal: str) -> tuple[Tensor, Tensor]:
    if signal == "attention":
        return latents.require("attention"), latents.require("lengths")
    pooled = latents.require("head_input")
    return pooled, torch.full((pooled.shape[0],), pooled.shape[1], device=pooled.device)
