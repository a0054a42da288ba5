"""Controls that ignore the hidden states. A benchmark that these solve says little about a detector."""

from typing import Literal

import torch
from torch import Tensor

from latent_ood.core.latents import Latents
from latent_ood.detectors.base import Detector
from latent_ood.detectors.classes import Classes

End = Literal["shorter", "longer", "unusual"]


class Length(Detector, kind="length"):
    """The number of tokens kept. `ood_is` says which end is OOD; "unusual" is either, from the reference's median."""

    ood_is: End
    median_: int

    def __init__(self, *, ood_is: End = "shorter") -> None:
        self.ood_is = ood_is

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"lengths"})

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        self.median_ = int(reference.require("lengths").median())

    def _score(self, latents: Latents) -> Tensor:
        lengths = latents.require("lengths").double()
        if self.ood_is == "unusual":
            return (lengths / self.median_).log().abs()
        return lengths if self.ood_is == "longer" else -lengths


class TfIdf(Detector, kind="tfidf"):
    """One minus the cosine between a text's TF-IDF vector of tokens and the nearest class centroid.

    idf = 1 + ln((1 + n) / (1 + df)). A token that the reference lacks has df = 0, so it counts against the text.
    """

    vocabulary_: Tensor
    idf_: Tensor
    centroids_: Tensor
    """[vocabulary + 1, classes]"""

    @property
    def exportable(self) -> bool:
        return False

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"tokens"})

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        tokens = reference.require("tokens")
        rows, ids, _ = token_counts(tokens)
        self.vocabulary_, frequency = ids.unique(return_counts=True)
        self.idf_ = 1 + ((1 + len(tokens)) / (1 + torch.cat([frequency, frequency.new_zeros(1)]).double())).log()
        classes = Classes().fit(reference.logits, labels).of_reference(reference.logits, labels, len(tokens))
        rows, columns, weights = self._vectors(tokens)
        centroids = weights.new_zeros(len(self.idf_), int(classes.max()) + 1)
        centroids.index_put_((columns, classes[rows]), weights, accumulate=True)
        self.centroids_ = torch.nn.functional.normalize(centroids, dim=0)

    def _score(self, latents: Latents) -> Tensor:
        rows, columns, weights = self._vectors(latents.require("tokens"))
        starts = torch.searchsorted(rows, torch.arange(len(latents), device=rows.device))
        cosines = torch.nn.functional.embedding_bag(
            columns, self.centroids_, starts, mode="sum", per_sample_weights=weights
        )
        return 1 - cosines.amax(1)

    def _vectors(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Rows, columns and values of unit vectors. The last column stands for every unknown token."""
        rows, ids, counts = token_counts(tokens)
        known = len(self.vocabulary_)
        columns = torch.searchsorted(self.vocabulary_, ids).clamp(max=known - 1)
        columns = torch.where(self.vocabulary_[columns] == ids, columns, known)
        weights = counts * self.idf_[columns]
        norms = weights.new_zeros(len(tokens)).index_add_(0, rows, weights**2).sqrt()
        return rows, columns, weights / norms[rows]


def token_counts(tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The row, id and count of each distinct token of each text, ordered by row."""
    rows, places = (tokens >= 0).nonzero().T
    pairs, counts = (rows << 32 | tokens[rows, places]).unique(return_counts=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, counts
