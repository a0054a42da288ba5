"""What a verdict says besides the score: the predicted label, and the nearest reference rows."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.component import Component
from latent_ood.data.corpus import Corpus
from latent_ood.data.labels import label_key
from latent_ood.detectors.base import class_ids
from latent_ood.detectors.classes import Classes
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.neighbours import most_similar, unit
from latent_ood.latents import Latents

# Prime, so that a file whose classes take turns still has each on both sides.
_JUDGE_EVERY = 7


def head_outputs(checkpoint: Checkpoint, reference: Corpus, latents: Latents) -> dict[str, int] | None:
    """The head's output for each class of `reference`, or None if the head does not predict those classes.

    Names settle it, but numbers do not: every task has a class 0. Then the head must prove itself on the rows,
    and do about as well as the nearest class Gaussian would.
    """
    ids = class_ids(reference.labels, latents)
    if not checkpoint.picks_one_class or ids is None:
        return None
    classes, logits = sorted(reference.classes), latents.require("logits")
    by_name = {label_key(name): at for at, name in enumerate(checkpoint.outputs)}
    if not all(label_key(name).isdecimal() for name in classes) and by_name.keys() >= set(map(label_key, classes)):
        return {name: by_name[label_key(name)] for name in classes}
    head = Classes().fit(logits, ids)
    if (predicted := head.predict(logits)) is None or head.outputs_ is None:
        return None
    judged = torch.arange(len(ids)) % _JUDGE_EVERY == 0
    rival = nearest_class_accuracy(latents[~judged], ids[~judged], latents[judged], ids[judged])
    margin = 2 * (rival * (1 - rival) / int(judged.sum())) ** 0.5 + 0.02  # Two standard errors, and a floor at 100%.
    if (predicted == ids).double().mean() < rival - margin:
        return None
    return dict(zip(classes, head.outputs_.tolist(), strict=True))


def nearest_class_accuracy(reference: Latents, labels: Tensor, test: Latents, wanted: Tensor) -> float:
    """How often a guard with no head gives the `wanted` label."""
    present, ids = labels.unique(return_inverse=True)
    gaussians = TiedGaussians().fit(Explainer._vectors(reference), ids)
    return float((present[gaussians.nearest(gaussians.whiten(Explainer._vectors(test)))] == wanted).double().mean())


class Explainer(Component):
    def fit(self, checkpoint: Checkpoint, reference: Corpus, latents: Latents) -> Self:
        vectors = self._vectors(latents)
        self.vectors_, self.rows_ = vectors.half(), torch.tensor(reference.rows)
        self.names_: list[str] = []
        self.gaussians_: TiedGaussians | None = None
        classes = reference.classes
        outputs = head_outputs(checkpoint, reference, latents)
        if checkpoint.picks_one_class and (outputs or not classes):
            users = {output: name for name, output in (outputs or {}).items()}
            self.names_ = [users.get(output, name) for output, name in enumerate(checkpoint.outputs)]
        elif (ids := class_ids(reference.labels, latents)) is not None:
            # No head knows these labels, so the nearest class Gaussian predicts them.
            self.names_, self.gaussians_ = sorted(classes), TiedGaussians().fit(vectors, ids)
        return self

    def labels(self, latents: Latents) -> list[str] | list[None]:
        if not self.names_:
            return [None] * len(latents)
        if self.gaussians_ is None:
            predicted = latents.require("logits").argmax(1)
        else:
            predicted = self.gaussians_.nearest(self.gaussians_.whiten(self._vectors(latents)))
        return [self.names_[at] for at in predicted.tolist()]

    def nearest_rows(self, latents: Latents, count: int) -> list[list[int]]:
        return self.rows_[most_similar(self._vectors(latents), self.vectors_.float(), count)[1]].tolist()

    @staticmethod
    def _vectors(latents: Latents) -> Tensor:
        return unit(latents.mean[:, -1])
