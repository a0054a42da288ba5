"""Each detector against scikit-learn, SciPy, POT or its formula in NumPy."""

from dataclasses import replace

import numpy as np
import ot
import presets
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import entropy
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from latent_ood import LatentOODError, Latents
from latent_ood import detectors as d

REFERENCE, LABELS = tiny.latents(150)
TEST = Latents.concatenate([tiny.latents(15, seed=1)[0], tiny.latents(15, seed=2, outside=True)[0]])
Y, PREDICTED = LABELS.numpy(), TEST.logits.argmax(1).numpy()


def vectors(latents, pooling="cls", last=False):
    states = getattr(latents, pooling).double().numpy()
    return states[:, -1] if last else states[:, 1:].mean(1)


def scores(detector, reference=REFERENCE, labels=LABELS, test=TEST):
    return detector.fit(reference, labels).score(test).numpy()


def tied(z, test, estimator=LedoitWolf, y=Y):
    """Squared distances [test rows, classes], and the covariance."""
    means = np.stack([z[y == label].mean(0) for label in np.unique(y)])
    fitted = estimator(assume_centered=True).fit(z - means[y])
    return np.stack([fitted.mahalanobis(test - mean) for mean in means], axis=1), fitted.covariance_


def of_predicted(distances):
    return np.sqrt(distances[np.arange(len(distances)), PREDICTED])


def test_logit_detectors():
    logits = TEST.logits.double().numpy()
    assert_allclose(scores(d.MSP()), 1 - softmax(logits, axis=1).max(1))
    assert_allclose(scores(d.Energy(temperature=2)), -2 * logsumexp(logits / 2, axis=1))
    assert_allclose(scores(d.MaxLogit()), -logits.max(1))
    assert_allclose(scores(d.Entropy()), entropy(softmax(logits, axis=1), axis=1))
    assert_allclose(scores(d.SequenceLogProbability()), -TEST.log_probability)


def test_confident_rows_do_not_tie():
    sure = replace(TEST[:2], logits=torch.tensor([[50.0, 0, 0], [60, 0, 0]]))
    first, second = scores(d.MSP(), test=sure)
    assert first > second > 0


@pytest.mark.parametrize(("shrinkage", "estimator"), [("auto", LedoitWolf), (0, EmpiricalCovariance)])
def test_mahalanobis(shrinkage, estimator):
    expected = of_predicted(tied(vectors(REFERENCE), vectors(TEST), estimator)[0])
    assert_allclose(scores(d.Mahalanobis(shrinkage=shrinkage)), expected, rtol=1e-4)


def test_mahalanobis_with_fewer_rows_than_dimensions():
    expected = of_predicted(tied(vectors(REFERENCE[:12]), vectors(TEST), y=Y[:12])[0])
    assert_allclose(scores(d.Mahalanobis(), REFERENCE[:12], LABELS[:12]), expected, rtol=1e-4)


def test_mahalanobis_per_class():
    z = vectors(REFERENCE)
    distances = np.stack([LedoitWolf().fit(z[label == Y]).mahalanobis(vectors(TEST)) for label in range(3)], axis=1)
    assert_allclose(scores(d.Mahalanobis(covariance="per_class")), of_predicted(distances), rtol=1e-4)


def test_mahalanobis_on_unit_vectors_and_avg_avg():
    units = [normalize(vectors(rows, "mean", last=True)) for rows in (REFERENCE, TEST)]
    assert_allclose(scores(presets.detector("normalized_mahalanobis")), of_predicted(tied(*units)[0]), rtol=1e-4)
    averaged = tied(vectors(REFERENCE, "mean"), vectors(TEST, "mean"))[0]
    assert_allclose(scores(presets.detector("avg_avg")), of_predicted(averaged), rtol=1e-4)


def test_the_class_is_the_heads_whatever_the_labels_are_called():
    renamed = [("zebra", "ant", "moth")[label] for label in Y]
    assert_allclose(scores(d.Mahalanobis(), labels=renamed), scores(d.Mahalanobis()), rtol=1e-5)
    assert_allclose(scores(d.Mahalanobis(), labels=None), scores(d.Mahalanobis()), rtol=1e-5)


@pytest.mark.parametrize("logits", [None, torch.randn(150, 3, generator=torch.Generator().manual_seed(0))])
def test_the_class_is_the_nearest_without_a_head_that_knows_the_labels(logits):
    expected = np.sqrt(tied(vectors(REFERENCE), vectors(TEST))[0].min(1))
    assert_allclose(scores(d.Mahalanobis(), replace(REFERENCE, logits=logits)), expected, rtol=1e-4)


def test_relative_mahalanobis():
    z, test = vectors(REFERENCE, "mean", last=True), vectors(TEST, "mean", last=True)
    distances, within = tied(z, test)
    between = np.cov(np.stack([z[label == Y].mean(0) for label in Y]).T, bias=True)
    background = cdist(test, z.mean(0)[None], "mahalanobis", VI=np.linalg.inv(within + between))[:, 0] ** 2
    assert_allclose(scores(d.RelativeMahalanobis()), distances.min(1) - background, rtol=1e-3, atol=1e-2)
    with pytest.raises(LatentOODError, match="one class"):
        d.RelativeMahalanobis().fit(REFERENCE, [0] * 150)


