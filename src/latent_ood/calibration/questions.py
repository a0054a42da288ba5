"""A threshold for short questions, from a reference that has only documents."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.core.windows import Windows

QUESTION_TOKENS = 32
# A question shares fewer words with the documents than their own sentences do. So the threshold is never tighter than
# it takes to reject this share of everyday questions.
_EVERYDAY_REJECTED = 0.93
# "I agree" is far from every subject. A text's distance falls by this many standard deviations, times the share by
# which its vector is shorter than a question's.
_FOR_VAGUENESS = 3


@dataclass(frozen=True, eq=False)
class Questions:
    """What stands in for questions: the documents' sentences on their subject, and everyday questions off it."""

    shorter_than: int
    sentences: Windows
    sources: Tensor
    """The number of the reference's window that each sentence is from."""
    everyday: Windows


class QuestionRule(Component, kind="question_rule"):
    shorter_than_: int
    """The reference has few texts of fewer tokens, so these are judged by their subject alone."""
    usual_norm_: float
    discount_: float
    level_: float
    """The distance, less its discount, past which a question is off the subject."""

    def fit(self, questions: Questions, of_sentences: Tensor, of_everyday: Tensor, rate: float) -> Self:
        """The tensors are distances to the reference: a sentence's to the documents that it is not from."""
        self.shorter_than_, self.usual_norm_ = questions.shorter_than, float(questions.everyday.norms.quantile(0.25))
        self.discount_ = _FOR_VAGUENESS * float(of_sentences.std().nan_to_num())
        on_subject = (of_sentences - self.discounts(questions.sentences)).quantile(1 - rate)
        off_subject = (of_everyday - self.discounts(questions.everyday)).quantile(1 - _EVERYDAY_REJECTED)
        self.level_ = max(float(on_subject), float(off_subject))
        return self

    def discounts(self, windows: Windows) -> Tensor:
        return self.discount_ * (1 - windows.norms / self.usual_norm_).clamp(min=0)
