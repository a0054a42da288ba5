"""Validation rows, open intent, few shots, contamination and one normal class."""

import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
from sklearn.metrics import accuracy_score, f1_score

OPEN = ["evaluate", "experiment=open_intent", "in_dist=data", "logger=none", "hydra.run.dir=run"]


@pytest.fixture
def corpus(encoder_folder):
    """A folder of three splits, whose test rows include some of no class."""
    Path("data").mkdir()
    for seed, (split, count) in enumerate({"train": 240, "dev": 90, "test": 120}.items()):
        (texts, labels), others = tiny.tickets(count, seed), tiny.sentences(tiny.OTHER, 20 * (split == "test"))
        tiny.write_csv(Path(f"data/{split}.csv"), text=texts + others, label=labels + ["oos"] * len(others))
    return [*OPEN, f"backbone.name={encoder_folder}", "known_classes=[cards,loans]"]


def run(folder="run"):
    about = json.loads(Path(folder, "run.json").read_text())["about"]
    return pd.read_csv(f"{folder}/results.csv").iloc[0], pd.read_parquet(f"{folder}/scores.parquet"), about


@pytest.mark.parametrize("more", [[], ["ood_label=oos", "detector=knn"], ["read=whole"]])
def test_open_intent_equals_scikit_learn(cli, corpus, more):
    cli(*corpus, *more)
    row, scores, about = run()
    wanted = scores.label.mask(scores.is_ood, "~open")
    predicted = scores.predicted_label.mask(scores.score > about["threshold"], "~open")
    f1 = f1_score(wanted, predicted, average=None)
    assert len(scores) == 140 and set(wanted) == {"cards", "loans", "~open"}
    assert row[["open_accuracy", "open_f1", "f1_known", "f1_open"]].tolist() == pytest.approx(
        [accuracy_score(wanted, predicted), f1.mean(), f1[:2].mean(), f1[2]]
    )
    assert row.open_accuracy > 0.6 and 0 < row.aurc < 0.5 and row.fit_seconds > 0 and row.score_seconds > 0


@pytest.mark.parametrize("validation", [True, False])
def test_the_threshold_sees_no_test_row_and_no_unknown_class(cli, corpus, validation):
    if not validation:
        Path("data/dev.csv").unlink()
    cli(*corpus)
    before = run()[2]["threshold"]
    for file in Path("data").iterdir():
        rows = pd.read_csv(file)
        rows.loc[(rows.label == "transfers") | (file.stem == "test"), "text"] += " snow fog"
        rows.to_csv(file, index=False)
    cli(*corpus)
    assert run()[2]["threshold"] == pytest.approx(before, abs=1e-3)


def test_validation_rows_are_the_sources_own_or_train_rows_set_aside(cli, corpus):
    cli(*corpus, "split=validation")
    row, scores, _ = run()
    assert row.in_source.endswith("dev.csv") and (row.split, row.n_in, row.n_out) == ("validation", 60, 30)
    Path("data/dev.csv").unlink()
    cli(*corpus, "split=validation")
    row, scores, _ = run()
    assert row.in_source.endswith("train.csv") and row.n_in + row.n_reference == 160
    assert set(scores.label[scores.is_ood]) == {"transfers"}


def test_a_single_tables_validation_rows_are_no_test_rows(cli, task):
    shared = ["evaluate", *task, "logger=none", "layer_scan=false", "ood_train=weather.csv", "detector=lilo"]
    for split in ("test", "validation"):
        cli(*shared, f"split={split}", f"hydra.run.dir={split}")
    test, validation = (set(run(split)[1][["dataset", "row"]].itertuples(False)) for split in ("test", "validation"))
    assert {name for name, _ in validation} == {"tickets", "weather"} and not test & validation
    assert "ood_validation=" in cli.error(*shared[:-2], "split=validation")
    cli(*shared[:-2], "split=validation", "ood_validation=chatter.csv", "hydra.run.dir=run")
    assert run()[0].ood_test == "chatter"
    assert "split=validation" in cli.error(*shared, "+splits.test=validation")


@pytest.mark.parametrize(
    ("setting", "rows"),
    [
        ("shots=3", 6),
        ("contamination=0.2", 200),
        ("normal_class=loans", 80),
        ("normal_class=0", 80),
        ("max_train=1", 2),
    ],
)
def test_the_reference_of_each_protocol(cli, corpus, setting, rows):
    cli(*corpus, "detector=knn", setting)
    row, scores, _ = run()
    assert row.n_reference == rows
    assert scores.predicted_label.nunique() == (1 if setting.startswith("normal") else 2)


def test_contamination_hides_outliers_and_needs_rows_to_draw(cli, corpus):
    areas = []
    for share in (0, 0.3):
        cli(*corpus, "detector=knn", f"contamination={share}")
        areas.append(run()[0].auroc)
    assert areas[1] < areas[0] - 0.1
    assert "needs 1,440 OOD rows" in cli.error(*corpus, "contamination=0.9")


def test_validation_rows_that_repeat_test_rows_are_left_out(cli, task):
    tiny.write_csv(Path("copy.csv"), text=[*pd.read_csv("weather.csv").text, "fog fog", "snow snow"])
    cli("evaluate", *task, "logger=none", "hydra.run.dir=run", "split=validation", "ood_validation=copy.csv")
    assert run()[0].n_out == 2


def test_training_for_validation_learns_neither_test_nor_validation_rows(cli, files, encoder_folder, monkeypatch):
    monkeypatch.setattr("latent_ood.backbone.finetune.ROWS_IN_AN_EPOCH", 300)
    shared = ["in_dist=tickets.csv", "ood_test=[]", "known_classes=[cards,loans]", "logger=none", "detector=knn"]
    cli("train", *shared, f"backbone.name={encoder_folder}", "split=validation", "epochs=1", "output=model")
    for split in ("test", "validation"):
        for name, model in (("frozen", encoder_folder), ("tuned", "model")):
            cli("evaluate", *shared, f"backbone.name={model}", f"split={split}", f"hydra.run.dir={name}")
        assert run("tuned")[0].n_in == run("frozen")[0].n_in
