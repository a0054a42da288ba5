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
from latent_ood.detectors.fusion.kernel_view import ClassKernel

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


def joint(latents, wording=0.5, last=0.5):
    layers = [normalize(layer.double().numpy()) for layer in latents.mean.unbind(1)]
    return normalize(np.hstack([last**0.5 * layers[2], wording**0.5 * normalize(layers[0] + layers[1])]))


def oracle(reference, y, test, kernel):
    found = {}
    for pooling, layer in (("cls", 1), ("cls", 2), ("mean", 0), ("mean", 1), ("mean", 2)):
        z, x = (getattr(latents, pooling)[:, layer].double().numpy() for latents in (reference, test))
        found[f"{pooling} {layer}"] = np.log(squared_distances(x, *gaussians(z, y)).min(1))
    nearest = np.sort(cdist(x, z, "cosine"))[:, :5].mean(1)
    centres = np.stack([normalize(z)[y == label].mean(0) for label in range(CLASSES)])
    found["class centre"] = -(normalize(x) @ centres.T).max(1)
    found["neighbours, last"] = np.log(nearest.clip(1e-4))
    found["neighbours, joint"] = cdist(joint(test), joint(reference), "cosine").min(1)
    z, x = (latents.mean[:, 1:].double().mean(1).numpy() for latents in (reference, test))
    means, within = gaussians(z, y)
    background = squared_distances(x, z.mean(0)[None], within + np.cov(means[y].T, bias=True))
    found["relative Mahalanobis"] = (squared_distances(x, means, within) - background).min(1)

    z, x, landmarks = joint(reference, 0.25, 0.45), joint(test, 0.25, 0.45), kernel.landmarks_.double().numpy()
    gamma = 2 / (1 - (z.mean(0) ** 2).sum())
    own, fitted, tested = (np.exp(gamma * (rows @ landmarks.T - 1)) for rows in (landmarks, z, x))
    normal, targets = own + 0.1 * np.eye(len(own)), np.eye(CLASSES)[y]
    if len(landmarks) < len(z):
        normal, targets = fitted.T @ fitted + 0.1 * own, fitted.T @ targets
        normal += (1e-3 + 1e-6 * normal.diagonal().mean()) * np.eye(len(normal))
    sizes = np.bincount(y)
    balance = (np.quantile(sizes[y], 0.5, method="lower") / sizes).clip(1) ** 0.2
    found["class ridge"] = -(tested @ np.linalg.solve(normal, targets) * balance).max(1)
    lengths = []
    for members, whitening in zip(kernel.patches_.numpy(), kernel.whitenings_, strict=True):
        patch = members[whitening.diagonal() != 0]
        inverse = np.linalg.inv(own[np.ix_(patch, patch)] + 0.1 * np.eye(len(patch)))
        lengths.append(np.sqrt((tested[:, patch] @ inverse * tested[:, patch]).sum(1)))
    found["class subspace"] = -np.max(lengths, 0)
    return found


@pytest.mark.parametrize("rows", [1000, 5000, 20_000])
def test_each_view_equals_its_oracle(rows):
    reference, labels = templated(rows, 1)
    test = Latents.concatenate([templated(100, 2)[0], templated(100, 3, outside=True)[0]])
    fusion = Fusion().fit(reference, labels)
    expected = oracle(reference, labels, test, next(view for view in fusion.views_ if isinstance(view, ClassKernel)))
    assert expected.keys() == fusion.weights().keys()
    for name, found in zip(fusion.weights(), values_of(fusion.views_, test).T, strict=True):
        values = expected[name]
        assert_allclose(found, values, atol=5e-3 * values.std(), err_msg=name)
    assert roc_auc_score([0] * 100 + [1] * 100, expected["class ridge"]) > 0.99
