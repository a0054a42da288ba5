"""How much each view counts.

The constants were set on development rows of several corpora, where the optimum is flat. With each corpus in turn
left out of setting them, such constants beat weights learnt by holding out the user's own classes.
"""

from collections.abc import Sequence

from torch import Tensor

from latent_ood.compute.products import gram
from latent_ood.detectors.fusion.views import Column, Family

# A last layer of this effective rank is half way to collapsed. A sentiment model has 2, and a narrow subject 10.
_HALF_COLLAPSED = 4
_LEAST_FOR_GAUSSIANS = 0.08
# A broad reference with no classes to speak of is a domain, which the Gaussians tell from others.
# By the number of classes: with one, the class subspace already spans the domain.
_FOR_BREADTH, _HALF_BROAD = {1: 0.25, 2: 0.5}, 40
# The class views' part of what the Gaussians leave, with very many classes. The neighbours take the rest.
_MOST_FOR_CLASSES = 0.55
# The states are the source's alone and say nothing of a translation, so its own views take this much.
_FOR_TRANSLATION = 0.8
_ROWS_FOR_RANK = 4096
_NARROWEST = 0.25


def effective_rank(units: Tensor) -> float:
    """(tr Σ)² / tr Σ²: about how many directions the rows vary in."""
    sample = units[:: 1 + len(units) // _ROWS_FOR_RANK]
    spread = gram([sample - sample.mean(0)])
    return float(spread.trace() ** 2 / spread.square().sum().clamp(min=1e-30))


def family_weights(rank: float, classes: int, translations: bool) -> dict[Family, float]:
    """The Gaussians count as far as the last layer has collapsed, since the other views rest on that layer."""
    collapse = 1 / (1 + (rank / _HALF_COLLAPSED) ** 3)
    least = _LEAST_FOR_GAUSSIANS + _FOR_BREADTH.get(classes, 0) * rank / (rank + _HALF_BROAD)
    gaussians = least + (1 - least) * collapse
    of_classes = (1 - gaussians) * _MOST_FOR_CLASSES * (1 - 1 / classes)
    weights = {Family.GAUSSIANS: gaussians, Family.CLASSES: of_classes, Family.NEIGHBOURS: 1 - gaussians - of_classes}
    if translations:
        weights = {family: (1 - _FOR_TRANSLATION) * weight for family, weight in weights.items()}
    return weights | {Family.TRANSLATION: _FOR_TRANSLATION, Family.EXAMPLES: 1}


def column_weights(columns: Sequence[Column], families: dict[Family, float], standard: Tensor) -> Tensor:
    """A weight for each column of `standard`, the views' standardised values on held-back rows."""
    shares = standard.new_tensor([column.share for column in columns])
    gaussians = shares * shares.new_tensor([column.family is Family.GAUSSIANS for column in columns])
    # Averaging many layers narrows their spread. Dividing by it keeps the family at full strength.
    shares += gaussians * (1 / (standard @ gaussians).std().nan_to_num(1).clamp(_NARROWEST, 1) - 1)
    return shares * shares.new_tensor([families[column.family] for column in columns])
