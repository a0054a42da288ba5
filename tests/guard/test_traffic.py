"""What a guard learns from live texts, and how far its labels can be trusted."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from sklearn.metrics import roc_auc_score

from latent_ood import Guard, LatentOODError

# Classes 0 to 5 are in scope, and 6 and 7 are topics that lie close to the first two.
CENTRES = np.random.default_rng(0).normal(size=(8, 40))
CENTRES[6:] = 0.85 * CENTRES[:2] + 0.55 * CENTRES[6:]


def draw(classes, count, seed, noise=0.7):
    random = np.random.default_rng(seed)
    labels = np.resize(list(classes), count)
    return CENTRES[labels] + noise * random.normal(size=(count, 40)), [f"c{at}" if at < 6 else "oos" for at in labels]


def table(vectors, labels):
    return {"embedding": list(vectors), "label": labels}


EXAMPLES, TEST = draw(range(6), 240, 1), draw(range(8), 1600, 2)
OUTSIDE = np.array(TEST[1]) == "oos"


def error(guard):
    return 1 - roc_auc_score(OUTSIDE, [verdict.ood_score for verdict in guard(TEST[0])])


def rejected(guard, rows):
    return np.mean([verdict.is_ood for verdict in guard(rows)])


def test_ood_examples_and_their_like_are_rejected():
    examples = draw([6, 7], 40, 3)[0]
    before, after = Guard.fit(*EXAMPLES), Guard.fit(*EXAMPLES, ood=examples)
    assert rejected(before, examples) < 0.9 and rejected(after, examples) == 1
    assert error(after) < error(before) / 2


def test_unlabelled_topics_sharpen_the_boundary_and_in_scope_traffic_does_no_harm():
    before = error(Guard.fit(*EXAMPLES))
    assert error(Guard.fit(*EXAMPLES, traffic=draw(range(8), 400, 3)[0])) < before / 2
    assert error(Guard.fit(*EXAMPLES, traffic=draw(range(6), 400, 3)[0])) < before + 0.005


@pytest.mark.parametrize("detector", ["fusion", "knn"])
def test_labelled_traffic_sets_the_threshold(detector):
    live, later = draw(range(8), 400, 3, noise=1), draw(range(6), 1000, 4, noise=1)[0]
    assert rejected(Guard.fit(*EXAMPLES, detector=detector), later) > 0.2
    guard = Guard.fit(*EXAMPLES, detector=detector, traffic=table(*live), ood_label="oos")
    assert 0.02 < rejected(guard, later) < 0.08
    assert "300 in-scope rows of the traffic" in guard.threshold_account


def test_traffic_teaches_a_new_class_and_corrects_an_example():
    vectors = np.vstack([draw([6], 12, 3)[0], EXAMPLES[0][:2]])
    guard = Guard.fit(*EXAMPLES, traffic=table(vectors, ["new"] * 12 + ["oos", "C2"]), ood_label="oos")
    assert guard.classes == [*(f"c{at}" for at in range(6)), "new"]
    assert np.mean([verdict.predicted_label == "new" for verdict in guard(draw([6], 100, 4)[0])]) > 0.8
    assert guard(vectors[-2]).is_ood and guard(vectors[-1]).predicted_label == "c2"


def test_a_label_that_reads_like_a_verdict_is_no_class_unasked():
    vectors, labels = draw(range(8), 80, 3)
    for given in (None, "typo"):
        with pytest.raises(LatentOODError, match="ood_label=oos"):
            Guard.fit(*EXAMPLES, traffic=table(vectors, labels), ood_label=given)
    assert "oos" in Guard.fit(*EXAMPLES, traffic=table(vectors, labels), ood_label="none").classes
    for marks in ({True: "oos", False: "in scope"}, {True: 1, False: 0}):
        guard = Guard.fit(*EXAMPLES, traffic=table(vectors, [marks[y == "oos"] for y in labels]), ood_label=marks[True])
        assert len(guard.classes) == 6 and len(guard.calibrated.calibration_) == 60


@pytest.mark.parametrize("detector", ["fusion", "mahalanobis"])
def test_confidence_is_calibrated(detector):
    guard, (vectors, labels) = Guard.fit(*draw(range(6), 600, 1, 3), detector=detector), draw(range(6), 4000, 2, 3)
    verdicts = guard(vectors)
    confidence = np.array([verdict.label_confidence for verdict in verdicts])
    right = np.array([verdict.predicted_label for verdict in verdicts]) == labels
    assert right.mean() < 0.8
    assert np.abs(np.bincount((10 * confidence).astype(int), confidence - right)).sum() / 4000 < 0.05
    names, chances = zip(*verdicts[0].top_labels, strict=True)
    assert (names[0], chances[0], len(names)) == (verdicts[0].predicted_label, confidence[0], 3)
    assert sorted(chances, reverse=True) == list(chances)


def test_the_first_days_threshold_allows_for_slips():
    (train, labels), (test, _) = tiny.tickets(300), tiny.tickets(200, seed=1)
    typed = [re.sub(r"(\w)(\w)(\w)(\w)", r"\1\3\2\4", text, count=1) for text in test]
    first_day = Guard.fit(train, labels, read="start")
    assert rejected(first_day, typed) < 0.1 and rejected(first_day.recalibrated(test), typed) > 0.25


@pytest.fixture
def live(files):
    texts, labels = tiny.tickets(60, seed=1)
    texts, labels = texts + tiny.sentences(tiny.OTHER, 30, seed=1), labels[:40] + [""] * 20 + ["OOS"] * 20 + [""] * 10
    tiny.write_csv(Path("live.csv"), message=texts, intent=labels)


def test_fit_reads_a_mixed_file(cli, live, encoder_folder):
    printed = cli("fit", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "traffic=live.csv", "ood_label=oos")
    assert "40 in-scope rows of the traffic" in printed
    assert "30 rows marked as unlabelled, and 20 rows marked as out of scope" in cli.said
    python = Guard.fit("tickets.csv", backbone=encoder_folder, traffic=pd.read_csv("live.csv"), ood_label="oos")
    assert python.calibrated.threshold == pytest.approx(Guard.load("guard").calibrated.threshold, abs=1e-3)
    assert rejected(python, tiny.sentences(tiny.OTHER, 30, seed=1)[:20]) == 1


def test_evaluate_learns_from_traffic_and_never_from_test_rows(cli, live, encoder_folder):
    Path("bot").mkdir()
    Path("tickets.csv").rename("bot/train.csv")
    texts, labels = tiny.tickets(60, seed=2)
    tiny.write_csv(Path("bot/test.csv"), text=texts + tiny.sentences(tiny.OTHER, 40, 2), label=labels + ["oos"] * 40)
    run = ["evaluate", "in_dist=bot", "ood_label=oos", f"backbone.name={encoder_folder}", "detector=fusion"]
    run += ["logger=none", "layer_scan=false"]
    cli(*run, "hydra.run.dir=before")
    cli(*run, "traffic=live.csv", "hydra.run.dir=after")
    before, after = (pd.read_csv(f"{name}/results.csv").iloc[0] for name in ("before", "after"))
    assert (before.ood_test, before.n_in, before.n_out) == ("out_of_scope", 60, 40)
    assert (before.n_reference, after.n_reference) == (300, 340) and after.auroc >= before.auroc
    assert "is a test row" in cli.error(*run, "traffic=bot/test.csv")


def test_ood_label_is_no_class_in_any_command(cli, encoder_folder):
    texts, labels = tiny.tickets(90)
    tiny.write_csv(Path("all.csv"), text=texts + tiny.sentences(tiny.OTHER, 20), label=labels + ["oos"] * 20)
    shared = ["in_dist=all.csv", "ood_label=oos", f"backbone.name={encoder_folder}"]
    cli("fit", *shared)
    guard = Guard.load("guard")
    assert guard.classes == list(tiny.TOPICS) and rejected(guard, tiny.sentences(tiny.OTHER, 20)) == 1
    cli("train", *shared, "epochs=1", "batch_size=256", "logger=none", "output=model")
    assert "oos" not in Path("model/config.json").read_text()


def test_labels_as_annotators_give_them(encoder_folder):
    texts, labels = tiny.tickets(40, seed=1)
    examples, outside = tiny.tickets(90), tiny.sentences(tiny.OTHER, 10)
    rows = {
        "user_message": [*texts, *texts[:1] * 2, "why", *outside],
        "checked": [*labels, "oos", labels[0], "?"] + ["oos"] * 10,
    }
    guard = Guard.fit(*examples, backbone=encoder_folder, traffic=rows, ood_label="oos")
    assert guard.classes == list(tiny.TOPICS) and len(guard.calibrated.calibration_) == 40
    assert not guard(texts[0]).is_ood and rejected(guard, outside) == 1
    rows["checked"][-1] = "Out of scope"
    with pytest.raises(LatentOODError, match="Besides the ood_label"):
        Guard.fit(*examples, backbone=encoder_folder, traffic=rows, ood_label="oos")


def test_rows_with_no_class_leave_the_confidence_alone():
    guard = Guard.fit(*EXAMPLES, traffic=table(draw(range(6), 60, 3)[0], ["in_scope"] * 60))
    assert np.mean([verdict.label_confidence for verdict in guard(TEST[0][~OUTSIDE])]) > 0.97


def test_a_repeated_calibration_text_is_accepted_in_any_batch(encoder_folder):
    fitted, others = Guard.fit(*tiny.tickets(90), backbone=encoder_folder), tiny.tickets(30, seed=1)[0]
    for stock in tiny.OTHER.split():
        guard = fitted.recalibrated(others + [stock] * 20)
        assert guard(stock).p_value == guard([*others, stock])[-1].p_value >= 21 / 51
