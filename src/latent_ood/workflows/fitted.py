"""A detector fitted on a benchmark, with what names a text's class and, if asked, a threshold."""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from latent_ood.calibration.labels import HeadLabels, KernelLabels, LabelledRows, LabelPredictor, head_labels
from latent_ood.core.latents import Latents
from latent_ood.data.corpus import Corpus, joined
from latent_ood.detectors import Detector, Fusion
from latent_ood.detectors.folds import Trial, out_of_fold, stratified_folds
from latent_ood.encoders import Encoder
from latent_ood.encoders.windowed import WindowedEncoder
from latent_ood.guard.fitting import fit_parts
from latent_ood.guard.plan import Examples
from latent_ood.workflows.benchmark import Benchmark

_USUAL_RATE = 0.05
_ROWS_FOR_A_THRESHOLD = 20


class Scored(NamedTuple):
    scores: Tensor
    predicted: Sequence[str | None]


@dataclass
class Stopwatch:
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds[step] += time.perf_counter() - start


class FittedDetector:
    """The detector alone, on texts as they are. Its times leave out the backbone and the labels."""

    def __init__(
        self, detector: Detector, encoder: Encoder, benchmark: Benchmark, rate: float | None, seed: int
    ) -> None:
        self.detector, self.encoder, self.stopwatch = detector, encoder, Stopwatch()
        encoder.prepare(benchmark.texts)
        unfitted, traffic = copy.deepcopy(detector), benchmark.traffic
        reference, labels = encoder.encode(benchmark.reference.texts), benchmark.reference.labels
        examples = encoder.encode(benchmark.ood_train.texts) if benchmark.ood_train else None
        unlabelled = encoder.encode(traffic.unlabelled.texts) if traffic and traffic.unlabelled else None

        def fit(one: Detector, rows: Latents, own: Sequence[str | None] | None) -> Detector:
            if not traffic or type(one) is not Fusion:
                return one.fit(rows, own, examples)
            one.learn(rows, own, examples, unlabelled=unlabelled, has_live_rows=bool(traffic.in_scope))
            return one

        def fitted_on(rows: Tensor) -> Any:
            return fit(copy.deepcopy(unfitted), reference[rows], labels and [labels[at] for at in rows.tolist()]).score

        with self.stopwatch.timing("fit"):
            fit(detector, reference, labels)
        labelled = LabelledRows.of(reference, labels)
        self.labels: LabelPredictor | None = head_labels(labelled, encoder.head)
        if self.labels is None and labelled and len(labelled.names) > 1:
            self.labels = _kernel_labels(labelled, benchmark.reference, encoder, detector.device)
        self.only_class = labelled.names[0] if labelled else None

        self.threshold = None
        if rate is not None and len(held := benchmark.calibration or ()) >= _ROWS_FOR_A_THRESHOLD:
            assert isinstance(held, Corpus)
            scores = torch.cat([detector.score(latents) for latents in encoder.chunks(held.texts)])
            self.threshold = float(scores.quantile(1 - rate))
        elif rate is not None and (unseen := _unseen_rows(benchmark)).any():
            classes = labelled.ids if labelled else torch.zeros(len(reference), dtype=torch.long)
            folds = stratified_folds(classes, seed, wanted=unseen)
            tried = torch.cat(folds)[unseen[torch.cat(folds)]]
            scores = out_of_fold(fitted_on, len(reference), Trial(folds, tried, reference[tried]))
            self.threshold = float(scores.quantile(1 - rate))

    def score(self, rows: Corpus) -> Scored:
        scores, predicted = [], []
        for latents in self.encoder.chunks(rows.texts):
            with self.stopwatch.timing("score"):
                scores.append(self.detector.score(latents))
            if self.labels:
                outputs = self.labels(
                    latents if isinstance(self.labels, HeadLabels) else latents.to(self.detector.device)
                )
                predicted += [self.labels.names_[at] for at in outputs.argmax(1).tolist()]
        return Scored(torch.cat(scores), predicted or [self.only_class] * len(rows))


class FittedGuard:
    """A guard around the detector, which reads whole texts. Its times take in all of a guard's work."""

    def __init__(
        self, detector: Detector, encoder: Encoder, benchmark: Benchmark, rate: float | None, seed: int
    ) -> None:
        traffic, self.stopwatch = benchmark.traffic, Stopwatch()
        examples = Examples(
            benchmark.reference,
            validation=benchmark.calibration,
            ood_train=benchmark.ood_train,
            traffic=joined(traffic.in_scope, traffic.unlabelled) if traffic else None,
            unseen=True,
        )
        settings: dict[str, Any] = {"false_rejection_rate": rate or _USUAL_RATE, "max_train": None, "seed": seed}
        with self.stopwatch.timing("fit"):
            parts = fit_parts(examples, encoder, detector, device=detector.device, read="whole", **settings)
        self.calibrated, self.encoder = parts.calibrated, WindowedEncoder(encoder, parts.inputs.reader, detector)
        self.threshold = None if rate is None else self.calibrated.threshold

    def score(self, rows: Corpus) -> Scored:
        with self.stopwatch.timing("score"):
            self.encoder.prepare(self.encoder.read(rows.texts))
            judged = [self.calibrated.judge(*encoded) for _, encoded in self.encoder.chunks(rows.texts)]
        names = [*self.calibrated.classes, None]
        predicted = [names[at] for part in judged for at in part.label.tolist()]
        return Scored(torch.cat([part.ood_score for part in judged]).cpu(), predicted)


def _unseen_rows(benchmark: Benchmark) -> Tensor:
    return torch.tensor([text not in benchmark.seen for text in benchmark.reference.identities])


_last_classifier: dict[Any, KernelLabels] = {}


def _kernel_labels(labelled: LabelledRows, rows: Corpus, encoder: Encoder, device: torch.device) -> KernelLabels:
    """It does not depend on the detector, so the jobs of a sweep share it."""
    model = encoder.checkpoint
    key = (model and model.backbone.cache_key(model.fingerprint), device, *rows.texts, *(rows.labels or ()))
    if key not in _last_classifier:
        _last_classifier.clear()
        _last_classifier[key] = KernelLabels(labelled, device)
    return _last_classifier[key]
