"""Fusion: many views of a text, and a combiner that standardises and weighs them."""

from latent_ood.detectors.fusion.fusion import Fusion

__all__ = ["Fusion"]
