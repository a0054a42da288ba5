"""Guards on any embeddings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from latent_ood import Guard, LatentOODError
from latent_ood.detectors import VectorDetector

TEXTS, LABELS = tiny.tickets(300)
NEW = tiny.tickets(40, seed=1)[0] + tiny.sentences(tiny.OTHER, 40)
DISTANCES = "fusion mahalanobis normalized_mahalanobis relative_mahalanobis avg_avg knn irw l2 lilo"


def embed(texts):
    return normalize(
        CountVectorizer(vocabulary=sorted(set(tiny.WORDS)), token_pattern=r"\S+").transform(texts).toarray()
    )


def scores(verdicts):
    return [verdict.ood_score for verdict in verdicts]


@pytest.fixture(scope="module")
def guard():
    return Guard.fit(embed(TEXTS), LABELS)


@pytest.mark.parametrize("detector", DISTANCES.split())
def test_every_distance(detector):
    examples = embed(tiny.sentences(tiny.OTHER, 30, seed=2))
    Guard.fit(embed(TEXTS), LABELS, detector=detector, ood_train=examples).save("guard")
    assert roc_auc_score([0] * 40 + [1] * 40, scores(Guard.load("guard")(embed(NEW)))) > 0.9


def test_knn_equals_scikit_learns():
    guard = Guard.fit(embed(TEXTS), detector="knn", calibration=embed(tiny.tickets(30, seed=2)[0]))
    expected = NearestNeighbors(n_neighbors=1).fit(embed(TEXTS)).kneighbors(embed(NEW))[0][:, 0]
    assert scores(guard(embed(NEW))) == pytest.approx(expected, abs=1e-5)


def test_any_container_of_vectors(guard):
    vectors = embed(NEW)
    forms = [vectors.tolist(), list(vectors), torch.tensor(vectors), iter(vectors), pd.Series(list(vectors))]
    for form in (*forms, pd.DataFrame({"text": NEW, "embedding": list(vectors)})):
        assert guard(form) == guard(vectors)
    assert guard(vectors[0]) == guard(vectors[0].tolist()) == guard(vectors[:1])[0]
    assert [verdict.predicted_label for verdict in guard(vectors[:40])] == tiny.tickets(40, seed=1)[1]


def test_a_function_is_named_again_on_loading():
    fitted = Guard.fit(TEXTS, LABELS, backbone=embed)
    fitted.save("guard")
    assert Guard.load("guard", backbone=embed)(NEW) == fitted(NEW) == Guard.load("guard")(embed(NEW))
    with pytest.raises(LatentOODError, match="backbone=embed"):
        Guard.load("guard")(NEW)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((2, 5)), "has 5 values"),
        (embed(NEW) * np.nan, "Row 0 .* not finite"),
        (np.ones((2, 3, 4)), "not a text"),
    ],
)
def test_bad_vectors(guard, rows, message):
    with pytest.raises(LatentOODError, match=message):
        guard(rows)


def test_what_vectors_cannot_serve(encoder_folder):
    with pytest.raises(LatentOODError, match="plain vectors do not have"):
        Guard.fit(embed(TEXTS), detector="msp")
    with pytest.raises(LatentOODError, match=r"returned the shape \[1, "):
        Guard.fit(TEXTS, backbone=lambda texts: embed(texts[:1]))
    with pytest.raises(LatentOODError, match="got vectors"):
        Guard.fit(TEXTS, backbone=encoder_folder)(embed(NEW))


@pytest.mark.parametrize("settings", [[], ["vector_column=e"], ["text_column=e"]])
def test_the_commands_take_a_column_of_vectors(cli, guard, settings):
    beside = {"text": TEXTS} if settings else {}
    pd.DataFrame({"e": list(embed(TEXTS)), "label": LABELS, **beside}).to_parquet("train.parquet")
    pd.DataFrame({"e": [*embed(NEW), None], "text": "beside"}).to_parquet("new.parquet")
    pd.DataFrame({"embedding": list(embed(NEW[40:])), "text": "beside"}).to_parquet("other.parquet")
    assert "vectors of 3 classes" in cli("fit", "in_dist=train.parquet", *settings)
    for output in ("out.parquet", "out.csv", "out.jsonl"):
        cli("score", "guard=guard", "input=new.parquet", f"output={output}")
    assert pd.read_parquet("out.parquet").ood_score[:80].tolist() == pytest.approx(scores(guard(embed(NEW))), abs=1e-4)
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["e"] == embed(NEW)[0].tolist()
    cli("calibrate", "guard=guard", "input=other.parquet", "output=moved")
    cli("evaluate", "in_dist=train.parquet", "ood_test=other.parquet", *settings, "logger=none", "hydra.run.dir=run")
    assert pd.read_csv("run/results.csv").auroc[0] > 0.9


@pytest.mark.parametrize("form", [pd.DataFrame, np.asmatrix, lambda rows: rows.astype(object)])
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_other_forms_of_a_matrix(guard, form):
    assert scores(guard(form(embed(NEW)))) == scores(guard(embed(NEW)))


class Paired(VectorDetector):
    def _fit_vectors(self, vectors, classes):
        self.shape = (-1,)

    def _score_vectors(self, vectors, classes):
        return vectors.amax(1).view(self.shape)


def test_an_outside_detectors_tuples_and_mistakes():
    guard = Guard.fit(embed(TEXTS), detector=Paired())
    guard.save("guard")
    for trusted in (Paired, f"{__name__}.Paired"):
        assert Guard.load("guard", trusted_classes=trusted).calibrated.detector.shape == (-1,)
    guard.calibrated.detector.shape = (-1, 1)
    with pytest.raises(LatentOODError, match=r"Paired must give a tensor of 80 scores, and gave the shape \[80, 1\]"):
        guard(embed(NEW))


def test_a_function_gets_only_the_users_texts(guard):
    table = dict(zip(TEXTS + NEW, embed(TEXTS + NEW), strict=True))
    assert Guard.fit(TEXTS, LABELS, backbone=lambda texts: [table[text] for text in texts]).classes == guard.classes
