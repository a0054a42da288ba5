"""Whether a passage is on the reference's subject, and how that joins the detector's score of the whole text.

A window's distance is 1 − its mean cosine to the 5 nearest windows of the reference. Style counts for little in it,
so it suits what the detector has no like of: a part of a long text, or a short question against documents.
"""

import logging
import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from latent_ood.calibration.questions import QUESTION_TOKENS, QuestionRule, Questions
from latent_ood.compute.products import inner
from latent_ood.core.component import Component
from latent_ood.core.windows import Windows
from latent_ood.detectors.fusion.weights import effective_rank
from latent_ood.detectors.neighbours import most_similar, top, unit

log = logging.getLogger(__name__)

_NEIGHBOURS = 5
# A last layer of a lower effective rank has been trained to tell a few classes apart, and has lost the subject.
_COLLAPSED = 5
_MOST_WINDOWS, _MOST_TRIED, _TRIED_AT_ONCE = 50_000, 4096, 256
# A passage is this many adjacent windows. Fewer are too often an aside, or a signature.
_SPAN = 3
# One long table or listing would else set the level for all long texts.
_TRIED_OF_A_GROUP, _FEWEST_TRIED = 16, 1024
# Of a text of n windows, the detector may use 1.5/n of the rate, and the passages the rest. The two often agree, so
# the detector keeps this much however long the text is.
_WINDOWS_OF_WHOLE, _LEAST_SHARE_OF_WHOLE = 1.5, 0.35
# Tables, code and drawings are far from every subject. In a long text a window's distance falls by this many standard
# deviations for each quartile's width by which its wording is odder than the upper quartile, up to this many.
_FOR_ODD_WORDING, _MOST_ODDNESS = 0.25, 8
# Levels are kept for texts of 2⁰ to 2⁹ windows.
_COUNTS = 10
_LEAST_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class WindowMaterial:
    reference: Windows
    groups: Tensor
    """A number for each reference text. A window is tried against the windows of other groups."""
    held: Windows
    """The texts that set the threshold."""
    held_groups: Tensor
    """Their groups, or -1 for those that are not in the reference."""
    outside: Windows | None
    questions: Questions | None


class Combined(NamedTuple):
    scores: Tensor
    furthest: Tensor
    """In a text of several windows, the place of the furthest one in the furthest passage."""


class Passages(Component, kind="passages"):
    """max(s + β log w, t + β ((d − level) / b + log v)), which spends the shares w and v of the rate on the two.

    s is the detector's score, t its threshold and β the scale of its tail. d is the largest mean distance of three
    adjacent windows, `level` what d exceeds at the rate in in-scope texts of that length, and b its tail's scale.
    """

    space_: int
    """Which of `Windows.spaces` is used."""
    reference_: Tensor
    """[windows, width]"""
    outside_: Tensor | None
    """Windows of OOD examples. If one is nearer than the reference, the difference is added to the distance."""
    usual_wording_: Tensor
    """[width]"""
    odd_below_: float
    """The cosine to the usual wording below which a window's is odd."""
    discount_: float
    most_discount_: float
    levels_: Tensor
    """For texts of 1, 2, 4 … windows."""
    questions_: QuestionRule | None
    distance_scale_: float
    threshold_: float
    score_scale_: float

    def learn(self, material: WindowMaterial, scores: Tensor, rate: float) -> Tensor:
        """Fit, and return the combined scores of the held texts. `scores` are the detector's of them."""
        reference, held, questions = material.reference, material.held, material.questions
        self.space_ = int(effective_rank(reference.spaces[:, 1]) >= _COLLAPSED)
        vectors, groups = reference.spaces[:, self.space_], material.groups[reference.owners]
        kept = torch.arange(0, len(vectors), math.ceil(len(vectors) / _MOST_WINDOWS))
        if len(kept) < len(vectors):
            log.info("Passages are compared with %d of the reference's %d windows.", len(kept), len(vectors))
        self.reference_ = vectors[kept]
        self.outside_ = material.outside.spaces[:, self.space_].contiguous() if material.outside else None

        def tried(points: Tensor, own: Tensor) -> Tensor:
            parts = zip(points.split(_TRIED_AT_ONCE), own.split(_TRIED_AT_ONCE), strict=True)
            return torch.cat([self._distances(part, group[:, None] == groups[kept]) for part, group in parts])

        order = _end_to_end(groups)
        distances, wording = tried(vectors[order], groups[order]), reference.spaces[order, 0]
        self.usual_wording_ = unit(wording.median(0).values)
        self.odd_below_, usual = (wording @ self.usual_wording_).quantile(torch.tensor([0.25, 0.5])).tolist()
        self.most_discount_ = _MOST_ODDNESS * _FOR_ODD_WORDING * float(distances.std())
        self.discount_ = self.most_discount_ / (_MOST_ODDNESS * max(usual - self.odd_below_, _LEAST_SCALE))
        self.distance_scale_ = _tail_scale(distances)
        self.levels_ = _levels(distances, distances - self._discounts(wording), groups[order], rate)
        self.questions_ = None
        if questions:
            of_sentences = tried(questions.sentences.spaces[:, self.space_], groups[questions.sources])
            of_everyday = self._distances(questions.everyday.spaces[:, self.space_])
            self.questions_ = QuestionRule().fit(questions, of_sentences, of_everyday, rate)
        judged = scores[~self._are_short(held)] if 2 * self._are_short(held).sum() < len(scores) else scores
        self.threshold_, self.score_scale_ = float(judged.quantile(1 - rate)), _tail_scale(judged)
        if not self.concerns(held):
            return scores
        return self._combined(scores, tried(held.spaces[:, self.space_], material.held_groups[held.owners]), held)[0]

    def concerns(self, windows: Windows) -> bool:
        """Whether any text is long, or much shorter than the reference's. Others keep the detector's score."""
        return len(windows.spaces) > len(windows.counts) or bool(self._are_short(windows).any())

    def __call__(self, scores: Tensor, windows: Windows) -> Combined:
        return self._combined(scores, self._distances(windows.spaces[:, self.space_]), windows)

    def _combined(self, scores: Tensor, of_windows: Tensor, windows: Windows) -> Combined:
        counts = windows.counts.double()
        discounts = self._discounts(windows.spaces[:, 0]) * (counts[windows.owners] > 1)
        short = self._are_short(windows)
        asks = short & (windows.tokens <= QUESTION_TOKENS)
        if self.questions_:
            discounts = torch.where(asks[windows.owners], self.questions_.discounts(windows), discounts)
        distances, furthest = _furthest_passages(of_windows - discounts, windows)
        place = counts.log2().clamp(max=len(self.levels_) - 1 - 1e-9)
        levels = self.levels_[place.long()].lerp(self.levels_[place.long() + 1], place - place.floor())
        levels = levels.masked_fill(asks, self.questions_.level_) if self.questions_ else levels
        share = (_WINDOWS_OF_WHOLE / counts).clamp(max=1).masked_fill(short, 0)
        excess = (distances - levels) / self.distance_scale_ + (1 - share).log()
        whole = scores + self.score_scale_ * share.clamp(min=_LEAST_SHARE_OF_WHOLE).masked_fill(short, 0).log()
        return Combined(whole.maximum(self.threshold_ + self.score_scale_ * excess), furthest)

    def _are_short(self, windows: Windows) -> Tensor:
        return windows.tokens < (self.questions_.shorter_than_ if self.questions_ else 0)

    def _discounts(self, wording: Tensor) -> Tensor:
        return (self.discount_ * (self.odd_below_ - wording @ self.usual_wording_)).clamp(0, self.most_discount_)

    def _distances(self, vectors: Tensor, left_out: Tensor | None = None) -> Tensor:
        if left_out is None:
            nearest = most_similar(vectors, self.reference_, _NEIGHBOURS)[0]
        else:
            nearest = top(inner(vectors, self.reference_).masked_fill_(left_out, 0), _NEIGHBOURS)[0]
        distances = 1 - nearest.mean(1)
        if self.outside_ is not None:
            distances += (most_similar(vectors, self.outside_, 1)[0][:, 0] - nearest[:, 0]).clamp(min=0)
        return distances.double()


