"""Fit one detector on a benchmark, and measure it."""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from latent_ood import metrics
from latent_ood.calibration.labels import HeadLabels, LabelledRows, head_outputs
from latent_ood.core.checks import checked
from latent_ood.core.texts import Vector, parts
from latent_ood.data.corpus import Corpus, joined
from latent_ood.data.sources import Source
from latent_ood.detectors import Detector, Fusion
from latent_ood.encoders import CachedEncoder, Encoder
from latent_ood.encoders.windowed import WindowedEncoder
from latent_ood.guard.fitting import Read, fit_parts
from latent_ood.guard.plan import Examples
from latent_ood.reporting.runs import Run
from latent_ood.workflows.benchmark import Benchmark
from latent_ood.workflows.layer_scan import scan_layers
from latent_ood.workflows.selection import FLAGGED, Selection

_PACKAGES = ("latent-ood", "torch", "transformers", "pytorch-lightning", "torchmetrics", "datasets", "numpy")
_MISSES, _MISS_CHARACTERS = 5, 400
# The rate at which a guard weighs a text's passages against the whole.
_RATE = 0.05

Scorer = Callable[[Corpus], Iterator[tuple[Tensor, Tensor | None]]]
"""Gives the scores and any logits of some rows, a part at a time."""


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
    read: Read = "start"

    def run(self) -> Run:
        detector, name, encoder = self.method.detector, f"detector={self.method.name}", self.encoder
        encoder.require(detector.needs, name)
        ood_train = self.ood_train if detector.uses_ood else None
        benchmark = Benchmark.draw(
            self.selection, encoder.checkpoint, ood_train, self.ood_test, self.max_train, self.max_test, self.traffic
        )
        encoder.check_needs(detector, name, benchmark.reference, has_ood=bool(benchmark.ood_train))
        if traffic := benchmark.traffic:
            traffic.warn_of_unused(name, detector.uses_ood, type(detector) is Fusion)
        as_guard = checked("read", self.read, Read) == "whole"
        scored, outputs = self._fit_guard(benchmark) if as_guard else self._fit_detector(benchmark)
        inside, predicted = _joined(scored(benchmark.inside))
        outside = {name: _joined(scored(rows))[0] for name, rows in benchmark.outside.items()}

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

    def _fit_detector(self, benchmark: Benchmark) -> tuple[Scorer, dict[str, int] | None]:
        """What scores the test rows, and the head's output for each class."""
        detector, encoder, traffic = self.method.detector.to(self.device), self.encoder, benchmark.traffic
        encoder.prepare(benchmark.texts)
        reference, labels = encoder.encode(benchmark.reference.texts), benchmark.reference.labels
        examples = encoder.encode(benchmark.ood_train.texts) if benchmark.ood_train else None
        if traffic and type(detector) is Fusion:
            unlabelled = encoder.encode(traffic.unlabelled.texts) if traffic.unlabelled else None
            detector.learn(reference, labels, examples, unlabelled=unlabelled, has_live_rows=bool(traffic.in_scope))
        else:
            detector.fit(reference, labels, examples)

        def scored(rows: Corpus) -> Iterator[tuple[Tensor, Tensor | None]]:
            return ((detector.score(latents), latents.logits) for latents in encoder.chunks(rows.texts))

        return scored, head_outputs(LabelledRows.of(reference, labels), encoder.head)

    def _fit_guard(self, benchmark: Benchmark) -> tuple[Scorer, dict[str, int] | None]:
        """The same for a guard around the detector, whose score takes in all of a text."""
        detector, traffic, reference = self.method.detector, benchmark.traffic, benchmark.reference
        validation = self.selection.rows("calibration", self.selection.classes(self.encoder.checkpoint))
        examples = Examples(
            reference,
            validation=validation and validation.without(benchmark.tested),
            ood_train=benchmark.ood_train,
            traffic=joined(traffic.in_scope, traffic.unlabelled) if traffic else None,
            unseen=True,
        )
        settings: dict[str, Any] = {"false_rejection_rate": _RATE, "max_train": None, "seed": self.selection.seed}
        _, calibrated, inputs = fit_parts(
            examples, self.encoder, detector, device=self.device, read="whole", **settings
        )
        encoder = WindowedEncoder(self.encoder, inputs.reader, detector)

        def scored(rows: Corpus) -> Iterator[tuple[Tensor, Tensor | None]]:
            encoder.prepare(encoder.read(rows.texts))
            chunks = (encoded for _, encoded in encoder.chunks(rows.texts))
            return ((calibrated.judge(*encoded).ood_score.cpu(), encoded.latents.logits) for encoded in chunks)

        head = calibrated.classes if isinstance(calibrated.labels_, HeadLabels) and reference.labels else None
        return scored, {name: at for at, name in enumerate(head)} if head else None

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


def _joined(parts: Iterable[tuple[Tensor, Tensor | None]]) -> tuple[Tensor, Tensor | None]:
    """All the scores, and the head's predictions if there are logits."""
    scores, logits = zip(*parts, strict=True)
    return torch.cat(scores), None if logits[0] is None else torch.cat(logits).argmax(1)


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
