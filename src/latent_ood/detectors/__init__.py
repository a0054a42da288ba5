"""Detectors: `Detector(...).fit(reference, labels=None, ood=None).score(latents)`. Higher is further out."""

from latent_ood.detectors.base import Detector
from latent_ood.detectors.controls import Length, TfIdf
from latent_ood.detectors.euclidean import KNN, L2
from latent_ood.detectors.fusion import Fusion
from latent_ood.detectors.irw import IRW
from latent_ood.detectors.logits import MSP, Energy, Entropy, MaxLogit, SequenceLogProbability
from latent_ood.detectors.mahalanobis import Mahalanobis, RelativeMahalanobis
from latent_ood.detectors.probing import MCDropout, Perplexity, ProbingDetector
from latent_ood.detectors.vector import VectorDetector
from latent_ood.detectors.vim import ViM
from latent_ood.detectors.wasserstein import WassCombo, WassToData, WassToUniform

__all__ = [
    "IRW",
    "KNN",
    "L2",
    "MSP",
    "Detector",
    "Energy",
    "Entropy",
    "Fusion",
    "Length",
    "MCDropout",
    "Mahalanobis",
    "MaxLogit",
    "Perplexity",
    "ProbingDetector",
    "RelativeMahalanobis",
    "SequenceLogProbability",
    "TfIdf",
    "VectorDetector",
    "ViM",
    "WassCombo",
    "WassToData",
    "WassToUniform",
]
