"""Which class a row is compared with."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.core.component import Component


class Classes(Component, kind="classes"):
    """The reference's classes are its labels, else the head's predictions, else one class.

    A new row's class is the head's prediction, if the head predicts those classes. Otherwise `predict` gives
    None, and the detector takes the nearest class. Outputs that match no reference class are passed over.
    """

    outputs_: Tensor | None
    """[classes]: the head's output for each."""

    def fit(self, logits: Tensor | None, labels: Tensor | None) -> Self:
        self.outputs_ = None
        if logits is None:
            return self
        predicted = logits.argmax(1)
        if labels is None:
            self.outputs_ = predicted.unique()
            return self
        # The head may number the classes otherwise, or have been trained for another task altogether.
        counts = torch.zeros(int(labels.max()) + 1, logits.shape[1], dtype=torch.long)
        counts.index_put_((labels, predicted.cpu()), torch.tensor(1), accumulate=True)
        right, outputs = counts.max(1)
        by_guessing = counts.sum(1).max()
        if len(outputs.unique()) == len(outputs) and 2 * right.sum() > len(labels) + by_guessing:
            self.outputs_ = outputs.to(logits.device)
        return self

    def of_reference(self, logits: Tensor | None, labels: Tensor | None, rows: int) -> Tensor:
        if labels is not None:
            return labels
        predicted = self.predict(logits)
        return torch.zeros(rows, dtype=torch.long) if predicted is None else predicted

    def predict(self, logits: Tensor | None) -> Tensor | None:
        return None if self.outputs_ is None or logits is None else logits[:, self.outputs_].argmax(1)


def class_means(vectors: Tensor, classes: Tensor) -> Tensor:
    """[classes, width]. Summed in chunks and about the first row, since a long float32 sum loses digits."""
    totals = vectors.new_zeros(int(classes.max()) + 1, vectors.shape[1], dtype=torch.float64)
    for chunk, ids in zip(vectors.split(1024), classes.split(1024), strict=True):
        totals += torch.zeros_like(totals, dtype=vectors.dtype).index_add_(0, ids, chunk - vectors[0])
    return (totals / classes.bincount()[:, None] + vectors[0]).to(vectors.dtype)
