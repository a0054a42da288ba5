"""Where the signal is: the AUROC of Mahalanobis on each single layer and pooling."""

from typing import Any

import torch

from latent_ood.detectors import Mahalanobis
from latent_ood.extraction import Extractor
from latent_ood.kernels import best_device
from latent_ood.latents import POOLINGS, Latents
from latent_ood.metrics import auroc
from latent_ood.workflows.benchmark import Benchmark

# The scan is a picture, so a sample will do.
_REFERENCE_ROWS, _TEST_ROWS = 2000, 500
# It does not depend on the detector, so the jobs of a sweep share it.
_done: dict[tuple[Any, ...], list[dict[str, Any]]] = {}


def scan_layers(benchmark: Benchmark, extractor: Extractor) -> list[dict[str, Any]]:
    rows = benchmark.reference.sample(_REFERENCE_ROWS, 0)
    key = (extractor.cache.folder, benchmark.test_key, hash((*rows.identities, *(rows.labels or ()))))
    if key not in _done:
        tests = [test.sample(_TEST_ROWS, 0) for test in (benchmark.inside, *benchmark.outside.values())]
        reference = extractor.latents(rows.texts)
        tested = extractor.latents([text for test in tests for text in test.texts])
        found = []
        for pooling in POOLINGS:
            for layer in range(1, reference.cls.shape[1]):
                detector = Mahalanobis(aggregation="last", pooling=pooling).to(best_device(extractor.trainer))
                scores = detector.fit(_up_to(reference, layer), rows.labels).score(_up_to(tested, layer))
                inside, *outside = torch.split(scores, list(map(len, tests)))
                mean = sum(auroc(inside, other) for other in outside) / len(outside)
                found.append({"pooling": pooling, "layer": layer, "auroc": mean})
        _done[key] = found
    return _done[key]


def _up_to(latents: Latents, layer: int) -> Latents:
    return Latents(latents.cls[:, : layer + 1], latents.mean[:, : layer + 1], latents.logits)
