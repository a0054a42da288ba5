"""Views that stored guards hold, and that are no longer fitted."""

from torch import Tensor

from latent_ood.compute.products import inner
from latent_ood.core.latents import Latents
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.fusion.views import Column, Family, View, joint, spaces


class RelativeDistance(View, kind="relative_distance"):
    """min_c d_c² − d_0² in the joint space."""

    with_wording_: bool
    gaussians_: TiedGaussians

    @property
    def columns(self) -> list[Column]:
        return [Column("relative Mahalanobis", Family.CLASSES)]

    def __call__(self, latents: Latents) -> Tensor:
        whitened = self.gaussians_.whiten(joint(*spaces(latents.mean), self.with_wording_))
        return self.gaussians_.relative_distances(whitened).amin(1, keepdim=True)


class KernelRidge(View, kind="kernel_ridge"):
    """Minus the top output of a kernel regression in the joint space, with k = exp(2 (cos − 1))."""

    with_wording_: bool
    landmarks_: Tensor
    coefficients_: Tensor

    @property
    def columns(self) -> list[Column]:
        return [Column("kernel ridge", Family.CLASSES)]

    def __call__(self, latents: Latents) -> Tensor:
        kernel = inner(joint(*spaces(latents.mean), self.with_wording_), self.landmarks_).sub_(1).mul_(2).exp_()
        return -inner(kernel, self.coefficients_).amax(1, keepdim=True)
