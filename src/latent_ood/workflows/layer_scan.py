"""Where the signal is: the AUROC of Mahalanobis on each single layer and pooling."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch

from latent_ood.core.latents import POOLINGS, Latents
from latent_ood.data.corpus import Corpus
from latent_ood.detectors import Mahalanobis
from latent_ood.encoders import CachedEncoder
from latent_ood.metrics import auroc
from latent_ood.workflows.benchmark import Benchmark

# The scan is a picture, so a sample will do.
_REFERENCE_ROWS, _TEST_ROWS = 2000, 500


@dataclass(frozen=True)
class _Scan:
    """Scans with the same `key` are equal. `work` is emptied once used, so that no model stays in memory."""

    key: tuple[Any, ...]
    work: list[Any] = field(compare=False)


def scan_layers(benchmark: Benchmark, encoder: CachedEncoder) -> list[dict[str, Any]]:
    rows = benchmark.reference.sample(_REFERENCE_ROWS, 0)
    tests = [test.sample(_TEST_ROWS, 0) for test in (benchmark.inside, *benchmark.outside.values())]
    key = (encoder.cache.folder, benchmark.test_key, hash((*rows.identities, *(rows.labels or ()))))
    return _remembered(_Scan(key, [(rows, tests, encoder)]))


@lru_cache(maxsize=32)  # It does not depend on the detector, so the jobs of a sweep share it.
def _remembered(scan: _Scan) -> list[dict[str, Any]]:
    return _scanned(*scan.work.pop())


def _scanned(rows: Corpus, tests: list[Corpus], encoder: CachedEncoder) -> list[dict[str, Any]]:
    reference, tested = encoder.encode(rows.texts), encoder.encode([text for test in tests for text in test.texts])
    found = []
    for pooling in POOLINGS:
        for layer in range(1, reference.cls.shape[1]):
            detector = Mahalanobis(aggregation="last", pooling=pooling).to(encoder.device)
            scores = detector.fit(_up_to(reference, layer), rows.labels).score(_up_to(tested, layer))
            inside, *outside = torch.split(scores, list(map(len, tests)))
            mean = sum(auroc(inside, other) for other in outside) / len(outside)
            found.append({"pooling": pooling, "layer": layer, "auroc": mean})
    return found


def _up_to(latents: Latents, layer: int) -> Latents:
    return Latents(latents.cls[:, : layer + 1], latents.mean[:, : layer + 1], latents.logits)
