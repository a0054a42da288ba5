"""The false-rejection rate."""

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from latent_ood import Guard, LatentOODError
from latent_ood.calibration.conformal import interpolated, likely_rates, most_rejections, p_values, rows_needed


@given(st.lists(st.integers(0, 40), min_size=2, max_size=120), st.sampled_from([0.01, 0.05, 0.1]))
def test_of_exchangeable_scores_at_most_the_rate_is_rejected(values, rate):
    """Each score in turn is the new one, and the rest calibrate."""
    scores = torch.tensor(values).double().sort().values
    rejected = sum(
        p_values(torch.cat([scores[:at], scores[at + 1 :]]), scores[at : at + 1]) <= rate for at in range(len(scores))
    )
    assert rejected <= rate * len(scores) + 1e-9


@pytest.mark.parametrize("detector", ["fusion", "knn"])
def test_the_rate_is_kept_and_not_wasted_when_texts_repeat(encoder_folder, detector, monkeypatch):
    """Nearest neighbours, fusion's too, would find every repeated calibration text at distance zero."""
    monkeypatch.setattr("latent_ood.guard.plan.with_a_slip", lambda text, seed: text)  # New texts have none either.
    rates = {0.01: [], 0.05: [], 0.1: []}
    for seed in range(8):
        texts, labels = tiny.tickets(600, seed)
        repeated = texts * 3 + [text.upper() for text in texts]
        guard = Guard.fit(repeated, labels * 4, backbone=encoder_folder, detector=detector, seed=seed)
        chances = np.array([verdict.p_value for verdict in guard(tiny.tickets(600, seed + 100)[0])])
        for rate, found in rates.items():
            found.append((chances <= rate).mean())
    for rate, found in rates.items():
        assert abs(np.mean(found) - rate) < 3 * np.sqrt(rate * (1 - rate) * (1 / 500 + 1 / 600) / 8)


def test_too_few_rows_are_told_the_number_needed(encoder_folder):
    assert [rows_needed(rate) for rate in (0.05, 0.01, 0.03, 0.1)] == [19, 99, 33, 9]
    texts, _ = tiny.tickets(60)
    with pytest.raises(LatentOODError, match=r"at least 99 distinct texts, .* has 60"):
        Guard.fit(texts * 10, backbone=encoder_folder, false_rejection_rate=0.01)
    with pytest.raises(LatentOODError, match=r"at least 19 .* there are 0"):
        Guard.fit(texts, backbone=encoder_folder, calibration=texts)


def test_a_classifier_trained_elsewhere_asks_for_rows_that_it_has_not_seen(classifier_folder):
    texts, labels = tiny.tickets(100)
    with pytest.raises(LatentOODError, match="calibration=<file>"):
        Guard.fit(texts, labels, backbone=classifier_folder)
    guard = Guard.fit(texts, labels, backbone=classifier_folder, calibration=tiny.tickets(30, seed=1)[0])
    assert (len(guard.calibrated.calibration_), len(guard.calibrated.reference_)) == (30, 100)


def test_recalibration_needs_no_refit_and_skips_rows_that_were_fitted(encoder_folder):
    texts, _ = tiny.tickets(100)
    guard, shifted = Guard.fit(texts, backbone=encoder_folder), tiny.sentences(tiny.OTHER, 200)
    moved = guard.recalibrated(shifted[:100], false_rejection_rate=0.1)
    before, after = guard(shifted[100:]), moved(shifted[100:])
    assert [verdict.ood_score for verdict in before] == [verdict.ood_score for verdict in after]
    calibration = np.array([verdict.ood_score for verdict in guard(shifted[:100])])
    expected = [(1 + (calibration >= verdict.ood_score).sum()) / 101 for verdict in after]
    assert [verdict.p_value for verdict in after] == pytest.approx(expected)
    assert [verdict.is_ood for verdict in after] == [chance <= 0.1 for chance in expected]
    assert len(guard.recalibrated(texts + shifted[:30]).calibrated.calibration_) == 30


@pytest.mark.parametrize("detector", ["fusion", "knn"])
def test_twenty_texts_are_fitted_whole_and_no_class_vanishes(encoder_folder, detector):
    texts, labels = tiny.tickets(18)
    texts, labels = [*texts, "rain cloud storm", "snow fog wind"], [*labels, "rain", "snow"]
    guard = Guard.fit(texts, labels, backbone=encoder_folder, detector=detector)
    assert [(verdict.is_ood, verdict.predicted_label) for verdict in guard(texts)] == [(False, y) for y in labels]
    assert "20 examples" in guard.threshold_account


