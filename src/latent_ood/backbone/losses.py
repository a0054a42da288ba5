"""What fine-tuning minimises. Whatever the loss, the model that is saved is an ordinary classifier."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from latent_ood.core.checks import Positive, Share, checked

OUTLIER = -1


class Loss(nn.Module):
    """`head` is the head's last linear layer, and `features` [texts, width] its input."""

    starts_from_rows = False
    """Whether `start` reads its features, which cost a pass over a sample of the rows."""

    compares_rows = False
    """Whether each row needs another of its class in its batch."""
    needs_outliers = False
    """Whether batches hold rows of `ood_train`, with the label `OUTLIER`."""

    def start(self, head: nn.Linear, features: Tensor, labels: Tensor) -> None:
        """Prepare the head before the first step."""

    def logits(self, head: nn.Linear, features: Tensor) -> Tensor:
        return head(features)

    def forward(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        return cross_entropy(logits, labels)

    def finish(self, head: nn.Linear, features: Tensor) -> None:
        """Leave the head giving these logits by itself."""


class CrossEntropy(Loss):
    """The usual recipe: softmax cross-entropy on a head that starts at random. It needs thousands of rows."""


class CosineMargin(Loss):
    """Cross-entropy of s (cos(x − μ, w_c) − m [c is the label]) (Wang et al. 2018), with μ the mean feature.

    Each w_c starts at its class's mean, so training begins from a classifier that already works, and a few
    hundred rows are enough.
    """

    starts_from_rows = True
    centre: Tensor

    def __init__(self, *, scale: float = 16, margin: float = 0.35) -> None:
        super().__init__()
        self.scale, self.margin = checked("loss.scale", scale, Positive), checked("loss.margin", margin, Share)

    @torch.no_grad()
    def start(self, head: nn.Linear, features: Tensor, labels: Tensor) -> None:
        # A head with no bias, as causal models have, could not subtract μ once it is saved.
        self.register_buffer("centre", features.mean(0) * (head.bias is not None))
        sums = torch.zeros_like(head.weight).index_add_(0, labels, normalize(features - features.mean(0)))
        head.weight.copy_(normalize(sums + 1e-3 * head.weight))
        if head.bias is not None:
            head.bias.requires_grad_(False)

    def logits(self, head: nn.Linear, features: Tensor) -> Tensor:
        return self.scale * normalize(features - self.centre) @ normalize(head.weight).T

    def forward(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        return cross_entropy(logits - self.scale * self.margin * one_hot(labels, logits.shape[1]), labels)

    @torch.no_grad()
    def finish(self, head: nn.Linear, features: Tensor) -> None:
        """A linear layer cannot divide by each ‖x − μ‖, so it takes their mean. The largest logit stays the same."""
        head.weight.copy_(self.scale * normalize(head.weight) / (features - self.centre).norm(dim=1).mean())
        if head.bias is not None:
            head.bias.copy_(-head.weight @ self.centre)


class SupervisedContrastive(CosineMargin):
    """That with no margin, plus a term that pulls the rows of a class together (Khosla et al. 2020)."""

    compares_rows = True

    def __init__(self, *, temperature: float = 0.1, weight: float = 1.0, scale: float = 16) -> None:
        from pytorch_metric_learning.losses import SupConLoss

        super().__init__(scale=scale, margin=0)
        self.temperature = checked("loss.temperature", temperature, Positive)
        self.weight, self.contrast = checked("loss.weight", weight, Positive), SupConLoss(self.temperature)

    def forward(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        return cross_entropy(logits, labels) + self.weight * self.contrast(features.float() - self.centre, labels)


class OutlierExposure(CosineMargin):
    """That with no margin, plus the cross-entropy of outliers to the uniform distribution (Hendrycks et al. 2019)."""

    needs_outliers = True

    def __init__(self, *, weight: float = 0.5, scale: float = 16) -> None:
        super().__init__(scale=scale, margin=0)
        self.weight = checked("loss.weight", weight, Positive)

    def forward(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        outside = labels == OUTLIER
        to_uniform = -logits[outside].log_softmax(1).mean(1).sum() / outside.sum().clamp(min=1)
        return cross_entropy(logits, labels, ignore_index=OUTLIER) + self.weight * to_uniform
