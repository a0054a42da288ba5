import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from latent_ood import LatentOODError, Latents
from latent_ood.aggregation import Exponential, KernelLilo, Last, Layer, Lilo, Mean
from latent_ood.detectors import L2, Mahalanobis

STATES = tiny.latents(30)[0].cls[:, 1:]
OUTSIDE = tiny.latents(20, outside=True)[0].cls[:, 1:]


def units(states):
    states = states.double().numpy()
    return states / np.linalg.norm(states, axis=2, keepdims=True)


def test_mean_and_last():
    assert_allclose(Mean()(STATES), STATES.numpy().mean(1), atol=1e-6)
    assert_allclose(Last()(STATES), STATES[:, 2])


def test_one_layer():
    assert_allclose(Layer(layer=2).fit(STATES)(STATES), STATES[:, 1])
    assert_allclose(Layer(layer=-1).fit(STATES)(STATES), STATES[:, 2])
    with pytest.raises(LatentOODError, match="layers are 1 to 3"):
        Layer(layer=4).fit(STATES)


def spread_less_gap(inside, outside, metric):
    return sum(
        sign * cdist(*pair, metric).mean()
        for sign, pair in ((1, [inside] * 2), (1, [outside] * 2), (-1, (inside, outside)))
    )


def test_lilo_in_l1_is_as_good_as_a_search_of_the_sphere():
    def objective(weights):
        return spread_less_gap(weights @ units(STATES), weights @ units(OUTSIDE), "cityblock")

    tried = np.random.default_rng(0).normal(size=(3000, 3))
    values = [objective(weights / np.linalg.norm(weights)) for weights in tried]
    found = Lilo(objective="l1").fit(STATES, OUTSIDE).weights_.double().numpy()
    assert np.linalg.norm(found) == pytest.approx(1, abs=1e-5)
    assert objective(found) < min(values) + 0.05 * (np.median(values) - min(values))


def test_kernel_lilo_separates_what_no_linear_weights_can():
    """Outside, the two layers have opposite signs where inside they agree, and either sign is as likely."""
    signs = torch.randn(400, 1, 24, generator=torch.Generator().manual_seed(0)).sign()
    inside, outside = signs[:200] * torch.tensor([[1.0], [1.0]]), signs[200:] * torch.tensor([[1.0], [-1.0]])
    inside[::10] = outside[::10].flip(0)  # So that landmarks lie on both sides.

    def objective(aggregation):
        fitted = aggregation.fit(inside, outside)
        return spread_less_gap(fitted(inside), fitted(outside), "sqeuclidean")

    assert objective(KernelLilo(landmarks=128)) < 0 < objective(Lilo())


def test_exponential_is_the_papers_less_one():
    printed = sum(np.exp(0.236 * layer * STATES[:, layer - 1].double().numpy()) for layer in (1, 2, 3)) / 3
    assert_allclose(Exponential(alpha=0.236)(STATES), printed - 1, atol=1e-9)


def test_a_small_alpha_tends_to_a_weighted_mean():
    weighted = sum(layer * STATES[:, layer - 1].double() for layer in (1, 2, 3)) / 3
    assert_allclose(Exponential(alpha=1e-12)(STATES) / 1e-12, weighted, atol=1e-6)


@pytest.mark.parametrize(("alpha", "message"), [(50, "overflows"), ("x", "must be a number"), (0, "above 0")])
def test_a_bad_alpha(alpha, message):
    with pytest.raises(LatentOODError, match=message):
        Exponential(alpha=alpha).fit(STATES)


def test_auto_finds_the_alpha_that_the_ood_examples_need():
    """The examples differ only in their highest states, which a large α brings out."""
    draw = torch.Generator().manual_seed(0)
    inside, outside = (12 * torch.rand(300, 3, 4, generator=draw) - 12 for _ in range(2))
    outside[:, 2, 0] = 2
    detector = Mahalanobis(aggregation=Exponential(alpha="auto")).fit(
        Latents(inside, inside), ood=Latents(outside, outside)
    )
    assert detector.aggregation_.alpha >= 0.1
    assert detector.aggregation.alpha == "auto"


def test_lilo_minimises_the_brute_force_pairwise_sums():
    def objective(weights):
        inside, outside = weights @ units(STATES), weights @ units(OUTSIDE)
        pairs = ((inside, inside), (outside, outside), (inside, outside))
        within_in, within_out, between = (cdist(*pair, "sqeuclidean").mean() for pair in pairs)
        return within_in + within_out - between

    basis = np.eye(3)
    form = np.array([[objective(a + b) - objective(a - b) for a in basis] for b in basis]) / 4
    lilo = Lilo().fit(STATES, OUTSIDE)
    weights = lilo.weights_.double().numpy()
    assert_allclose(objective(weights), np.linalg.eigvalsh(form)[0], atol=1e-6)
    assert_allclose(np.linalg.norm(weights), 1, atol=1e-6)
    assert weights[np.abs(weights).argmax()] > 0
    assert_allclose(lilo(STATES), weights @ units(STATES), atol=1e-6)


def test_the_printed_objective():
    inside, outside = units(STATES), units(OUTSIDE)
    gap = inside.mean(0) - outside.mean(0)
    form = sum(np.mean([row @ row.T for row in rows], axis=0) for rows in (inside, outside)) - gap @ gap.T
    weights = Lilo(objective="printed").fit(STATES, OUTSIDE).weights_.numpy()
    assert_allclose(abs(weights @ np.linalg.eigh(form)[1][:, 0]), 1, atol=1e-6)


def test_lilo_needs_ood_examples():
    with pytest.raises(LatentOODError, match="OOD examples"):
        L2(aggregation="lilo").fit(tiny.latents(10)[0])
