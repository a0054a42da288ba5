"""What a verdict says besides the score: the predicted label, and the nearest reference rows."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.component import Component
from latent_ood.data.corpus import Corpus
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.neighbours import most_similar, unit
from latent_ood.latents import Latents


class Explainer(Component):
    def fit(self, checkpoint: Checkpoint, reference: Corpus, latents: Latents) -> Self:
        vectors = self._vectors(latents)
        self.vectors_, self.rows_ = vectors.half(), torch.tensor(reference.rows)
        self.names_: list[str] = []
        self.gaussians_: TiedGaussians | None = None
        classes = reference.classes
        outputs = checkpoint.outputs_of(classes, reference.label_order)
        if checkpoint.classifies and (outputs or not classes):
            users = {output: name for name, output in (outputs or {}).items()}
            self.names_ = [users.get(output, name) for output, name in enumerate(checkpoint.label_names)]
        elif classes:  # No head knows these labels, so the nearest class Gaussian predicts them.
            ids = {name: at for at, name in enumerate(classes)}
            self.names_ = classes
            self.gaussians_ = TiedGaussians().fit(vectors, torch.tensor([ids[name] for name in reference.labels or ()]))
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
