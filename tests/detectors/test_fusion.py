from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from sklearn.covariance import LedoitWolf
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from latent_ood import Latents
from latent_ood.detectors import Fusion, neighbours
from latent_ood.detectors.folds import out_of_fold
from latent_ood.detectors.fusion.fusion import values_of

REFERENCE, LABELS = tiny.latents(300, classes=6)
REFERENCE = replace(REFERENCE, log_probability=None)


def test_the_views_equal_their_formulas(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_VALUES", 20 * 128)
    test, y = tiny.latents(20, seed=1, classes=6)[0], LABELS.numpy()
    fusion = Fusion().fit(REFERENCE, LABELS)
    found = dict(zip(fusion.weights(), values_of(fusion.views_, test).T.numpy(), strict=True))

    z, x = REFERENCE.cls[:, 2].numpy(), test.cls[:, 2].numpy()
    means = np.stack([z[y == label].mean(0) for label in range(6)])
    gaussian = LedoitWolf(assume_centered=True).fit(z - means[y])
    assert_allclose(found["cls 2"], np.log(np.min([gaussian.mahalanobis(x - mean) for mean in means], 0)), atol=1e-3)

    def joint(latents):
        layers = [normalize(layer.double().numpy()) for layer in latents.mean.unbind(1)]
        return np.hstack([normalize(layers[0] + layers[1]), layers[3]]) / np.sqrt(2)

    cosines = normalize(test.mean[:, 3]) @ normalize(REFERENCE.mean[:, 3]).T
    assert_allclose(found["neighbours, last"], np.log(1 - np.sort(cosines)[:, -5:].mean(1)), atol=1e-3)
    assert_allclose(found["neighbours, joint"], 1 - (joint(test) @ joint(REFERENCE).T).max(1), atol=1e-5)
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(joint(REFERENCE), np.eye(6)[y])
    assert_allclose(found["kernel ridge"], -ridge.predict(joint(test)).max(1), atol=0.02)


def test_one_text_alone_finds_the_same_neighbours():
    views, test = Fusion().fit(REFERENCE, LABELS).views_, tiny.latents(30, seed=1, classes=6)[0]
    alone = torch.cat([values_of(views, row) for row in test.chunks(1)])
    assert_allclose(alone, values_of(views, test), rtol=1e-4, atol=1e-3)


def test_the_weights_follow_the_manuals_formula():
    weights = Fusion().fit(REFERENCE, LABELS).weights()
    spectrum = np.linalg.eigvalsh(np.cov(normalize(REFERENCE.mean[:, -1]).T))
    rank = spectrum.sum() ** 2 / (spectrum**2).sum()
    rho = rank / (rank + 20)
    kappa = max(4 / 7, 0.85 * rho)
    gaussians = (1 - 0.7 * rho) * (1 - 0.75 * kappa)
    classes = 0.45 * kappa * (1 - gaussians)
    rest = 1 - gaussians - classes
    shares = {"neighbours, last": 0.6 * rest, "neighbours, joint": 0.4 * rest}
    shares |= {"relative Mahalanobis": classes / 2, "kernel ridge": classes / 2}
    unit = (weights["mean 3"] - weights["mean 2"]) / (0.2 * gaussians)
    assert {name: weights[name] / unit for name in shares} == pytest.approx(shares, rel=1e-3)


def test_no_row_is_scored_by_a_fit_that_saw_it():
    numbered, order = Latents.of_vectors(torch.arange(10.0)[:, None]), torch.arange(10).flip(0)

    def fit(rows):
        return lambda latents: torch.stack([latents.mean[:, 0, 0], torch.isin(latents.mean[:, 0, 0], rows)], dim=1)

    rows, seen = out_of_fold(fit, numbered, order, order.split(3)).T
    assert rows.tolist() == order.tolist() and not seen.any()


def test_class_views_count_only_where_there_are_several_classes():
    many, none = (Fusion().fit(replace(REFERENCE, logits=None), labels).weights() for labels in (LABELS, None))
    assert many["kernel ridge"] > 0
    assert "kernel ridge" not in none
    assert sum(many.values()) == pytest.approx(1) == sum(none.values())


def noisy_when_short(rows, seed):
    draw = torch.Generator().manual_seed(seed)
    lengths = torch.randint(4, 100, (rows,), generator=draw)
    cls, mean = (1 + torch.randn(rows, 4, 16, generator=draw) / lengths[:, None, None].sqrt() for _ in range(2))
    return Latents(cls, mean, lengths=lengths)


def test_short_texts_are_not_taken_for_outliers():
    reference, test = noisy_when_short(600, 0), noisy_when_short(400, 1)

    def bias(rows):
        return roc_auc_score(test.lengths < 30, Fusion().fit(rows).score(test))

    assert bias(replace(reference, lengths=None)) > 0.95
    assert abs(bias(reference) - 0.5) < 0.15


def test_ood_examples_move_weight_to_the_view_that_sees_them():
    examples = tiny.latents(60, seed=2, classes=6)[0]
    examples.cls[:, 1] += 5
    plain, taught = (Fusion().fit(REFERENCE, LABELS, ood).weights() for ood in (None, examples))
    assert taught["cls 1"] > plain["cls 1"] + 0.2
