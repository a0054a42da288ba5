"""Whether a guard with read=start keeps its false-rejection rate, and what it catches.

python benchmarks/guarding.py [section ...]
"""

import functools

import numpy as np
import pandas as pd
from common import CACHE, LIBRARY, cached_guard, corpus, print_table, run_sections
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from latent_ood import Backbone
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.encoders import CachedEncoder

RATES = (0.01, 0.05, 0.1)
ENCODER = CachedEncoder(Checkpoint.find(Backbone.named("minilm")), CACHE)
fitted = functools.partial(cached_guard, read="start")


def rejected(guard, rows):
    return np.mean([verdict.is_ood for verdict in guard(rows)])


def promise(splits=10):
    """Each split draws 2,400 train rows to fit on, 600 to calibrate, and 1,000 others to be judged."""
    rows = []
    for name in ("banking77", "clinc150"):
        whole, shares = corpus(name, "train"), []
        for seed in range(splits):
            order = np.random.default_rng(seed).permutation(len(whole)).tolist()
            first_day = fitted(whole.take(order[:2400]), seed=seed)
            guards = (first_day.recalibrated(whole.take(order[2400:3000])), first_day)
            windowed = first_day.windowed
            encoded = windowed.encode(windowed.read(whole.take(order[3000:4000]).texts))
            chances = [guard.calibrated.judge(*encoded).p_value.numpy() for guard in guards]
            shares.append([[100 * (own <= rate).mean() for rate in RATES] for own in chances])
        means, errors = np.mean(shares, 0), 1.96 * np.std(shares, axis=0, ddof=1) / np.sqrt(splits)
        for how, *cells in zip(("calibration rows", "the examples"), means, errors, strict=True):
            rows.append([name, how, *(f"{mean:.2f} ± {error:.2f}" for mean, error in zip(*cells, strict=True))])
    print_table(["corpus", "threshold from", *(f"asked for {rate:.0%}" for rate in RATES)], rows)


def catches():
    train, inside, outside = corpus("clinc150", "train"), corpus("clinc150", "test"), corpus("clinc150_oos", "test")
    labels, random = np.array(train.labels), np.random.default_rng(0)
    ten = train.take(
        at for name in train.classes for at in random.choice(np.flatnonzero(labels == name), 10, replace=False)
    )
    validation = corpus("clinc150", "calibration")
    guards = {
        "100 a class, calibrated on validation": fitted(train, calibration=validation),
        "100 a class, calibrated out of fold": fitted(train),
        "10 a class, and nothing else": fitted(ten),
        "no labels, calibrated on validation": fitted(train.texts, calibration=validation.texts),
    }
    rows = [
        [name, f"{rejected(guard, inside):.1%}", f"{rejected(guard, outside):.1%}"] for name, guard in guards.items()
    ]
    print_table(["guard, at 5%", "in-scope test rows rejected", "out-of-scope caught"], rows)


def vectors(seeds=5):
    """Read from $LATENT_OOD_DATA/<name>/<split>.parquet, where out-of-scope rows have the label `oos`."""
    encoder, rows = ENCODER, []

    def embed(texts):
        return normalize(encoder.encode(texts).mean[:, -1])

    for name in ("clinc_banking", "banking77_oos", "sofmattress", "powerplay11"):
        train, test = (pd.read_parquet(LIBRARY.data_dir / name / f"{split}.parquet") for split in ("train", "test"))
        guards = (fitted(train, backbone=model, seed=seed) for model in (None, embed) for seed in range(seeds))
        scores = ([verdict.ood_score for verdict in guard(test.text)] for guard in guards)
        areas = [roc_auc_score(test.label == "oos", own) for own in scores]
        rows.append([name, *(f"{100 * mean:.1f}" for mean in np.reshape(areas, (2, seeds)).mean(1))])
    print_table(["corpus", "on texts", "on vectors"], rows)


if __name__ == "__main__":
    run_sections(__doc__, promise, catches, vectors)
