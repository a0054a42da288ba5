"""Fusion's views against float64 oracles, where thousands of rows are nearly equal."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from latent_ood import Latents
from latent_ood.detectors import Fusion
from latent_ood.detectors.fusion.fusion import values_of

WIDTH, CLASSES = 48, 6


def templated(rows, seed, outside=False):
    """A large shared part, one of 30 templates, and a small part for the words in its two slots."""
    world, draw = np.random.default_rng(0), np.random.default_rng(seed)
    shared, templates, words = (world.normal(size=(count, 2, 3, WIDTH)) for count in (1, 60, 200))
    chosen = draw.integers(30, size=rows)
    states = 2 * shared + templates[chosen + 30 * outside] + 0.15 * words[draw.integers(200, size=(2, rows))].sum(0)
    return Latents(*torch.from_numpy(states).float().unbind(1)), chosen % CLASSES


def gaussians(z, y):
    means = np.stack([z[y == label].mean(0) for label in range(CLASSES)])
    return means, LedoitWolf(assume_centered=True).fit(z - means[y]).covariance_


def squared_distances(x, means, covariance):
    return cdist(x, means, "mahalanobis", VI=np.linalg.inv(covariance)) ** 2


def joint(latents):
    layers = [normalize(layer.double().numpy()) for layer in latents.mean.unbind(1)]
    return np.hstack([normalize(layers[0] + layers[1]), layers[2]]) / np.sqrt(2)


def oracle(reference, y, test, landmarks):
    found = {}
    for pooling, layer in (("cls", 1), ("cls", 2), ("mean", 0), ("mean", 1), ("mean", 2)):
        z, x = (getattr(latents, pooling)[:, layer].double().numpy() for latents in (reference, test))
        found[f"{pooling} {layer}"] = np.log(squared_distances(x, *gaussians(z, y)).min(1))
    nearest = np.sort(cdist(x, z, "cosine"))[:, :5].mean(1)
    z, x = joint(reference), joint(test)
    found |= {"neighbours, last": np.log(nearest.clip(1e-4)), "neighbours, joint": cdist(x, z, "cosine").min(1)}
    means, within = gaussians(z, y)
    background = squared_distances(x, z.mean(0)[None], within + np.cov(means[y].T, bias=True))
    found["relative Mahalanobis"] = (squared_distances(x, means, within) - background).min(1)
    own, fitted, tested = (np.exp(2 * (rows @ landmarks.T - 1)) for rows in (landmarks, z, x))
    normal = fitted.T @ fitted + 0.1 * own
    normal += (1e-3 + 1e-6 * normal.diagonal().mean()) * np.eye(len(normal))
    found["kernel ridge"] = -(tested @ np.linalg.solve(normal, fitted.T @ np.eye(CLASSES)[y])).max(1)
    return found


@pytest.mark.parametrize("rows", [1000, 5000, 20_000])
def test_each_view_equals_its_oracle(rows):
    reference, labels = templated(rows, 1)
    test = Latents.concatenate([templated(100, 2)[0], templated(100, 3, outside=True)[0]])
    fusion = Fusion().fit(reference, labels)
    expected = oracle(reference, labels, test, fusion.views_[-1].landmarks_.double().numpy())
    assert list(expected) == list(fusion.weights())
    for (name, values), found in zip(expected.items(), values_of(fusion.views_, test).T, strict=True):
        assert_allclose(found, values, atol=5e-3 * values.std(), err_msg=name)
    assert roc_auc_score([0] * 100 + [1] * 100, expected["kernel ridge"]) > 0.99
