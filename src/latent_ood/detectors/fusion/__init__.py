"""Fusion: many views of a text, and a combiner that standardises and weighs them."""

from latent_ood.detectors.fusion import earlier_views  # Stored guards find their views by kind.
from latent_ood.detectors.fusion.fusion import Fusion

__all__ = ["Fusion", "earlier_views"]
