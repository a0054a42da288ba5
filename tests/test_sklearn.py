import pickle

import numpy as np
import pandas as pd
import pytest
import tiny
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from latent_ood import Guard
from latent_ood.sklearn import GuardEstimator

TEXTS, LABELS = tiny.tickets(200)
NEW = tiny.tickets(50, seed=1)[0] + tiny.sentences(tiny.OTHER, 50)


@pytest.mark.filterwarnings("ignore:.*distinct rows support")
@parametrize_with_checks([GuardEstimator()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_on_texts_it_gives_the_guards_verdicts(encoder_folder):
    pipeline = make_pipeline(
        FunctionTransformer(lambda frame: frame[["text"]]), GuardEstimator(backbone=encoder_folder)
    )
    fitted = clone(pipeline).fit(pd.DataFrame({"text": TEXTS}), LABELS)
    verdicts = Guard.fit(TEXTS, LABELS, backbone=encoder_folder)([*NEW, ""])
    expected = [-1 if verdict.is_ood else 1 for verdict in verdicts]
    assert fitted.predict(pd.DataFrame({"text": [*NEW, ""]})).tolist() == expected and set(expected) == {-1, 1}
    assert pickle.loads(pickle.dumps(fitted[-1])).predict([*NEW, ""]).tolist() == expected


def test_after_a_vectoriser():
    pipeline = make_pipeline(TfidfVectorizer(), TruncatedSVD(20, random_state=0), GuardEstimator()).fit(TEXTS, LABELS)
    predicted = pipeline.predict(NEW)
    assert np.mean(predicted[:50] == 1) > 0.8 and np.mean(predicted[50:] == -1) > 0.8


def test_too_few_rows_for_the_rate_are_warned_of():
    with pytest.warns(UserWarning, match="support a false_rejection_rate of 0.091"):
        GuardEstimator().fit(np.random.default_rng(0).normal(size=(10, 4)))
