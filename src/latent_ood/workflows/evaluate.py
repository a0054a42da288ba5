"""Fit one detector on a benchmark, and measure it."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor

from latent_ood.core.checks import Rate, checked
from latent_ood.core.texts import Vector, parts
from latent_ood.data.corpus import Corpus
from latent_ood.detectors import Detector, Fusion
from latent_ood.encoders import CachedEncoder, Encoder
from latent_ood.encoders.extended import extended_for
from latent_ood.guard.fitting import Read
from latent_ood.reporting.runs import Run
from latent_ood.workflows import identity, measures
from latent_ood.workflows.benchmark import Benchmark, Task
from latent_ood.workflows.fitted import FittedDetector, FittedGuard, Scored
from latent_ood.workflows.layer_scan import scan_layers
from latent_ood.workflows.selection import FLAGGED, HELD_OUT, OUT_OF_SCOPE

_PACKAGES = ("latent-ood", "torch", "transformers", "pytorch-lightning", "torchmetrics", "datasets", "numpy")
_MISSES, _MISS_CHARACTERS = 5, 400
# The rate that "auto" stands for: the first if every class is known, and nearer the sum the more are held out.
_LEAST_RATE, _RATE_FOR_HELD_OUT = 0.05, 0.15


@dataclass(frozen=True)
class Method:
    """A detector, and what the results call it. A setting that it does not use is None."""

    detector: Detector
    name: str
    aggregation: str | None = None
    pooling: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Its resolved config."""


