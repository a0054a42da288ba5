from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.covariance import LedoitWolf
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from latent_ood import Guard, Latents
from latent_ood.core.characters import characters_of
from latent_ood.detectors import Fusion, neighbours
from latent_ood.detectors.folds import Trial, out_of_fold, stratified_folds
from latent_ood.detectors.fusion.fusion import values_of
from latent_ood.detectors.fusion.spelling import Spelling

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
    z, x = (np.hstack([0.25**0.5 * rows[:, :16], 0.45**0.5 * rows[:, 16:]]) for rows in map(joint, (REFERENCE, test)))
    z, x = normalize(z), normalize(x)
    gamma = 2 / (1 - (z @ z.T).mean())
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma / 2).fit(z, np.eye(6)[y])
    assert_allclose(found["class ridge"], -ridge.predict(x).max(1), atol=1e-3)
    process = GaussianProcessRegressor(RBF(gamma**-0.5), alpha=0.1, optimizer=None)
    spreads = [process.fit(z[y == label], np.zeros(50)).predict(x, return_std=True)[1] for label in range(6)]
    assert_allclose(found["class subspace"], -np.sqrt(1 - np.min(spreads, 0) ** 2), atol=1e-3)


def test_spelling_has_the_cosines_of_tf_idf():
    texts = [text[:200] for text in pd.read_csv(tiny.DEMO / "news/train.tsv", sep="\t").text if text.isascii()]
    vectors = Spelling().fit(characters_of(texts[:30]))(characters_of(texts))
    counts = CountVectorizer(analyzer="char", ngram_range=(2, 5)).fit_transform(f" {text.strip()} " for text in texts)
    exact = TfidfTransformer().fit(counts[:30]).transform(counts)
    assert np.abs((vectors @ vectors.T).numpy() - (exact @ exact.T).toarray()).mean() < 0.035
    alone = Spelling().fit(characters_of(texts[:30]))(characters_of([min(texts, key=len)]))
    assert_allclose(alone[0], vectors[texts.index(min(texts, key=len))], atol=1e-6)


def test_spelling_tells_apart_what_the_tokenizer_cannot(encoder_folder):
    guard = Guard.fit(
        [f"{word} {at}" for at in range(30) for word in ("pizza", "burger")], ["a", "b"] * 30, backbone=encoder_folder
    )
    assert [verdict.predicted_label for verdict in guard(["pizzas 99", "burgers 99"])] == ["a", "b"]


def test_one_text_alone_finds_the_same_neighbours():
    views, test = Fusion().fit(REFERENCE, LABELS).views_, tiny.latents(30, seed=1, classes=6)[0]
    alone = torch.cat([values_of(views, row) for row in test.chunks(1)])
    assert_allclose(alone, values_of(views, test), rtol=1e-4, atol=1e-3)


def test_the_weights_follow_the_manuals_formula():
    weights = Fusion().fit(REFERENCE, LABELS).weights()
    spectrum = np.linalg.eigvalsh(np.cov(normalize(REFERENCE.mean[:, -1]).T))
    rank = spectrum.sum() ** 2 / (spectrum**2).sum()
    gaussians = 0.08 + 0.92 / (1 + (rank / 4) ** 3)
    classes = (1 - gaussians) * 0.55 * (1 - 1 / 6)
    rest = 1 - gaussians - classes
    shares = {"neighbours, last": 0.3 * rest, "neighbours, joint": 0.15 * rest, "class centre": 0.13 * rest}
    shares |= {"class subspace": 0.42 * rest, "relative Mahalanobis": 0.3 * classes, "class ridge": 0.7 * classes}
    assert {name: weights[name] for name in shares} == pytest.approx(shares, rel=1e-3)


def test_no_row_is_scored_by_a_fit_that_saw_it():
    numbered = Latents.of_vectors(torch.arange(23.0)[:, None])
    trial = Trial.of(numbered, torch.arange(23) % 3, seed=0)

    def fit(rows):
        return lambda latents: torch.stack([latents.mean[:, 0, 0], torch.isin(latents.mean[:, 0, 0], rows)], dim=1)

    rows, seen = out_of_fold(fit, 23, trial).T
    assert rows.tolist() == trial.rows.tolist() and sorted(rows.tolist()) == list(range(23)) and not seen.any()


@given(st.lists(st.integers(1, 40), min_size=2, max_size=8), st.integers(0, 9))
def test_folds_share_out_each_class_and_keep_groups_whole(sizes, seed):
    classes = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    folds = stratified_folds(classes.repeat(2), seed, torch.arange(len(classes)).repeat(2), enough=1000)
    assert torch.cat(folds).sort().values.tolist() == list(range(2 * len(classes)))
    for fold in folds:
        first, second = fold.chunk(2)
        assert (second - first == len(classes)).all()
        assert (classes[first].bincount(minlength=len(sizes)) <= -(-torch.tensor(sizes) // 5)).all()


def test_one_fold_serves_a_few_wanted_rows_of_a_large_reference():
    wanted = torch.arange(9000) >= 8900
    (fold,) = stratified_folds(torch.arange(9000) % 7, 0, wanted=wanted)
    assert wanted[fold].sum() == 100 and len(fold) < 1900


def test_class_views_count_only_where_there_are_several_classes():
    many, none = (Fusion().fit(replace(REFERENCE, logits=None), labels).weights() for labels in (LABELS, None))
    assert many["class ridge"] > 0 == none["class ridge"]


def noisy_when_short(rows, seed):
    draw = torch.Generator().manual_seed(seed)
    lengths = torch.randint(4, 100, (rows,), generator=draw)
    cls, mean = (1 + torch.randn(rows, 4, 16, generator=draw) / lengths[:, None, None].sqrt() for _ in range(2))
    return Latents(cls, mean, lengths=lengths)


def test_the_gaussians_and_neighbours_allow_for_short_texts():
    reference, test = noisy_when_short(600, 0), noisy_when_short(400, 1)

    def bias(rows):
        return roc_auc_score(test.lengths < 30, Fusion().fit(rows).score(test))

    assert bias(replace(reference, lengths=None)) > 0.95
    fusion = Fusion().fit(reference)
    standard = fusion.combiner_.standardised(values_of(fusion.views_, test), test.lengths)
    for name in ("mean 3", "neighbours, last"):
        assert abs(roc_auc_score(test.lengths < 30, standard[:, list(fusion.weights()).index(name)]) - 0.5) < 0.1
