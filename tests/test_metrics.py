import itertools
from dataclasses import astuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, roc_auc_score

from latent_ood import LatentOODError
from latent_ood.metrics import aurc, auroc_interval, measure, paired_test

SCORES = st.lists(st.integers(-15, 15), min_size=1, max_size=80)


@given(SCORES, SCORES, st.sampled_from([1e-30, 1e-3, 1, 1e20]), st.sampled_from([0, 700, 1e12]))
def test_metrics_equal_scikit_learn_at_any_scale_and_with_ties(inside, outside, scale, shift):
    inside, outside = ((np.array(values) + float(shift)) * scale for values in (inside, outside))
    scores, is_out = np.r_[inside, outside], np.r_[np.zeros(len(inside)), np.ones(len(outside))]
    cuts = [*np.unique(scores), np.inf]
    expected = (
        roc_auc_score(is_out, scores),
        average_precision_score(is_out, scores),
        average_precision_score(1 - is_out, -scores),
        min((outside < cut).mean() for cut in cuts if (inside < cut).mean() >= 0.95),
        min((inside >= cut).mean() for cut in cuts if (outside >= cut).mean() >= 0.95),
        min(((scores >= cut) != is_out).mean() for cut in cuts),
    )
    assert_allclose(astuple(measure(torch.tensor(inside), torch.tensor(outside))), expected, atol=1e-6, rtol=0)


def test_large_sets_lose_no_digits():
    random = np.random.default_rng(0)
    inside, outside = random.normal(700, 1, 60_000), random.normal(701, 1, 40_000)
    found, truth = measure(torch.tensor(inside), torch.tensor(outside)), [0] * 60_000 + [1] * 40_000
    assert found.auroc == pytest.approx(roc_auc_score(truth, np.r_[inside, outside]), abs=1e-6)
    assert found.aupr_out == pytest.approx(average_precision_score(truth, np.r_[inside, outside]), abs=1e-6)


@pytest.mark.parametrize(("outside", "message"), [([float("nan")], "NaN"), ([], "at least one")])
def test_what_cannot_be_ranked_is_refused(outside, message):
    with pytest.raises(LatentOODError, match=message):
        measure(torch.zeros(3), torch.tensor(outside))


@pytest.mark.parametrize(("shift", "truth"), [(1, 0.76025), (3, 0.98305)])  # Φ(shift / √2)
def test_the_interval_covers_the_true_auroc_19_times_in_20(shift, truth):
    draw = torch.Generator().manual_seed(0)
    intervals = (
        auroc_interval(torch.randn(200, generator=draw), torch.randn(150, generator=draw) + shift) for _ in range(500)
    )
    assert 0.91 < np.mean([low <= truth <= high for low, high in intervals]) < 0.985


def test_full_separation_keeps_some_doubt():
    low, high = auroc_interval(torch.zeros(50), torch.ones(50))
    assert 0.9 < low < 0.99
    assert high == pytest.approx(1)


def test_the_paired_test_equals_a_bootstrap():
    random = np.random.default_rng(0)
    first = [random.normal(shift, 1, 150) for shift in (0, 1, 2)]
    second = [scores + random.normal(0, 0.7, 150) for scores in first]

    def difference(rows):
        one, other = ([scores[at] for scores, at in zip(sets, rows, strict=True)] for sets in (first, second))
        return np.mean([(one[k][:, None] > one[0]).mean() - (other[k][:, None] > other[0]).mean() for k in (1, 2)])

    found, error, p_value = paired_test(*(list(map(torch.tensor, sets)) for sets in (first, second)))
    assert found == pytest.approx(difference([np.arange(150)] * 3))
    assert error == pytest.approx(
        np.std([difference(random.integers(150, size=(3, 150))) for _ in range(600)]), rel=0.1
    )
    assert p_value < 0.05
    assert paired_test(*[list(map(torch.tensor, first))] * 2) == (0, 0, 1)


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1, max_size=6))
def test_aurc_is_the_mean_risk_over_every_order_of_ties(rows):
    orders = [order for order in itertools.permutations(rows) if list(order) == sorted(order, key=lambda row: row[0])]
    risks = [np.cumsum([wrong for _, wrong in order]) / np.arange(1, len(rows) + 1) for order in orders]
    assert aurc(*map(torch.tensor, zip(*rows, strict=True))) == pytest.approx(np.mean(risks))