@dataclass(frozen=True)
class Evaluation:
    task: Task
    encoder: Encoder
    method: Method
    device: torch.device
    layer_scan: bool = False
    read: Read = "start"
    false_rejection_rate: float | Literal["auto"] = "auto"
    meaning: Encoder | None = None

    @cached_property
    def settings(self) -> dict[str, dict[str, Any]]:
        """All that decides the results but the seed. Keys that start with an underscore are digests."""
        task, method = self.task, self.method
        own = {"detector": method.name, "aggregation": method.aggregation, "pooling": method.pooling}
        own |= identity.method_settings(method.settings)
        for setting, source in (
            ("ood_train", task.ood_train if method.detector.uses_ood else None),
            ("traffic", task.traffic),
        ):
            if source:
                own |= {setting: source.name, f"_{setting}": task.selection.library.digest(source)}
        if self.meaning and self.meaning.checkpoint and type(method.detector) is Fusion:
            own["meaning_model"] = identity.backbone_settings(self.meaning.checkpoint)["model"]
        return {
            "task": task.settings(self.encoder.checkpoint),
            "backbone": identity.backbone_settings(self.encoder.checkpoint),
            "method": own | {"read": self.read, "rate": self.false_rejection_rate},
        }

    @cached_property
    def key(self) -> str:
        """Equal for jobs that would give the same results."""
        model, code = self.encoder.checkpoint, identity.code_of(self.method.detector)
        others = (self.task.selection.seed, model and model.fingerprint, self.layer_scan, code, _versions())
        return identity.digest([self.settings, self.task.max_train, self.task.max_test, *others])

    def run(self) -> Run:
        detector, name, seed = self.method.detector, f"detector={self.method.name}", self.task.selection.seed
        about: dict[str, Any] = {"settings": self.settings, "key": self.key}
        self.encoder.require(detector.checked_needs, name)
        benchmark = Benchmark.draw(self.task, self.encoder.checkpoint, detector.uses_ood)
        self.encoder.check_needs(detector, name, benchmark.reference, has_ood=bool(benchmark.ood_train))
        if benchmark.traffic:
            benchmark.traffic.warn_of_unused(name, detector.uses_ood, type(detector) is Fusion)
        kind = FittedGuard if checked("read", self.read, Read) == "whole" else FittedDetector
        encoder, rate = extended_for(detector, self.encoder, self.meaning), self._rate(benchmark)
        fitted = kind(detector.to(self.device), encoder, benchmark, rate, seed)

        sets = {self.task.selection.source.name: benchmark.inside, **benchmark.outside}
        scored = {set_name: fitted.score(rows) for set_name, rows in sets.items()}
        frames = (_frame(key, rows, scored[key], rows is not benchmark.inside) for key, rows in sets.items())
        scores = pd.concat(frames, ignore_index=True)
        subsets = [flag for flag in self.task.selection.ood_flags if flag in benchmark.outside and flag != FLAGGED]
        later = measures.of_open_set(scores, fitted.threshold, subsets) | {"split": self.task.selection.split}
        later |= {f"{step}_seconds": seconds for step, seconds in fitted.stopwatch.seconds.items()}
        later |= identity.training_settings(self.encoder.checkpoint)
        results = [
            self._row(benchmark, scores, set_name) | {"aurc": measures.aurc_of_set(scores, set_name)} | later
            for set_name in benchmark.outside
        ]
        misses = (
            _worst_misses(key, rows, scored[key].scores, rows is not benchmark.inside) for key, rows in sets.items()
        )
        about |= {"subsets": subsets, "weights": detector.weights(), "threshold": fitted.threshold}
        about["misses"] = [miss for found in misses for miss in found]
        return Run(results, scores, about | self._provenance(benchmark, sets))

    def _rate(self, benchmark: Benchmark) -> float | None:
        """The share of in-distribution rows that the open-set threshold rejects. Other corpora are no open class."""
        rate = checked("false_rejection_rate", self.false_rejection_rate, Rate | Literal["auto"])
        if rate != "auto":
            return rate
        if not benchmark.reference.labels or benchmark.outside.keys().isdisjoint({HELD_OUT, OUT_OF_SCOPE}):
            return None
        return _LEAST_RATE + _RATE_FOR_HELD_OUT * (1 - benchmark.known_share)

    def _row(self, benchmark: Benchmark, scores: pd.DataFrame, name: str) -> dict[str, Any]:
        ood_train = self.settings["method"].get("ood_train")
        return {
            "detector": self.method.name,
            "aggregation": self.method.aggregation,
            "pooling": self.method.pooling,
            "ood_train": ood_train,
            "ood_test": name,
            **measures.of_set(scores, name),
            "seen_in_fit": ood_train == name,
            "alpha": getattr(getattr(self.method.detector, "aggregation_", None), "alpha", None),
            "in_dist": self.task.selection.source.name,
            "n_reference": len(benchmark.reference),
            "model": self.encoder.name,
            "seed": self.task.selection.seed,
            "in_source": benchmark.inside.origin,
            **measures.of_labels(scores),
            "ood_source": benchmark.outside[name].origin,
        }

    def _provenance(self, benchmark: Benchmark, sets: Mapping[str, Corpus]) -> dict[str, Any]:
        encoder, model, traffic = self.encoder, self.encoder.checkpoint, benchmark.traffic
        return {
            "test_key": benchmark.test_key,
            "layers": scan_layers(benchmark, encoder) if self.layer_scan and isinstance(encoder, CachedEncoder) else [],
            "backbone": asdict(model.backbone) | {"revision": model.revision} if model else {"name": encoder.name},
            "fingerprint": model and model.fingerprint,
            "sources": {
                "reference": benchmark.reference.origin,
                **({"ood_train": benchmark.ood_train.origin} if benchmark.ood_train else {}),
                **({"traffic": traffic.unlabelled.origin} if traffic else {}),
                **{f"{self.task.selection.split}: {name}": rows.origin for name, rows in sets.items()},
            },
            "versions": _versions(),
        }


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


def _frame(name: str, rows: Corpus, scored: Scored, is_ood: bool) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "dataset": name,
            "row": rows.rows,
            "is_ood": is_ood,
            "score": scored.scores.numpy(),
            "label": pd.array(rows.labels or [None] * len(rows), "str"),
            "predicted_label": pd.array(scored.predicted, "str"),
        }
    )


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
