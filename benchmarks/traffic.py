"""The default guard on real traffic, before and after it has seen some. Fits use train and validation rows alone.

python benchmarks/traffic.py [section ...]
"""

import functools
import itertools

import numpy as np
import pandas as pd
import torch
from common import CACHE, LIBRARY, cached_guard, frame, print_table, run_sections, source
from scipy.stats import gmean
from sklearn.metrics import f1_score, roc_auc_score

from latent_ood import Backbone
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.encoders import CachedEncoder
from latent_ood.presets import named
from latent_ood.workflows.benchmark import Benchmark, Task
from latent_ood.workflows.selection import Selection

NEAR = ("sofmattress", "powerplay11", "clinc_banking", "banking77_oos")
SEEDS = range(5)


@functools.cache
def encoder(name="minilm"):
    return CachedEncoder(Checkpoint.find(Backbone.named(name)), CACHE)


def calibration_error(confidence, right):
    """Over ten bins of equal width."""
    bins = np.minimum((10 * confidence).astype(int), 9)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def measured(train, test, seed, **settings):
    """In percent."""
    judged = pd.DataFrame(map(vars, cached_guard(train, seed=seed, **settings)(test.text)))
    outside, rejected = (test.label == "oos").to_numpy(), judged.is_ood.to_numpy()
    predicted = judged.predicted_label.to_numpy()
    right, confidence = (predicted == test.label.to_numpy())[~outside], judged.label_confidence.to_numpy()[~outside]
    chance = np.random.default_rng(seed).random((200, len(right))) < confidence
    return 100 * pd.Series(
        {
            "AUROC": roc_auc_score(outside, judged.ood_score) if outside.any() else np.nan,
            "false rejections": rejected[~outside].mean(),
            "caught": rejected[outside].mean() if outside.any() else np.nan,
            "label accuracy": right.mean(),
            "ECE": calibration_error(confidence, right),
            "ECE if exact": np.mean([calibration_error(confidence, draw) for draw in chance]),
            "weighted F1": f1_score(test.label, np.where(rejected, "oos", predicted), average="weighted"),
        }
    )


def show(title, rows):
    table = pd.DataFrame(rows).T
    print_table(
        [title, *table], [[name, *(f"{x:.1f}" if x == x else "" for x in row)] for name, row in table.iterrows()]
    )


def first_day():
    def mean(name):
        return sum(measured(frame(name, "train"), frame(name, "test"), seed) for seed in SEEDS) / len(SEEDS)

    show("from examples alone", {name: mean(name) for name in (*NEAR, "clinc150", "banking77")})


def on_validation():
    """The first day again, on the rows that served in development."""
    rows = {
        name: sum(measured(frame(name, "train"), frame(name, "calibration"), s) for s in SEEDS) for name in NEAR[:2]
    }
    show("validation rows", {name: total / len(SEEDS) for name, total in rows.items()})


def traffic_of(name, kind, seed):
    live = frame(name, "calibration").sample(frac=1, random_state=seed)
    inside, outside = live.text[live.label != "oos"], live.text[live.label == "oos"]
    return {
        "unlabelled": list(live.text),
        "unlabelled, all in scope": list(inside),
        "unlabelled, 95% out": [*outside, *inside[: len(outside) // 19]],
        "100 labelled": live[:100],
    }[kind]


def with_traffic():
    rows = {}
    for kind, name in itertools.product(
        ("unlabelled", "unlabelled, all in scope", "unlabelled, 95% out", "100 labelled"), NEAR
    ):
        train, test = frame(name, "train"), frame(name, "test")
        found = [
            measured(train, test, seed, traffic=traffic_of(name, kind, seed), ood_label="oos", read="start")
            for seed in SEEDS
        ]
        rows[f"{kind}: {name}"] = sum(found) / len(SEEDS)
    show("traffic", rows)


def small_classes():
    """Ten classes: two of 4 rows, and eight of 50."""
    rows = {}
    for name in ("clinc_banking", "clinc150", "banking77"):
        train, test, shares = frame(name, "train"), frame(name, "test"), []
        for seed in SEEDS:
            classes = np.random.default_rng(100 + seed).permutation(sorted(set(train.label)))[:10]
            shuffled, sizes = train.sample(frac=1, random_state=seed), [4, 4] + [50] * 8
            examples = pd.concat(shuffled[shuffled.label == c][:size] for c, size in zip(classes, sizes, strict=True))
            parts = (test[test.label.isin(part)] for part in (classes[:2], classes[2:]))
            guard = cached_guard(examples, seed=seed, read="start")
            shares.append([100 * np.mean([verdict.is_ood for verdict in guard(part.text)]) for part in parts])
        rows[name] = pd.Series(np.mean(shares, 0), ["classes of 4", "classes of 50"])
    show("rejected", rows)


def distances():
    near = [(name, "minilm", None, None, None) for name in NEAR]
    near += [("trec", "minilm", 0.5, None, None), ("newsgroups", "minilm", 0.5, 4000, 1000)]
    near += [("atis", "minilm", 0.5, None, None)]
    near += [
        (name, model, None, None, None)
        for name in ("xsid_de", "xsid_zh")
        for model in ("minilm", "multilingual_minilm")
    ]
    beside_single_distances(near)


def far_ood():
    """Validation rows of other domains, against a labelled reference on a frozen encoder."""
    tasks = [(name, "minilm", None, 2000, 300) for name in ("trec", "newsgroups")]
    beside_single_distances(tasks, list(map(source, ("sst2", "flickr30k", "wmt16"))), "validation")


def beside_single_distances(tasks, others=(), split="test", seeds=3):
    """Fusion beside the best of 16 single distances, picked with hindsight."""
    singles = list(
        itertools.product(
            ("knn", "mahalanobis", "normalized_mahalanobis", "relative_mahalanobis"), ("mean", "last"), ("cls", "mean")
        )
    )
    rows, ratios = [], []
    for name, model, known, most_train, most_test in tasks:
        errors = {}
        for seed in range(seeds if known else 1):
            drawn = Benchmark.draw(
                Task(
                    Selection(LIBRARY, source(name), known, seed=seed, split=split),
                    others,
                    max_train=most_train,
                    max_test=most_test,
                )
            )
            reference, *tests = (
                encoder(model).encode(part.texts) for part in (drawn.reference, drawn.inside, *drawn.outside.values())
            )
            outside = np.repeat(np.arange(len(tests)) > 0, list(map(len, tests)))
            for method in [("fusion",), *singles]:
                detector = named.detector(method[0], seed, *method[1:]).fit(reference, drawn.reference.labels)
                area = roc_auc_score(outside, torch.cat(list(map(detector.score, tests))))
                errors.setdefault(method, []).append(1 - area)
        fusion = np.mean(errors.pop(("fusion",)))
        best, *settings = method = min(errors, key=lambda method: np.mean(errors[method]))
        ratios.append(fusion / np.mean(errors[method]))
        areas = (f"{100 - 100 * error:.1f}" for error in (fusion, np.mean(errors[method])))
        rows.append([f"{name}, {model}", *areas, f"{best} ({', '.join(settings)})", f"{ratios[-1]:.2f}"])
    rows.append(["geometric mean", "", "", "", f"{gmean(ratios):.2f}"])
    print_table(["task", "fusion", "best distance", "which", "error / its error"], rows)


if __name__ == "__main__":
    run_sections(__doc__, first_day, on_validation, with_traffic, small_classes, distances, far_ood)
