"""The detector that fits the views and their combiner."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from latent_ood.core.checks import Seed
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import CHUNK_ROWS, Detector
from latent_ood.detectors.classes import Classes
from latent_ood.detectors.folds import out_of_fold
from latent_ood.detectors.fusion.class_views import KernelRidge, RelativeDistance
from latent_ood.detectors.fusion.combiner import Combiner
from latent_ood.detectors.fusion.gaussian_views import LayerGaussians
from latent_ood.detectors.fusion.neighbour_views import Neighbours
from latent_ood.detectors.fusion.translation_views import AttentionSpread, LogProbability
from latent_ood.detectors.fusion.views import Column, Sample, View
from latent_ood.detectors.fusion.weights import effective_rank, family_weights, prior_weights, with_examples

# A fold is a fifth of the rows, up to a limit. Each costs a fit, so only as many are used as give enough rows.
_FOLDS, _MOST_ROWS_IN_A_FOLD, _ENOUGH_HELD_BACK = 5, 1000, 250


class Fusion(Detector, kind="fusion"):
    """A weighted sum of standardised views: Gaussians on every layer, nearest neighbours, and class views.

    Each view is standardised on rows that a first fit did not see, and then fitted on every row. The weights follow
    from the reference's effective rank and number of classes, and from OOD examples if there are any.
    A row costs O(layers · d² + reference rows · d).
    """

    seed: Seed
    views_: list[View]
    combiner_: Combiner

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = seed

    @property
    def uses_ood(self) -> bool:
        return True

    @property
    def columns(self) -> list[Column]:
        return [column for view in self.views_ for column in view.columns]

    def weights(self) -> dict[str, float]:
        return dict(zip((column.name for column in self.columns), self.combiner_.weights_.tolist(), strict=True))

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        count = len(reference)
        classes = Classes().fit(reference.logits, labels).of_reference(reference.logits, labels, count).cpu()
        class_count, translations = int(classes.max()) + 1, reference.log_probability is not None
        kinds: list[type[View]] = [LayerGaussians, Neighbours]
        kinds += [RelativeDistance, KernelRidge] if class_count > 2 else []
        kinds += [AttentionSpread, LogProbability] if translations else []

        def sample_of(rows: Tensor) -> Sample:
            return Sample(reference, rows, classes[rows].unique(return_inverse=True)[1].to(self.device))

        def fitted_on(rows: Tensor) -> Callable[[Latents], Tensor]:
            sample = sample_of(rows)
            views = [kind().fit(sample) for kind in kinds]
            return lambda latents: values_of(views, latents.to(self.device))

        order = torch.randperm(count, generator=torch.Generator().manual_seed(self.seed))
        size = min(_MOST_ROWS_IN_A_FOLD, -(-count // _FOLDS))
        folds = order.split(size)[: -(-_ENOUGH_HELD_BACK // size)]
        held_back = out_of_fold(fitted_on, reference, order, folds)
        lengths = None if reference.lengths is None else reference.lengths[torch.cat(folds)].to(self.device)

        whole = sample_of(order)
        self.views_ = [kind().fit(whole) for kind in kinds]
        self.combiner_ = Combiner().fit(held_back, lengths, self.columns)
        inside = self.combiner_.standardised(held_back, lengths)
        families = family_weights(effective_rank(whole.spaces[1]), class_count, translations)
        weights = prior_weights(self.views_, families, inside)
        if ood:
            examples = ood[:: 1 + len(ood) // CHUNK_ROWS].to(self.device)
            outside = self.combiner_.standardised(values_of(self.views_, examples), examples.lengths)
            weights = with_examples(weights, inside, outside)
        self.combiner_.weights_ = weights

    def _score(self, latents: Latents) -> Tensor:
        return self.combiner_(values_of(self.views_, latents), latents.lengths)


def values_of(views: Sequence[View], latents: Latents) -> Tensor:
    """[texts, columns]."""
    return torch.cat([view(latents) for view in views], dim=1)
