"""How well a classifier labels texts."""

from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score


def classification_metrics(classes: int, prefix: str) -> MetricCollection:
    return MetricCollection(
        {"accuracy": MulticlassAccuracy(classes, average="micro"), "f1": MulticlassF1Score(classes)},
        prefix=prefix,
    )
