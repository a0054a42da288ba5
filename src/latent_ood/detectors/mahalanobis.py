"""Distances to class Gaussians."""

from typing import Literal

import torch
from torch import Tensor

from latent_ood.aggregation import Aggregation
from latent_ood.compute.products import inner
from latent_ood.core.errors import LatentOODError
from latent_ood.detectors.classes import class_means
from latent_ood.detectors.covariance import Shrinkage, TiedGaussians, covariance, whitening
from latent_ood.detectors.neighbours import unit
from latent_ood.detectors.vector import VectorDetector

# A class with fewer rows than this borrows the tied covariance.
_ROWS_FOR_OWN_COVARIANCE = 5


class Mahalanobis(VectorDetector, kind="mahalanobis"):
    """√((z − μ_ŷ)ᵀ Σ⁻¹ (z − μ_ŷ)) (Lee et al. 2018). Fitting costs O(rows · d² + d³), and a row O(d²).

    `covariance="per_class"` is the paper's, and `normalize` scales z to unit length first.
    """

    covariance: Literal["tied", "per_class"]
    shrinkage: Shrinkage
    normalize: bool
    tied_: TiedGaussians
    means_: Tensor | None = None
    whitenings_: list[Tensor] | None = None
    """With `means_`, for each class's own covariance."""

    def __init__(
        self,
        *,
        aggregation: Aggregation | str = "mean",
        pooling: str = "cls",
        covariance: Literal["tied", "per_class"] = "tied",
        shrinkage: Shrinkage = "auto",
        normalize: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(aggregation=aggregation, pooling=pooling, seed=seed)
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.normalize = normalize

    @property
    def exportable(self) -> bool:
        return self.covariance == "tied"

    def _fit_vectors(self, vectors: Tensor, classes: Tensor) -> None:
        vectors = unit(vectors) if self.normalize else vectors
        self.tied_ = TiedGaussians().fit(vectors, classes, self.shrinkage)
        if self.covariance == "per_class":
            self.means_ = class_means(vectors, classes)
            self.whitenings_ = [
                whitening(covariance(vectors[own], self.means_, classes[own], self.shrinkage), self.shrinkage).to(
                    vectors.dtype
                )
                if own.sum() >= _ROWS_FOR_OWN_COVARIANCE
                else self.tied_.whitening_
                for own in (classes == label for label in range(len(self.means_)))
            ]

    def _score_vectors(self, vectors: Tensor, classes: Tensor | None) -> Tensor:
        vectors = unit(vectors) if self.normalize else vectors
        if self.means_ is None or self.whitenings_ is None:
            return self.tied_.squared_distance(self.tied_.whiten(vectors), classes).sqrt()
        classes = self.tied_.nearest(self.tied_.whiten(vectors)) if classes is None else classes
        scores = torch.empty_like(vectors[:, 0])
        for label in classes.unique().tolist():  # Each row is still whitened only once, by its own class.
            own = classes == label
            scores[own] = inner(vectors[own] - self.means_[label], self.whitenings_[label]).norm(dim=1)
        return scores


class RelativeMahalanobis(VectorDetector, kind="relative_mahalanobis"):
    """min_c d_c² − d_0², with d_0 from one Gaussian over all rows (Ren et al. 2021). Costs as `Mahalanobis`.

    Σ_0 is the shrunk Σ_within plus Σ_between. Shrinking the two apart can invert the score.
    """

    shrinkage: Shrinkage
    gaussians_: TiedGaussians

    def __init__(
        self,
        *,
        aggregation: Aggregation | str = "last",
        pooling: str = "mean",
        shrinkage: Shrinkage = "auto",
        seed: int = 0,
    ) -> None:
        super().__init__(aggregation=aggregation, pooling=pooling, seed=seed)
        self.shrinkage = shrinkage

    @property
    def needs(self) -> frozenset[str]:
        return super().needs | {"classes"}

    def _fit_vectors(self, vectors: Tensor, classes: Tensor) -> None:
        if not classes.any():
            raise LatentOODError(
                "Relative Mahalanobis is zero everywhere with one class. Give labels, or use detector=fusion."
            )
        self.gaussians_ = TiedGaussians().fit(vectors, classes, self.shrinkage, relative=True)

    def _score_vectors(self, vectors: Tensor, classes: Tensor | None) -> Tensor:
        return self.gaussians_.relative_distances(self.gaussians_.whiten(vectors)).amin(1)