@pytest.mark.parametrize("seed", range(4))
def test_a_guard_accepts_its_own_stock_replies(encoder_folder, seed):
    texts = tiny.tickets(100)[0] + ["please", "thunder why"] * 30
    assert not any(verdict.is_ood for verdict in Guard.fit(texts, backbone=encoder_folder, seed=seed)(texts))


def test_the_cap_keeps_every_class():
    vectors, labels = np.random.default_rng(0).normal(size=(1000, 8)), ["big"] * 990 + list("abcdefghij")
    guard = Guard.fit(vectors, labels, max_train=60)
    assert (len(guard.classes), len(guard.calibrated.reference_)) == (11, 60)


def test_calibration_rows_keep_their_frequencies(encoder_folder):
    texts = tiny.tickets(100)[0]
    rows = tiny.tickets(60, seed=1)[0] + ["rain snow"] * 25 + texts[:1] * 14
    given = Guard.fit(texts, backbone=encoder_folder, calibration=rows)
    for guard in (given, Guard.fit(texts, backbone=encoder_folder).recalibrated(rows)):
        expected = sorted(verdict.ood_score for verdict in guard(rows))
        assert guard.calibrated.calibration_.tolist() == pytest.approx(expected, abs=1e-3)


def test_a_label_that_the_guard_lacks_never_calibrates_unasked(encoder_folder):
    texts, labels = tiny.tickets(40, seed=1)
    rows = {"text": texts + tiny.sentences(tiny.OTHER, 30), "label": [y.upper() for y in labels] + ["weather"] * 30}
    guard = Guard.fit(*tiny.tickets(100), backbone=encoder_folder, calibration=rows)
    classless = Guard.fit(tiny.tickets(100)[0], backbone=encoder_folder)
    with pytest.raises(LatentOODError, match=r"label_column=none.*ood_label="):
        classless.recalibrated(rows)
    guards = [guard, guard.recalibrated(rows), classless.recalibrated(rows, ood_label="weather")]
    guards.append(guard.recalibrated(rows, label_column="none"))
    assert [len(one.calibrated.calibration_) for one in guards] == [40, 40, 40, 70]


def test_a_small_class_is_not_sacrificed():
    random, shares = np.random.default_rng(0), []
    for _ in range(4):
        centres = random.normal(size=(8, 48))
        labels, tested = np.repeat(range(8), [4] + [50] * 7), np.repeat(range(8), 100)
        guard = Guard.fit(centres[labels] + random.normal(size=(len(labels), 48)), labels)
        rejected = np.array([v.is_ood for v in guard(centres[tested] + random.normal(size=(800, 48)))])
        shares.append([rejected[:100].mean(), rejected[100:].mean()])
    small, large = np.mean(shares, 0)
    assert small < 0.15 and 0.02 < large < 0.08


def test_the_stated_range_equals_a_simulation():
    rates = 1 - np.sort(np.random.default_rng(0).random((40_000, 99)))[:, -5]
    assert likely_rates(99, 0.05) == pytest.approx(np.quantile(rates, [0.05, 0.95]), abs=1e-3)


def test_the_drift_bound_equals_a_simulation():
    random = np.random.default_rng(0)
    thresholds = np.sort(random.random((40_000, 99)))[:, -5]
    assert most_rejections(500, 99, 0.05) == pytest.approx(
        np.quantile(random.binomial(500, 1 - thresholds), 0.999), abs=3
    )


def test_an_interpolated_threshold_has_the_rate_on_average():
    draws = torch.rand(4000, 31, generator=torch.Generator().manual_seed(0)).double()
    assert np.mean([1 - interpolated(scores, 0.05)[-1] for scores in draws]) == pytest.approx(0.05, abs=0.002)


def test_texts_that_all_quote_each_other_still_fit(encoder_folder):
    growing = [" ".join(tiny.WORDS[:count]) for count in range(8, 20)]
    guard = Guard.fit(growing, backbone=encoder_folder, calibration=tiny.tickets(30)[0])
    assert not any(verdict.is_ood for verdict in guard(growing))
