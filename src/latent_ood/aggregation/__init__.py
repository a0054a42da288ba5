"""Ways to turn a text's layers into one vector."""

from latent_ood.aggregation.base import Aggregation, Last, Layer, Mean
from latent_ood.aggregation.exponential import Exponential
from latent_ood.aggregation.kernel_lilo import KernelLilo
from latent_ood.aggregation.lilo import Lilo

__all__ = ["Aggregation", "Exponential", "KernelLilo", "Last", "Layer", "Lilo", "Mean"]
