"""Ways to turn a text's layers into one vector."""

from latent_ood.aggregation.base import Aggregation, Last, Mean
from latent_ood.aggregation.exponential import Exponential
from latent_ood.aggregation.lilo import Lilo

__all__ = ["Aggregation", "Exponential", "Last", "Lilo", "Mean"]
