"""A name means the same in Python as on the command line."""

from pathlib import Path

import presets
import pytest
import tiny

from latent_ood import Backbone, Guard, LatentOODError
from latent_ood.core.component import Component
from latent_ood.core.conf import presets_of
from latent_ood.presets import named

TEXTS, LABELS = tiny.tickets(60)


def described(value):
    return (type(value), {k: described(v) for k, v in vars(value).items()}) if isinstance(value, Component) else value


@pytest.mark.parametrize("name", presets.DETECTORS)
def test_detectors(name):
    assert described(named.detector(name, seed=3)) == described(presets.detector(name, "seed=3"))


@pytest.mark.parametrize("name", sorted(presets_of("backbone").keys() - {"base"}))
def test_backbones(name):
    assert Backbone.named(name) == Backbone(**presets.composed("fit", f"backbone={name}").backbone)


def test_a_whole_fit(cli, encoder_folder):
    cli("fit", "in_dist=demo_film_reviews", "detector=lilo", "ood_train=demo_news", f"backbone.name={encoder_folder}")
    guard = Guard.fit("demo_film_reviews", detector="lilo", ood_train="demo_news", backbone=encoder_folder)
    assert [v.ood_score for v in guard(TEXTS)] == pytest.approx(
        [v.ood_score for v in Guard.load("guard")(TEXTS)], abs=1e-4
    )


def test_a_folders_validation_split_calibrates(encoder_folder):
    Path("data").mkdir()
    tiny.write_csv(Path("data/train.csv"), text=TEXTS)
    tiny.write_csv(Path("data/dev.csv"), text=tiny.tickets(33, seed=1)[0])
    assert len(Guard.fit("data", backbone=encoder_folder, device="cpu").calibrated.calibration_) == 33


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"false_rejection_rte": 0.1},
            "Guard.fit has no setting 'false_rejection_rte'. Did you mean 'false_rejection_rate'",
        ),
        ({"text_colum": "a"}, "Did you mean 'text_column'"),
        ({"detector": "lilio"}, "Did you mean 'lilo'"),
        ({"detector": "lilo"}, "ood_train="),
        ({"device": "gpu0"}, "device 'gpu0' cannot be used"),
        ({"seed": -1}, "seed must be a whole number"),
    ],
)
def test_a_mistake_is_named(encoder_folder, settings, message):
    with pytest.raises(LatentOODError, match=message):
        Guard.fit(TEXTS, backbone=encoder_folder, **settings)


def test_an_aggregation_and_a_pooling():
    expected = presets.detector("knn", "aggregation=exponential", "pooling=cls")
    assert described(named.detector("knn", 0, "exponential", "cls")) == described(expected)


def test_a_list_of_presets_is_not_taken_for_texts(encoder_folder):
    with pytest.raises(LatentOODError, match="a list of sources"):
        Guard.fit(TEXTS, backbone=encoder_folder, ood_train=["sst2", "trec"])
