"""Fit one detector on a benchmark, and measure it."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from latent_ood import metrics
from latent_ood.calibration.labels import LabelledRows, head_outputs
from latent_ood.core.texts import Vector, parts
from latent_ood.data.corpus import Corpus
from latent_ood.data.sources import Source
from latent_ood.detectors import Detector, Fusion
from latent_ood.encoders import CachedEncoder, Encoder
from latent_ood.reporting.runs import Run
from latent_ood.workflows.benchmark import Benchmark
from latent_ood.workflows.layer_scan import scan_layers
from latent_ood.workflows.selection import FLAGGED, Selection

_PACKAGES = ("latent-ood", "torch", "transformers", "pytorch-lightning", "torchmetrics", "datasets", "numpy")
_MISSES, _MISS_CHARACTERS = 5, 400


@dataclass(frozen=True)
class Method:
    """A detector, and what the results call it. A setting that it does not use is None."""

    detector: Detector
    name: str
    aggregation: str | None = None
    pooling: str | None = None


@dataclass(frozen=True)
class Evaluation:
    selection: Selection
    encoder: Encoder
    method: Method
    device: torch.device
    ood_test: Sequence[Source]
    ood_train: Source | None = None
    max_train: int | None = None
    max_test: int | None = None
    layer_scan: bool = False
    traffic: Source | None = None

    def run(self) -> Run:
        detector, name, encoder = self.method.detector, f"detector={self.method.name}", self.encoder
        encoder.require(detector.needs, name)
        ood_train = self.ood_train if detector.uses_ood else None
        benchmark = Benchmark.draw(
            self.selection, encoder.checkpoint, ood_train, self.ood_test, self.max_train, self.max_test, self.traffic
        )
        encoder.check_needs(detector, name, benchmark.reference, has_ood=bool(benchmark.ood_train))
        encoder.prepare(benchmark.texts)

        reference, labels = encoder.encode(benchmark.reference.texts), benchmark.reference.labels
        outputs = head_outputs(LabelledRows.of(reference, labels), encoder.head)
        examples = encoder.encode(benchmark.ood_train.texts) if benchmark.ood_train else None
        if traffic := benchmark.traffic:
            traffic.warn_of_unused(name, detector.uses_ood, type(detector) is Fusion)
        if traffic and type(detector) is Fusion:
            unlabelled = encoder.encode(traffic.unlabelled.texts) if traffic.unlabelled else None
            live = bool(traffic.in_scope)
            detector.to(self.device).learn(reference, labels, examples, unlabelled=unlabelled, has_live_rows=live)
        else:
            detector.to(self.device).fit(reference, labels, examples)
        del reference, examples
        inside, predicted = _scored(detector, encoder, benchmark.inside)
        outside = {name: _scored(detector, encoder, rows)[0] for name, rows in benchmark.outside.items()}

        shared = self._shared_columns(benchmark) | self._misclassification(benchmark, inside, predicted, outputs)
        results = []
        for set_name, scores in outside.items():
            low, high = metrics.auroc_interval(inside, scores)
            results.append(
                {
                    "detector": self.method.name,
                    "aggregation": self.method.aggregation,
                    "pooling": self.method.pooling,
                    "ood_train": ood_train and ood_train.name,
                    "ood_test": set_name,
                    "n_in": len(inside),
                    "n_out": len(scores),
                    **asdict(metrics.measure(inside, scores)),
                    "auroc_low": low,
                    "auroc_high": high,
                    "seen_in_fit": ood_train is not None and ood_train.name == set_name,
                    **shared,
                    "ood_source": benchmark.outside[set_name].origin,
                }
            )
        sets = [(self.selection.source.name, benchmark.inside, inside, False)]
        sets += [(set_name, benchmark.outside[set_name], scores, True) for set_name, scores in outside.items()]
        model = encoder.checkpoint
        about = {
            "test_key": benchmark.test_key,
            "subsets": [name for name in self.selection.ood_flags if name in outside and name != FLAGGED],
            "weights": detector.weights(),
            "layers": scan_layers(benchmark, encoder) if self.layer_scan and isinstance(encoder, CachedEncoder) else [],
            "misses": [miss for scored_set in sets for miss in _worst_misses(*scored_set)],
            "backbone": asdict(model.backbone) | {"revision": model.revision} if model else {"name": encoder.name},
            "fingerprint": model and model.fingerprint,
            "sources": {
                "reference": benchmark.reference.origin,
                **({"ood_train": benchmark.ood_train.origin} if benchmark.ood_train else {}),
                **({"traffic": traffic.unlabelled.origin} if traffic else {}),
                **{f"test: {set_name}": rows.origin for set_name, rows, *_ in sets},
            },
            "versions": {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}},
        }
        frames = (
            pd.DataFrame({"dataset": set_name, "row": rows.rows, "is_ood": is_ood, "score": scores.numpy()})
            for set_name, rows, scores, is_ood in sets
        )
        return Run(results, pd.concat(frames, ignore_index=True), about)

    def _shared_columns(self, benchmark: Benchmark) -> dict[str, Any]:
        return {
            "alpha": getattr(getattr(self.method.detector, "aggregation_", None), "alpha", None),
            "in_dist": self.selection.source.name,
            "n_reference": len(benchmark.reference),
            "model": self.encoder.name,
            "seed": self.selection.seed,
            "in_source": benchmark.inside.origin,
        }

    def _misclassification(
        self, benchmark: Benchmark, scores: Tensor, predicted: Tensor | None, outputs: dict[str, int] | None
    ) -> dict[str, Any]:
        """Accuracy, and how well the score finds the rows that the model gets wrong (the paper's Appendix A)."""
        found: dict[str, Any] = dict.fromkeys(("accuracy", "misclassified_auroc", "misclassified_aupr"))
        if predicted is not None and outputs and benchmark.inside.labels:
            labelled = torch.tensor([label is not None for label in benchmark.inside.labels])
            wanted = torch.tensor([outputs.get(label or "", -1) for label in benchmark.inside.labels])
            right, scores = (predicted == wanted)[labelled], scores[labelled]
            found["accuracy"] = float(right.double().mean())
            if right.any() and not right.all():
                measured = metrics.measure(scores[right], scores[~right])
                found |= {"misclassified_auroc": measured.auroc, "misclassified_aupr": measured.aupr_out}
        return found


def _scored(detector: Detector, encoder: Encoder, rows: Corpus) -> tuple[Tensor, Tensor | None]:
    """The rows' scores, and the head's predictions if there is a head."""
    scores, predicted = [], []
    for latents in encoder.chunks(rows.texts):
        scores.append(detector.score(latents))
        if latents.logits is not None:
            predicted.append(latents.logits.argmax(1))
    return torch.cat(scores), torch.cat(predicted) if predicted else None


def _worst_misses(name: str, rows: Corpus, scores: Tensor, is_ood: bool) -> list[dict[str, Any]]:
    return [
        {
            "dataset": name,
            "is_ood": is_ood,
            "row": rows.rows[at],
            "score": float(scores[at]),
            "text": ""
            if isinstance(rows.texts[at], Vector)
            else " → ".join(
                part[:_MISS_CHARACTERS] + "…" * (len(part) > _MISS_CHARACTERS) for part in parts(rows.texts[at])
            ),
        }
        for at in scores.argsort(descending=not is_ood, stable=True)[:_MISSES].tolist()
    ]
