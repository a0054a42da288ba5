"""The base of detectors that measure a distance on one aggregated vector for each text."""

import copy
from typing import Annotated, Any, Literal, cast

import torch
from torch import Tensor

from latent_ood.aggregation import Aggregation, Exponential, KernelLilo, Last, Lilo, Mean
from latent_ood.aggregation.exponential import AlphaOverflowError
from latent_ood.core.checks import Seed, checked
from latent_ood.core.component import StoredAs
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents, Pooling, widened
from latent_ood.detectors.base import Detector, finite
from latent_ood.detectors.classes import Classes

_BY_NAME: dict[str, Any] = {
    "mean": Mean,
    "last": Last,
    "exponential": Exponential,
    "lilo": Lilo,
    "kernel_lilo": KernelLilo,
}
_TRIAL_ROWS = 5000
# Above any distance between finite aggregates, and small enough to sum.
_FURTHEST_OUT = 1e200


class VectorDetector(Detector, kind="vector_detector"):
    """A subclass writes `_fit_vectors` and `_score_vectors`, and so works with every aggregation."""

    aggregation: Aggregation
    pooling: Pooling
    seed: Seed
    aggregation_: Annotated[Aggregation, StoredAs("fitted_aggregation")]
    classes_: Classes

    def __init__(self, *, aggregation: Aggregation | str = "mean", pooling: str = "cls", seed: int = 0) -> None:
        if not isinstance(aggregation, Aggregation):
            aggregation = _BY_NAME[checked("aggregation", aggregation, Literal[tuple(_BY_NAME)])]()
        self.aggregation, self.pooling, self.seed = cast(Aggregation, aggregation), cast(Pooling, pooling), seed

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"ood"} if self.aggregation.needs_ood else ())

    def weights(self) -> dict[str, float]:
        learnt = getattr(self.aggregation_, "weights_", None)
        return {} if learnt is None else {f"layer {at}": weight for at, weight in enumerate(learnt.tolist(), 1)}

    def _fit_vectors(self, vectors: Tensor, classes: Tensor) -> None:
        raise NotImplementedError

    def _score_vectors(self, vectors: Tensor, classes: Tensor | None) -> Tensor:
        """`classes` are the head's predictions, or None if there is no head that predicts them."""
        raise NotImplementedError

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        aggregation = copy.deepcopy(self._chosen_aggregation(reference, labels, ood))
        self.aggregation_ = aggregation.fit(self._states(reference), self._states(ood) if ood else None)
        vectors = self.aggregation_(self._states(reference))
        self.classes_ = Classes().fit(reference.logits, labels)
        classes = self.classes_.of_reference(reference.logits, labels, len(reference)).to(self.device)
        self._fit_vectors(finite(vectors.to(self.device)), classes)

    def _score(self, latents: Latents) -> Tensor:
        vectors = self.aggregation_(self._states(latents))
        # A text so extreme that its aggregate overflows is the furthest out, and must not fail the others.
        overflows = ~vectors.sum(1).isfinite()
        scores = self._score_vectors(vectors.masked_fill(overflows[:, None], 0), self.classes_.predict(latents.logits))
        if not torch.compiler.is_exporting():
            scores = self.one_for_each_row(scores, len(vectors))
        return scores.double().masked_fill(overflows, _FURTHEST_OUT)

    def _states(self, latents: Latents) -> Tensor:
        return widened(getattr(latents, self.pooling)[:, 1:])

    def _chosen_aggregation(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> Aggregation:
        """The candidate that ranks the most OOD-train rows above held-back reference rows."""
        candidates = self.aggregation.candidates()
        if len(candidates) == 1 or ood is None or len(reference) < 3:
            return candidates[0]
        order = torch.randperm(len(reference), generator=torch.Generator().manual_seed(self.seed))[:_TRIAL_ROWS]
        held, kept = order.tensor_split([max(1, len(order) // 5)])
        fitting, judging = reference[kept], reference[held]
        wins = []
        for candidate in candidates:
            trial = copy.copy(self)
            trial.aggregation = candidate
            try:
                trial.fit(fitting, None if labels is None else labels[kept], ood)
                wins.append(int(torch.searchsorted(trial.score(judging).sort().values, trial.score(ood)).sum()))
            except AlphaOverflowError:
                break
        if not wins:
            raise LatentOODError("Every candidate for aggregation.alpha overflows. Give a smaller one.")
        return candidates[wins.index(max(wins))]
