"""How much each view counts.

The constants were set on development rows of several corpora, where the optimum is flat.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from latent_ood.compute.products import gram
from latent_ood.detectors.fusion.views import Family, View

# A last layer of this effective rank is half way from collapsed (a sentiment model has 2) to general.
_HALF_WAY_RANK = 20
# In a general space, even three classes say this much about a new one.
_CLASS_EVIDENCE_FROM_RANK = 0.85
# What the Gaussians give up to a fully general space, and to very many classes.
_GIVEN_UP_TO_RANK, _GIVEN_UP_TO_CLASSES = 0.7, 0.75
# The class views' part of what the Gaussians leave, at most. The neighbours take the rest.
_MOST_FOR_CLASSES = 0.45
# The states are the source's alone and say nothing of a translation, so its own views take this much.
_FOR_TRANSLATION = 0.8
# OOD examples are of one kind among the many to come, so they decide only this much of each weight.
_FOR_EXAMPLES = 1 / 3
# Examples that are this many standard deviations out have nothing more to teach.
_FAR_ENOUGH = 4
_ROWS_FOR_RANK = 4096


def effective_rank(units: Tensor) -> float:
    """(tr Σ)² / tr Σ²: about how many directions the rows vary in."""
    sample = units[:: 1 + len(units) // _ROWS_FOR_RANK]
    spread = gram([sample - sample.mean(0)])
    return float(spread.trace() ** 2 / spread.square().sum().clamp(min=1e-30))


def family_weights(rank: float, classes: int, translations: bool) -> dict[Family, float]:
    """Neighbours count as far as the last layer keeps many directions, and classes if it does or they are many."""
    generality = rank / (rank + _HALF_WAY_RANK)
    class_evidence = max((classes - 2) / (classes + 1), _CLASS_EVIDENCE_FROM_RANK * generality) if classes > 2 else 0
    gaussians = (1 - _GIVEN_UP_TO_RANK * generality) * (1 - _GIVEN_UP_TO_CLASSES * class_evidence)
    of_classes = (1 - gaussians) * _MOST_FOR_CLASSES * class_evidence
    weights = {Family.GAUSSIANS: gaussians, Family.CLASSES: of_classes, Family.NEIGHBOURS: 1 - gaussians - of_classes}
    if not translations:
        return weights
    return {family: (1 - _FOR_TRANSLATION) * weight for family, weight in weights.items()} | {
        Family.TRANSLATION: _FOR_TRANSLATION
    }


def prior_weights(views: Sequence[View], families: dict[Family, float], standard: Tensor) -> Tensor:
    """A weight for each column of `standard`, the views' standardised values on held-back rows. They sum to one."""
    own = standard.split([len(view.columns) for view in views], dim=1)
    weights = torch.cat([families[view.family] * view.shares(part) for view, part in zip(views, own, strict=True)])
    return weights / weights.sum()


def with_examples(prior: Tensor, inside: Tensor, outside: Tensor) -> Tensor:
    """(2 prior + w / Σw) / 3, where w ≥ 0 minimises ½ wᵀ(C + I)w − wᵀΔ.

    C is the covariance of the held-back rows `inside`, and Δ the mean of the OOD examples `outside`: w is Fisher's
    discriminant between them, with no view allowed to count in a text's favour.
    """
    from scipy.optimize import nnls

    shift = outside.clamp(-_FAR_ENOUGH, _FAR_ENOUGH).mean(0).cpu()
    factor = torch.linalg.cholesky(inside.T.cov().cpu() + torch.eye(len(shift)))
    target = torch.linalg.solve_triangular(factor, shift[:, None], upper=False)[:, 0]
    learnt = torch.from_numpy(nnls(factor.T.numpy(), target.numpy())[0]).to(prior)
    return prior.lerp(learnt / learnt.sum(), _FOR_EXAMPLES) if learnt.any() else prior
