"""Virtual-logit matching."""

import torch
from torch import Tensor

from latent_ood.compute.products import inner
from latent_ood.core.checks import Count
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import Detector, finite
from latent_ood.detectors.covariance import scatter


class ViM(Detector, kind="vim"):
    """a ‖Rᵀ(x − o)‖ − logsumexp(logits) (Wang et al. 2022), on the input x of the head's last layer.

    The origin o is the shortest x whose logits are zero. R spans what the reference's first `dimensions`
    principal axes about o leave out, and a matches the mean residual to the mean largest logit. The head's
    weights are recovered from the reference by least squares, so the model is not needed. A row costs O(d²).
    """

    dimensions: Count | None
    origin_: Tensor
    residual_: Tensor
    scale_: float

    def __init__(self, *, dimensions: int | None = None) -> None:
        self.dimensions = dimensions

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"logits", "head_input", "softmax"})

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        inputs, logits = (finite(reference.require(name).to(self.device).double()) for name in ("head_input", "logits"))
        rows, width = inputs.shape
        one_class, centre = inputs.new_zeros(rows, dtype=torch.long), inputs.mean(0)
        spread, _ = scatter(inputs, centre[None], one_class)
        head = (logits - logits.mean(0)).T @ inputs / rows @ torch.linalg.pinv(spread, hermitian=True, rtol=1e-10)
        origin = -torch.linalg.pinv(head, rtol=1e-6) @ (logits.mean(0) - head @ centre)
        axes = torch.linalg.eigh(spread + torch.outer(centre - origin, centre - origin)).eigenvectors
        principal = min(self.dimensions or min(width, rows) // 2, width - 1)
        self.origin_, self.residual_ = origin.float(), axes[:, : width - principal].T.float().contiguous()
        self.scale_ = abs(float(logits.amax(1).mean() / self._residual(inputs.float()).mean().clamp(min=1e-12)))

    def _score(self, latents: Latents) -> Tensor:
        virtual = self.scale_ * self._residual(latents.require("head_input")).double()
        return virtual - latents.require("logits").double().logsumexp(1)

    def _residual(self, inputs: Tensor) -> Tensor:
        return inner(inputs - self.origin_, self.residual_).norm(dim=1)
