"""Whether a default guard keeps its false-rejection rate, and what it catches.

python benchmarks/guarding.py [section ...]
"""

import numpy as np
import pandas as pd
from common import CACHE, LIBRARY, corpus, print_table, run_sections
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from latent_ood import Backbone, Guard
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.encoders import CachedEncoder, VectorEncoder

RATES = (0.01, 0.05, 0.1)


def rejected(guard, rows, rate=0.05):
    return np.mean([verdict.p_value <= rate for verdict in guard(rows)])


def promise(splits=10):
    """Each split draws 3,000 train rows for the guard, and 1,000 others to be judged."""
    rows = []
    for name in ("banking77", "clinc150"):
        whole, shares = corpus(name, "train"), []
        for seed in range(splits):
            order = np.random.default_rng(seed).permutation(len(whole)).tolist()
            guard = Guard.fit(whole.take(order[:3000]), seed=seed, cache_dir=CACHE)
            chances = np.array([verdict.p_value for verdict in guard(whole.take(order[3000:4000]))])
            shares.append([100 * (chances <= rate).mean() for rate in RATES])
        errors = 1.96 * np.std(shares, axis=0, ddof=1) / np.sqrt(splits)
        rows.append(
            [name, *(f"{mean:.2f} ± {error:.2f}" for mean, error in zip(np.mean(shares, 0), errors, strict=True))]
        )
    print_table(["corpus", *(f"asked for {rate:.0%}" for rate in RATES)], rows)


def catches():
    train, inside, outside = corpus("clinc150", "train"), corpus("clinc150", "test"), corpus("clinc150_oos", "test")
    labels, random = np.array(train.labels), np.random.default_rng(0)
    ten = train.take(
        at for name in train.classes for at in random.choice(np.flatnonzero(labels == name), 10, replace=False)
    )
    validation = corpus("clinc150", "calibration")
    guards = {
        "100 a class, calibrated on validation": Guard.fit(train, calibration=validation, cache_dir=CACHE),
        "100 a class, calibrated on held-back train rows": Guard.fit(train, cache_dir=CACHE),
        "10 a class, and nothing else": Guard.fit(ten, cache_dir=CACHE),
        "no labels, calibrated on validation": Guard.fit(train.texts, calibration=validation, cache_dir=CACHE),
    }
    rows = [
        [name, f"{rejected(guard, inside):.1%}", f"{rejected(guard, outside):.1%}"] for name, guard in guards.items()
    ]
    print_table(["guard, at 5%", "in-scope test rows rejected", "out-of-scope caught"], rows)


def vectors(seeds=5):
    """Read from $LATENT_OOD_DATA/<name>/<split>.parquet, where out-of-scope rows have the label `oos`."""
    encoder, rows = CachedEncoder(Checkpoint.find(Backbone.named("minilm")), CACHE), []

    def embed(texts):
        return normalize(encoder.encode(texts).mean[:, -1])

    for name in ("clinc_banking", "banking77_oos", "sofmattress", "powerplay11"):
        train, test = (pd.read_parquet(LIBRARY.data_dir / name / f"{split}.parquet") for split in ("train", "test"))
        areas = [
            roc_auc_score(test.label == "oos", guard.calibrated.detector.score(source.encode(list(test.text))))
            for backbone, source in (("minilm", encoder), (embed, VectorEncoder(embed)))
            for guard in (Guard.fit(train, backbone=backbone, seed=seed, cache_dir=CACHE) for seed in range(seeds))
        ]
        rows.append([name, *(f"{100 * mean:.1f}" for mean in np.reshape(areas, (2, seeds)).mean(1))])
    print_table(["corpus", "on texts", "on vectors"], rows)


if __name__ == "__main__":
    run_sections(__doc__, promise, catches, vectors)
