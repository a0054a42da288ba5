import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
import transformers
from tiny import DEMO

from latent_ood import Guard
from latent_ood.core.texts import identity


@pytest.fixture
def train(files, encoder_folder):
    recipe = ["epochs=2", "batch_size=64", "learning_rate=3e-3"]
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
    assert len(guard.calibrated.calibration_) == len(unseen) and len(guard.calibrated.reference_) == 300
    assert [verdict.predicted_label for verdict in guard(texts)] == predicted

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


def test_the_defaults_suit_thirty_rows(cli):
    """A real encoder, and five kinds of text with six examples of each."""
    sets = {
        folder.name: pd.read_csv(folder / "test.tsv", sep="\t").text for folder in DEMO.iterdir() if folder.is_dir()
    }
    Path("data").mkdir()
    for split, rows in (("train", slice(6)), ("validation", slice(6, 10)), ("test", slice(10, 50))):
        texts, labels = zip(*((text, name) for name, all in sets.items() for text in all[rows]), strict=True)
        tiny.write_csv(Path(f"data/{split}.csv"), text=texts, label=labels)
    printed = cli("train", "in_dist=data", "backbone=minilm", "backbone.max_length=16", "epochs=1", "logger=none")
    assert float(printed.split("Test accuracy ")[1][:6]) > 0.7


def test_a_model_that_is_worse_than_no_training_is_not_recommended(cli, train, encoder_folder):
    assert "Use it with backbone.name=model" in cli(*train)
    printed = cli(*train, "overwrite=true", "loss=cross_entropy", "learning_rate=1e-9", "head_learning_rate=1e-9")
    assert "Use it with" not in printed and f"keep backbone.name={encoder_folder}" in printed


def test_later_commands_take_the_prompt_and_the_length_from_the_record(cli, train):
    cli(*train, "epochs=1", "backbone.prefix=translate : ", "backbone.max_length=9")
    cli("fit", "backbone.name=model", "in_dist=tickets.csv")
    backbone = Guard.load("guard").encoder.checkpoint.backbone
    assert (backbone.prefix, backbone.max_length) == ("translate : ", 9)


def test_a_class_that_the_head_lacks_is_predicted_and_one_of_one_row_is_learnt(cli, train):
    texts, labels = tiny.tickets(300)
    rare = next(text for text in tiny.sentences(tiny.OTHER, 50) if identity(text) < 0.2 * 2**63)  # A test row.
    tiny.write_csv(Path("tickets.csv"), text=[*texts, rare], label=[*labels, "weather"])
    cli(*train, "known_classes=[cards,loans,weather]")
    assert identity(rare) in json.loads(Path("model/training_record.json").read_text())["seen"]
    cli("fit", "backbone.name=model", "in_dist=tickets.csv")
    verdicts = Guard.load("guard")(tiny.sentences(tiny.TOPICS["transfers"], 40, seed=5))
    assert sum(verdict.predicted_label == "transfers" and not verdict.is_ood for verdict in verdicts) > 20


def test_a_large_file_stops_by_validation_rows_and_can_be_clipped_in_mixed_precision(cli, train):
    texts, labels = tiny.tickets(3400)
    tiny.write_csv(Path("tickets.csv"), text=texts, label=labels)
    printed = cli(*train, "epochs=1", "backbone.precision=bfloat16", "+trainer.gradient_clip_val=1")
    assert "Epoch 1: validation accuracy" in cli.said and float(printed.split("Test accuracy ")[1][:6]) > 0.8


@pytest.mark.parametrize("family", ["distilbert", "roberta", "gpt2", "bart"])
def test_other_kinds_of_head(cli, train, tmp_path, family):
    printed = cli(*train, f"backbone.name={tiny.save_model(tmp_path / 'base', family)}")
    assert float(printed.split("Test accuracy ")[1][:6]) > 0.8


def test_data_that_cannot_train_a_classifier(cli, train):
    tiny.write_csv(Path("one.csv"), text=tiny.tickets(50)[0], label=["same"] * 50)
    assert "no labels" in cli.error(*train, "in_dist=weather.csv")
    assert "only the class 'same'" in cli.error(*train, "in_dist=one.csv")
    assert "known_classes keeps only" in cli.error(*train, "known_classes=[cards]")
    assert "is not a model" in cli.error(*train, "output=.", "overwrite=true")
