"""The default guard on a real encoder and the demo sample. A change that costs quality should fail here."""

import numpy as np
import pandas as pd
import pytest
import tiny
from sklearn.metrics import roc_auc_score

from latent_ood import LatentModule, Latents
from latent_ood.presets import named

KINDS = ["film_reviews", "captions", "news", "forum_posts", "restaurant_reviews"]


@pytest.fixture(scope="module")
def sample():
    """The latents of 30 train and 50 test texts of each kind."""
    module = LatentModule.from_pretrained("minilm")
    return {
        (kind, split): module.extract(pd.read_csv(tiny.DEMO / kind / f"{split}.tsv", sep="\t").text[:count])
        for kind in KINDS
        for split, count in (("train", 30), ("test", 50))
    }


def error(sample, detector):
    """100 − AUROC, in the mean over the kinds: each in turn is OOD, and the other four are the classes."""
    errors = []
    for held_out in KINDS:
        known = [kind for kind in KINDS if kind != held_out]
        reference = Latents.concatenate([sample[kind, "train"] for kind in known])
        test = Latents.concatenate([sample[kind, "test"] for kind in (*known, held_out)])
        scores = named.detector(detector, seed=0).fit(reference, np.repeat(known, 30)).score(test)
        errors.append(100 - 100 * roc_auc_score([0] * 200 + [1] * 50, scores))
    return np.mean(errors)


def test_fusion_keeps_its_lead(sample):
    """Its error is 7.6. With equal weights it is 12.8."""
    assert error(sample, "fusion") < 8.5 < error(sample, "knn")
