"""Euclidean distances to the reference rows themselves. A row costs O(reference rows · d)."""

import torch
from torch import Tensor

from latent_ood.aggregation import Aggregation
from latent_ood.core.checks import Count, Share
from latent_ood.detectors.neighbours import distance_blocks, most_similar, unit
from latent_ood.detectors.vector import VectorDetector


class L2(VectorDetector, kind="l2"):
    """The mean Euclidean distance to the reference rows. On the `Lilo` aggregation, it is the paper's LiLO.

    `subsample` keeps that share of the rows, drawn once at fit.
    """

    subsample: Share | None
    centre_: Tensor
    reference_: Tensor

    def __init__(
        self,
        *,
        aggregation: Aggregation | str = "mean",
        pooling: str = "cls",
        subsample: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(aggregation=aggregation, pooling=pooling, seed=seed)
        self.subsample = subsample

    def _fit_vectors(self, vectors: Tensor, classes: Tensor) -> None:
        if self.subsample is not None:
            order = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(self.seed))
            vectors = vectors[order[: max(1, round(self.subsample * len(vectors)))]]
        self.centre_ = vectors.mean(0)
        self.reference_ = vectors - self.centre_

    def _score_vectors(self, vectors: Tensor, classes: Tensor | None) -> Tensor:
        sums = [block.sum(1).double() for block in distance_blocks(vectors - self.centre_, self.reference_)]
        return torch.stack(sums).sum(0) / len(self.reference_)


class KNN(VectorDetector, kind="knn"):
    """The distance to the k-th nearest reference row, all scaled to unit length (Sun et al. 2022)."""

    k: Count
    centre_: Tensor
    reference_: Tensor

    def __init__(
        self, *, aggregation: Aggregation | str = "last", pooling: str = "mean", k: int = 1, seed: int = 0
    ) -> None:
        super().__init__(aggregation=aggregation, pooling=pooling, seed=seed)
        self.k = k

    def _fit_vectors(self, vectors: Tensor, classes: Tensor) -> None:
        units = unit(vectors)
        # Transformer states share a large common part, under which float32 would not tell neighbours apart.
        self.centre_ = units.mean(0)
        self.reference_ = units.sub_(self.centre_)

    def _score_vectors(self, vectors: Tensor, classes: Tensor | None) -> Tensor:
        rows = unit(vectors) - self.centre_
        _, nearest = most_similar(rows, self.reference_, self.k, -self.reference_.norm(dim=1).square() / 2)
        return (rows - self.reference_[nearest[:, -1]]).norm(dim=1)
