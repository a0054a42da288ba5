import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
import transformers

from latent_ood import Guard
from latent_ood.texts import identity


@pytest.fixture
def train(files, encoder_folder):
    recipe = ["epochs=6", "patience=6", "batch_size=16", "learning_rate=3e-3"]
    return ["train", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "output=model", "logger=none", *recipe]


def test_the_output_is_an_ordinary_model_that_later_commands_respect(cli, train):
    assert "Test accuracy" in cli(*train, "logger=wandb", "hydra.run.dir=run")
    assert list(Path("run/wandb").glob("offline-run-*"))
    texts, labels = tiny.tickets(60, seed=1)
    predicted = [row["label"] for row in transformers.pipeline("text-classification", "model")(texts)]
    assert sum(map(str.__eq__, predicted, labels)) > 50

    cli(
        "evaluate",
        "backbone.name=model",
        "in_dist=tickets.csv",
        "ood_test=weather.csv",
        "logger=none",
        "hydra.run.dir=run",
    )
    assert pd.read_csv("run/results.csv").accuracy[0] > 0.85

    cli("fit", "backbone.name=model", "in_dist=tickets.csv", "output=guard")
    seen = set(json.loads(Path("model/training_record.json").read_text())["seen"])
    unseen = [text for text in tiny.tickets(300)[0] if identity(text) not in seen]
    guard = Guard.load("guard")
    assert guard.state.calibration.tolist() == pytest.approx(sorted(v.ood_score for v in guard(unseen)), abs=1e-4)

    weights = Path("model/model.safetensors").read_bytes()
    assert "overwrite=true" in cli.error(*train, "seed=1")
    assert Path("model/model.safetensors").read_bytes() == weights


def test_known_classes_cannot_disagree_with_the_model(cli, train):
    cli(*train, "epochs=1", "known_classes=[cards,loans]")
    evaluate = [
        "evaluate",
        "backbone.name=model",
        "in_dist=tickets.csv",
        "ood_test=[]",
        "logger=none",
        "hydra.run.dir=run",
    ]
    for disagreeing in ("null", "[cards,transfers]"):
        assert "known_classes=model" in cli.error(*evaluate, f"known_classes={disagreeing}")
    cli(*evaluate, "known_classes=model")
    assert pd.read_csv("run/results.csv").ood_test.tolist() == ["held_out"]


def test_a_model_that_started_from_anothers_classifier_still_asks_for_unseen_rows(cli, train, classifier_folder):
    cli(*train, "epochs=1", f"backbone.name={classifier_folder}")
    assert "unseen=true" in cli.error("fit", "backbone.name=model", "in_dist=tickets.csv", "output=guard")


def test_it_stops_early(cli, train):
    output = cli.process(*train, "epochs=30", "patience=1", "learning_rate=1e-9", "head_learning_rate=1e-9")
    assert "Epoch 2:" in output and "Epoch 3:" not in output


def test_data_that_cannot_train_a_classifier(cli, train):
    tiny.write_csv(Path("one.csv"), text=tiny.tickets(50)[0], label=["same"] * 50)
    assert "no labels" in cli.error(*train, "in_dist=weather.csv")
    assert "only the class 'same'" in cli.error(*train, "in_dist=one.csv")
    assert "is not a model" in cli.error(*train, "output=.", "overwrite=true")
