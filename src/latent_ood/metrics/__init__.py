"""Metrics. This is the only part that calls torchmetrics."""

from latent_ood.metrics.classification import classification_metrics
from latent_ood.metrics.delong import auroc_interval, paired_test
from latent_ood.metrics.detection import Metrics, auroc, measure, precision_recall_curve, roc_curve
from latent_ood.metrics.open_set import OpenSetMetrics, aurc, open_set_metrics, risk_coverage_curve

__all__ = [
    "Metrics",
    "OpenSetMetrics",
    "aurc",
    "auroc",
    "auroc_interval",
    "classification_metrics",
    "measure",
    "open_set_metrics",
    "paired_test",
    "precision_recall_curve",
    "risk_coverage_curve",
    "roc_curve",
]
