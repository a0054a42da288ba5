"""What names a text's class: the model's head, or a kernel classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.core.latents import Latents
from latent_ood.core.texts import label_key
from latent_ood.detectors.base import class_ids
from latent_ood.detectors.classes import Classes
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.fusion.kernel_view import ClassKernel
from latent_ood.detectors.fusion.views import Sample
from latent_ood.detectors.neighbours import unit

# Prime, so that a file whose classes take turns still has each on both sides.
_JUDGE_EVERY = 7
# A head may trail the Gaussians by two standard errors and this much, since they may be right on every judged row.
_LEEWAY = 0.02
_LEAST_CHANCE = 0.02


class LabelPredictor(Component):
    names_: list[str]
    sharpness_: float | None = None
    """softmax(sharpness · logits) gives each class's chance. Guards of format 1 have none."""

    def __call__(self, latents: Latents) -> Tensor:
        """[rows, classes]: the largest output of a row names its class."""
        raise NotImplementedError

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs.double()

    def accuracy(self, test: Latents, labels: Sequence[str | None]) -> float:
        predicted = self(test).argmax(1).tolist()
        return sum(self.names_[at] == label for at, label in zip(predicted, labels, strict=True)) / max(len(test), 1)


class HeadLabels(LabelPredictor, kind="head_labels"):
    def __init__(self, names: Sequence[str]) -> None:
        self.names_ = list(names)

    def __call__(self, latents: Latents) -> Tensor:
        return latents.require("logits")


class _RegressionLabels(LabelPredictor):
    def logits(self, outputs: Tensor) -> Tensor:
        """A regression onto one-hot classes estimates chances, not their logarithms. The last term breaks ties."""
        return (outputs.double().clamp(min=0) + _LEAST_CHANCE).log() + _LEAST_CHANCE * outputs


class KernelLabels(_RegressionLabels, kind="kernel_labels"):
    kernel_: ClassKernel

    def __init__(self, reference: "LabelledRows", device: torch.device | str = "cpu") -> None:
        sample = Sample(reference.latents, torch.arange(len(reference.ids)), reference.ids.to(device))
        self.names_, self.kernel_ = reference.names, ClassKernel().fit(sample)

    def __call__(self, latents: Latents) -> Tensor:
        return self.kernel_.with_outputs(latents)[1]


class FusionLabels(_RegressionLabels, kind="fusion_labels"):
    """The same classifier where fusion holds it as a view. `Fusion.assess` gives its outputs along with the scores."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names_ = list(names)


class NearestClassLabels(LabelPredictor, kind="nearest_class_labels"):
    """The nearest class Gaussian on the last layer: a quick yardstick for a head, and what format 1 stored."""

    gaussians_: TiedGaussians

    def __init__(self, reference: "LabelledRows") -> None:
        self.names_ = reference.names
        self.gaussians_ = TiedGaussians().fit(unit(reference.latents.mean[:, -1]), reference.ids)

    def __call__(self, latents: Latents) -> Tensor:
        return -self.gaussians_.less_own_norm(self.gaussians_.whiten(unit(latents.mean[:, -1])))


@dataclass(frozen=True, eq=False)
class LabelledRows:
    latents: Latents
    names: list[str]
    ids: Tensor
    """Each row's place in `names`."""

    @classmethod
    def of(cls, latents: Latents, labels: Sequence[str | None] | None) -> "LabelledRows | None":
        ids = class_ids(labels, latents)
        return None if ids is None else cls(latents, sorted({name for name in labels or () if name is not None}), ids)

    def __getitem__(self, rows: Tensor) -> "LabelledRows":
        present, ids = self.ids[rows].unique(return_inverse=True)
        return LabelledRows(self.latents[rows], [self.names[at] for at in present.tolist()], ids)


def head_labels(reference: LabelledRows | None, head: Sequence[str]) -> HeadLabels | None:
    """The head, if it predicts the reference's classes. `head` names its outputs, and is empty if there is none."""
    if reference is None:
        return HeadLabels(head) if head else None
    if outputs := head_outputs(reference, head):
        users = {output: name for name, output in outputs.items()}
        return HeadLabels([users.get(output, name) for output, name in enumerate(head)])
    return None


def head_outputs(reference: LabelledRows | None, head: Sequence[str]) -> dict[str, int] | None:
    """The head's output for each class of `reference`, or None if the head does not predict those classes.

    Names settle it, but numbers do not: every task has a class 0. Then the head must prove itself on the rows,
    and do about as well as the nearest class Gaussian would.
    """
    if reference is None or not head:
        return None
    keys, by_key = list(map(label_key, reference.names)), {label_key(name): at for at, name in enumerate(head)}
    if not all(map(str.isdecimal, keys)) and by_key.keys() >= set(keys):
        return {name: by_key[key] for name, key in zip(reference.names, keys, strict=True)}
    logits, ids = reference.latents.require("logits"), reference.ids
    matched = Classes().fit(logits, ids)
    if (predicted := matched.predict(logits)) is None or matched.outputs_ is None:
        return None
    judged = torch.arange(len(ids)) % _JUDGE_EVERY == 0
    wanted = [reference.names[at] for at in ids[judged].tolist()]
    rival = NearestClassLabels(reference[~judged]).accuracy(reference.latents[judged], wanted)
    if (predicted == ids).double().mean() < rival - 2 * (rival * (1 - rival) / len(wanted)) ** 0.5 - _LEEWAY:
        return None
    return dict(zip(reference.names, matched.outputs_.tolist(), strict=True))
