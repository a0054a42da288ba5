"""Integrated rank-weighted depth."""

import torch
from torch import Tensor

from latent_ood.aggregation import Aggregation
from latent_ood.compute.ordering import count_not_above, sorted_rows
from latent_ood.compute.products import inner
from latent_ood.core.checks import Count
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.neighbours import unit
from latent_ood.detectors.vector import VectorDetector


class IRW(VectorDetector, kind="irw"):
    """−mean_k min(F_k, 1 − F_k), the TRUSTED detector (Colombo et al. 2022).

    F_k is the share of class ŷ's reference rows whose projection on direction u_k is not above z's. `whiten`
    gives the affine-invariant depth (Staerman et al. 2021). A row costs O(directions · (d + log rows)).
    """

    directions: Count
    whiten: bool
    gaussians_: TiedGaussians
    axes_: Tensor
    """[directions, width]"""
    projections_: list[Tensor]
    """For each class, [directions, rows], sorted."""

    def __init__(
        self,
        *,
        aggregation: Aggregation | str = "mean",
        pooling: str = "cls",
        directions: int = 1000,
        whiten: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(aggregation=aggregation, pooling=pooling, seed=seed)
        self.directions = directions
        self.whiten = whiten

    @property
    def exportable(self) -> bool:
        return False

    def _fit_vectors(self, vectors: Tensor, classes: Tensor) -> None:
        self.gaussians_ = TiedGaussians().fit(vectors, classes)
        random = torch.Generator().manual_seed(self.seed)
        directions = unit(torch.randn(self.directions, vectors.shape[1], generator=random)).to(vectors)
        self.axes_ = directions @ self.gaussians_.whitening_ if self.whiten else directions
        self.projections_ = [sorted_rows(self._project(vectors[classes == label])) for label in classes.unique()]

    def _score_vectors(self, vectors: Tensor, classes: Tensor | None) -> Tensor:
        classes = self.gaussians_.nearest(self.gaussians_.whiten(vectors)) if classes is None else classes
        scores = vectors.new_empty(len(vectors), dtype=torch.float64)
        for label in classes.unique().tolist():
            own, reference = classes == label, self.projections_[label]
            below = count_not_above(reference, self._project(vectors[own]))
            scores[own] = -torch.minimum(below, reference.shape[1] - below).sum(0).double() / reference.numel()
        return scores

    def _project(self, vectors: Tensor) -> Tensor:
        """[directions, rows], of a copy of some rows, which is used up."""
        return inner(self.axes_, vectors.sub_(self.gaussians_.centre_))
