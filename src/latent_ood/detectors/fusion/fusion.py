"""The detector that fits the views and their combiner."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from latent_ood.core.checks import Seed
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import CHUNK_ROWS, Detector, class_ids
from latent_ood.detectors.classes import Classes
from latent_ood.detectors.folds import Trial, out_of_fold
from latent_ood.detectors.fusion.class_views import ClassCentres, MeanOverLayers
from latent_ood.detectors.fusion.combiner import Combiner
from latent_ood.detectors.fusion.gaussian_views import LayerGaussians
from latent_ood.detectors.fusion.kernel_view import ClassKernel
from latent_ood.detectors.fusion.neighbour_views import Neighbours
from latent_ood.detectors.fusion.translation_views import AttentionSpread, Disagreement, LogProbability, Repetition
from latent_ood.detectors.fusion.unlabelled import outside_topics
from latent_ood.detectors.fusion.views import Column, Sample, View
from latent_ood.detectors.fusion.weights import column_weights, effective_rank, family_weights

log = logging.getLogger(__name__)

# How like the OOD examples a text may be before that counts against it. Examples from traffic share its style with
# in-scope queries, so the level is high unless the reference has live rows too. Topics are tighter than a style.
_LEVEL, _LEVEL_OF_TOPICS, _LEVEL_WITH_LIVE_ROWS = 0.35, 0.2, 0.1


class Assessment(NamedTuple):
    scores: Tensor
    outputs: Tensor
    """[texts, classes]: the kernel ridge regression's, of which the largest names a text's class."""


class Fusion(Detector, kind="fusion"):
    """A weighted sum of standardised views: Gaussians on every layer, neighbours, and views of the classes.

    Each view is standardised on rows that a first fit did not see, and then fitted on every row. The weights follow
    from the reference's effective rank and number of classes. OOD examples add a view.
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

    def learn(
        self,
        reference: Latents,
        labels: Iterable[Any] | None = None,
        ood: Latents | None = None,
        *,
        unlabelled: Latents | None = None,
        has_live_rows: bool = False,
        distinct_rows: int | None = None,
        trial: Trial | None = None,
    ) -> Assessment:
        """`fit`, with more to learn from. Returns how the trial's texts fared out of fold.

        Args:
            reference: In-scope rows.
            labels: Their classes.
            ood: Out-of-scope examples.
            unlabelled: Traffic that may be of either kind.
            has_live_rows: Whether `reference` holds in-scope traffic.
            distinct_rows: Reference rows past this many are other spellings of earlier ones.
            trial: The folds on which the views are standardised.
        """
        with self._fitting(reference, ood):
            classes = _classes_of(reference, class_ids(labels, reference))
            trial = trial or Trial.of(reference, classes, self.seed)
            level = _LEVEL_WITH_LIVE_ROWS if has_live_rows else _LEVEL if ood else _LEVEL_OF_TOPICS
            tried = self._fit_views(reference, classes, trial, ood, level)
            if unlabelled:
                scores = torch.cat([self._score(chunk.to(self.device)) for chunk in unlabelled.chunks(CHUNK_ROWS)])
                known = reference[:distinct_rows]
                found = outside_topics(_kernel_of(self.views_), known, unlabelled, scores, tried.scores)
                log.info("Of %d unlabelled rows, %d form topics outside the examples.", len(unlabelled), found.sum())
                if topics := unlabelled[found.cpu()]:
                    ood = Latents.concatenate([ood, topics]) if ood else topics
                    tried = self._fit_views(reference, classes, trial, ood, level)
            return tried

    def assess(self, latents: Latents) -> Assessment:
        """Scores and class outputs from one pass, with no checks."""
        values, outputs = _values_and_outputs(self.views_, latents)
        return Assessment(self.combiner_(values, latents.lengths), outputs)

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        classes = _classes_of(reference, labels)
        self._fit_views(reference, classes, Trial.of(reference, classes, self.seed), ood, _LEVEL)

    def _score(self, latents: Latents) -> Tensor:
        return self.combiner_(values_of(self.views_, latents), latents.lengths)

    def _fit_views(
        self, reference: Latents, classes: Tensor, trial: Trial, ood: Latents | None, level: float
    ) -> Assessment:
        class_count, translations = int(classes.max()) + 1, reference.log_probability is not None
        kinds: list[type[View]] = [LayerGaussians, Neighbours, ClassCentres, ClassKernel]
        kinds += [MeanOverLayers] if class_count > 1 else []
        kinds += [AttentionSpread, LogProbability] if translations else []
        kinds += [Repetition] if reference.repetition is not None and reference.repetition.any() else []
        kinds += [Disagreement] if reference.agreement is not None else []

        def fitted_on(rows: Tensor) -> Callable[[Latents], Tensor]:
            present, own = classes[rows].unique(return_inverse=True)
            sample = Sample(reference, rows, own.to(self.device), ood, level)
            views = [kind().fit(sample) for kind in kinds]

            def run(latents: Latents) -> Tensor:
                values, outputs = _values_and_outputs(views, latents.to(self.device))
                return torch.cat([values, for_all_classes(outputs, present, class_count)], dim=1)

            return run

        held_back, outputs = out_of_fold(fitted_on, len(reference), trial).tensor_split([-class_count], dim=1)
        lengths = None if trial.latents.lengths is None else trial.latents.lengths.to(self.device)
        whole = Sample(reference, torch.arange(len(reference)), classes.to(self.device), ood, level)
        self.views_ = [kind().fit(whole) for kind in kinds]
        self.combiner_ = Combiner().fit(held_back, lengths, self.columns)
        inside = self.combiner_.standardised(held_back, lengths)
        families = family_weights(effective_rank(whole.spaces[1]), class_count, translations)
        self.combiner_.weights_ = column_weights(self.columns, families, inside)
        return Assessment(inside @ self.combiner_.weights_, outputs)


def _classes_of(reference: Latents, labels: Tensor | None) -> Tensor:
    return Classes().fit(reference.logits, labels).of_reference(reference.logits, labels, len(reference)).cpu()


def _kernel_of(views: Sequence[View]) -> ClassKernel:
    return next(view for view in views if isinstance(view, ClassKernel))


def for_all_classes(outputs: Tensor, present: Tensor, count: int) -> Tensor:
    """`outputs` of a fit that had only the classes `present`, with zeros for the others."""
    return outputs.new_zeros(len(outputs), count).index_copy_(1, present.to(outputs.device), outputs)


def values_of(views: Sequence[View], latents: Latents) -> Tensor:
    """[texts, columns]."""
    return torch.cat([view(latents) for view in views], dim=1)


def _values_and_outputs(views: Sequence[View], latents: Latents) -> tuple[Tensor, Tensor]:
    kernel = _kernel_of(views)
    own, outputs = kernel.with_outputs(latents)
    return torch.cat([own if view is kernel else view(latents) for view in views], dim=1), outputs