def _tail_scale(values: Tensor) -> float:
    """b, if the chance of exceeding x falls as exp(−x / b) from the upper quartile on."""
    return max(
        float(values.quantile(0.95) - values.quantile(0.75)) / math.log(5), float(values.std()) / 10, _LEAST_SCALE
    )


def _furthest_passages(distances: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
    """Each text's largest mean distance of `_SPAN` adjacent windows, or of all, and the furthest one's place."""
    owners, counts = windows.owners, windows.counts
    places = torch.arange(owners.shape[0], device=owners.device) - (counts.cumsum(0) - counts)[owners]
    members = torch.stack([distances.roll(-step) for step in range(_SPAN)], dim=1)
    inside = places[:, None] + torch.arange(_SPAN, device=owners.device) < counts[owners, None]
    means = ((members * inside).sum(1) / inside.sum(1)).masked_fill(~inside[:, -1] & (places > 0), -math.inf)
    highest = means.new_full(counts.shape, -math.inf).scatter_reduce(0, owners, means, "amax")
    furthest = (places + members.masked_fill(~inside, -math.inf).argmax(1)) * (means == highest[owners])
    return highest, torch.zeros_like(counts).scatter_reduce(0, owners, furthest, "amax")


def _end_to_end(groups: Tensor) -> Tensor:
    """Numbers of windows: the first few of each group in their own order, with the groups in random order."""
    turns = torch.randperm(int(groups.max()) + 1, generator=torch.Generator().manual_seed(0))
    ordered, order = turns[groups].sort(stable=True)
    places = torch.arange(len(order)) - torch.searchsorted(ordered, ordered)
    return order[places < max(_TRIED_OF_A_GROUP, _FEWEST_TRIED // len(groups.unique()))][:_MOST_TRIED]


def _levels(alone: Tensor, in_long_texts: Tensor, groups: Tensor, rate: float) -> Tensor:
    """The reference's texts, joined end to end, give texts of any length whose windows are as alike as real ones'.

    Short texts cannot show how alike that is. So far as the reference lacks long ones, one window sets the level.
    """
    in_long_ones = float((groups.bincount()[groups] > _SPAN).double().mean())
    levels = [float(alone.quantile(1 - rate))]
    for count in (2**power for power in range(1, _COUNTS)):
        if count <= max(rate * len(alone) / 2, _SPAN + 1):
            texts = in_long_texts.repeat(count)[: len(alone) + count - 1].unfold(0, count, 1)
            passages = texts.unfold(1, min(count, _SPAN), 1).mean(2)
            known, unknown = (values.amax(1).quantile(1 - rate) for values in (passages, texts))
            levels.append(float(unknown.lerp(known, min(2 * in_long_ones, 1))))
        else:  # Too few such texts to tell: twice the windows have twice the chance.
            levels.append(levels[-1] + _tail_scale(texts[:, :_SPAN].mean(1)) * math.log(2))
    return alone.new_tensor(levels)