@pytest.mark.parametrize("whiten", [True, False])
def test_irw(whiten):
    z, test = vectors(REFERENCE), vectors(TEST)
    directions = torch.randn(200, 16, generator=torch.Generator().manual_seed(5)).double().numpy()
    if whiten:
        directions = directions @ np.linalg.inv(np.linalg.cholesky(tied(z, test)[1]))
    below = [((z[label == Y] - row) @ directions.T <= 0).mean(0) for row, label in zip(test, PREDICTED, strict=True)]
    expected = -np.minimum(below, 1 - np.array(below)).mean(1)
    assert_allclose(scores(d.IRW(directions=200, whiten=whiten, seed=5)), expected, atol=2e-4)


def test_l2_and_knn_across_blocks(monkeypatch):
    monkeypatch.setattr(d.neighbours, "_BLOCK_VALUES", 30 * 2048)
    reference, _ = tiny.latents(5000, seed=4)
    assert_allclose(scores(d.L2(), reference, None), cdist(vectors(TEST), vectors(reference)).mean(1), rtol=1e-5)
    units = [normalize(vectors(rows, "mean", last=True)) for rows in (reference, TEST)]
    for k in (1, 7):
        expected = NearestNeighbors(n_neighbors=k).fit(units[0]).kneighbors(units[1])[0][:, -1]
        assert_allclose(scores(d.KNN(k=k), reference, None), expected, rtol=1e-4)


def test_a_subsample_is_drawn_once_by_the_seed():
    first, again, other = (scores(d.L2(subsample=0.1, seed=seed)) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).all()


def test_vim():
    x, test = REFERENCE.head_input.double().numpy(), TEST.head_input.double().numpy()
    origin = -np.linalg.pinv(np.eye(3, 16)) @ np.full(3, 0.5)  # The head of `tiny.latents`.
    residual = np.linalg.svd(x - origin)[2][6:].T
    scale = REFERENCE.logits.numpy().max(1).mean() / np.linalg.norm((x - origin) @ residual, axis=1).mean()
    expected = scale * np.linalg.norm((test - origin) @ residual, axis=1) - logsumexp(TEST.logits.numpy(), axis=1)
    assert_allclose(scores(d.ViM(dimensions=6)), expected, rtol=1e-3, atol=1e-3)


def distributions(latents):
    rows = [row[:length].double().numpy() for row, length in zip(latents.attention, latents.lengths, strict=True)]
    return [row / row.sum() for row in rows]


def to_uniform(latents):
    return np.array([ot.emd2(p, np.full(len(p), 1 / len(p)), 1 - np.eye(len(p))) for p in distributions(latents)])


def to_data(latents, classes, leave_out=False):
    references, found = distributions(REFERENCE), []
    for at, (p, label) in enumerate(zip(distributions(latents), classes, strict=True)):
        others = [r for row, r in enumerate(references) if Y[row] == label and not (leave_out and row == at)]
        gaps = np.array([abs(len(r) - len(p)) for r in others])
        near = [r for r, gap in zip(others, gaps, strict=True) if gap <= max(0.1 * len(p), np.sort(gaps)[3])]
        costs = [ot.wasserstein_1d(np.arange(len(p), dtype=float), np.arange(len(r), dtype=float), p, r) for r in near]
        found.append(np.sort(costs)[:4].mean())
    return np.array(found)


def test_the_wasserstein_detectors_equal_pot():
    uniform, data = to_uniform(TEST), to_data(TEST, PREDICTED)
    assert_allclose(scores(d.WassToUniform()), uniform, atol=1e-6, rtol=0)
    assert_allclose(scores(d.WassToData()), data, atol=1e-6, rtol=0)
    own_uniform, own_data = to_uniform(REFERENCE), to_data(REFERENCE, Y, leave_out=True)
    rescaled = (uniform - own_uniform.min()) / np.ptp(own_uniform) * np.ptp(own_data) + own_data.min()
    expected = np.where(uniform > np.percentile(own_uniform, 98), rescaled, data)
    assert_allclose(scores(d.WassCombo()), expected, rtol=1e-5)


def test_the_pooler_signal_is_an_l1_distance():
    distances = cdist(TEST.head_input, REFERENCE.head_input, "cityblock")
    expected = [np.sort(row[label == Y])[:4].mean() for row, label in zip(distances, PREDICTED, strict=True)]
    assert_allclose(scores(d.WassToData(signal="pooler")), expected, rtol=1e-5)


def test_the_controls():
    def bags(latents):
        return [row[row >= 0].tolist() for row in latents.tokens]

    vectorizer = TfidfVectorizer(analyzer=list, lowercase=False, vocabulary=range(120)).fit(bags(REFERENCE))
    reference, test = (vectorizer.transform(bags(rows)).toarray() for rows in (REFERENCE, TEST))
    centroids = normalize([reference[label == Y].sum(0) for label in range(3)])
    assert_allclose(scores(d.TfIdf()), 1 - (test @ centroids.T).max(1), atol=1e-9)
    assert_allclose(scores(d.Length()), -TEST.lengths)


@pytest.mark.parametrize("detector", [d.Mahalanobis(), d.KNN(), d.Fusion()])
def test_states_that_are_not_finite(detector):
    broken = replace(REFERENCE, cls=REFERENCE.cls / 0, mean=REFERENCE.mean / 0)
    with pytest.raises(LatentOODError, match="not finite"):
        detector.fit(broken)
    with pytest.raises(LatentOODError, match="not finite"):
        detector.fit(REFERENCE).score(broken)
