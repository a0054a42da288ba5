from dataclasses import replace
from pathlib import Path

import datasets
import pandas as pd
import pytest

from latent_ood import LatentOODError
from latent_ood.data.sources import Library, Source
from latent_ood.presets import named

LONG = "one two three four five six seven eight nine ten"


def preset(name, **changes):
    return replace(named.source("in_dist", name), **changes)


def save(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_parquet(path)


def texts(library, source):
    parts = ("train", "calibration", "test", "ood_test")
    return [rows and rows.texts for rows in (library.read(source, part) for part in parts)]


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    return Library(tmp_path, tmp_path / "cache")


def test_sst2_is_tested_on_validation_and_trained_on_whole_sentences(library):
    save("sst2/train.parquet", sentence=["a fragment", LONG], label=[0, 1])
    save("sst2/validation.parquet", sentence=["labelled", " "], label=[1, 0])
    save("sst2/test.parquet", sentence=["unlabelled"], label=[-1])
    assert texts(library, preset("sst2")) == [[LONG], None, ["labelled"], ["unlabelled"]]
    assert library.read(preset("sst2"), "test").labels == ["positive"]


def test_clinc150_from_a_hub_repository_with_numbered_intents(library):
    features = datasets.Features(
        text=datasets.Value("string"), intent=datasets.ClassLabel(names=["pay", "oos", "call"])
    )
    Path("repo/plus").mkdir(parents=True)
    Path("repo/README.md").write_text("---\nconfigs:\n- config_name: plus\n  data_dir: plus\n---\n")
    for split in ("train", "validation", "test"):
        rows = {"text": [f"{split} {at}" for at in range(3)], "intent": [2, 1, 0]}
        datasets.Dataset.from_dict(rows, features).to_parquet(f"repo/plus/{split}-00000-of-00001.parquet")
    inside = library.read(preset("clinc150", hub="repo"), "calibration")
    assert (inside.texts, inside.labels, inside.origin) == (
        ["validation 0", "validation 2"],
        ["call", "pay"],
        "hub:repo/validation",
    )
    assert library.read(preset("clinc150_oos", hub="repo"), "ood_test", labels=False).texts == ["test 1"]


def test_wmt16_from_a_hub_repository_never_builds_its_train_split(library):
    for split in ("validation", "test"):
        save(f"repo/de-en/{split}-00000-of-00001.parquet", translation=[{"de": "Hallo", "en": split}])
    Path("repo/de-en/train-00000-of-00001.parquet").write_text("would fail if it were read")
    Path("repo/README.md").write_text("---\nconfigs:\n- config_name: de-en\n  data_files: de-en/*.parquet\n---\n")
    assert texts(library, preset("wmt16", hub="repo")) == [["validation"], None, ["test"], ["test"]]


def test_a_split_that_data_dir_lacks_comes_from_the_hub_and_no_other_stands_in(library):
    save("imdb/test.parquet", text=["local"], label=[0])
    for split in ("train", "test"):
        save(f"repo/{split}.parquet", text=[f"hub {split}"], label=[0])
    assert texts(library, preset("imdb", hub="repo")) == [["hub train"], None, ["local"], ["local"]]


def test_a_changed_file_is_read_again(library):
    for text in ("before", "after the edit"):
        Path("a.txt").write_text(text)
        assert library.read(Source("a", path="a.txt"), "train").texts == [text]


def test_the_demo_sample_has_no_text_twice(library):
    names = ["demo_film_reviews", *preset("demo_film_reviews").ood_test]
    sets = [library.read(preset(name), part) for name in names for part in ("train", "test")]
    assert len({text for rows in sets for text in rows.identities}) == sum(map(len, sets)) == 820


def test_a_corpus_that_is_not_on_the_hub_says_where_to_get_it(library):
    with pytest.raises(LatentOODError, match="hallucinations-in-nmt"):
        library.read(preset("hallucinations"), "train")


def test_a_hub_set_with_several_configs(library):
    for config in ("cola", "sst2"):
        save(f"glue/{config}/train.parquet", sentence=[config])
    configs = "".join(f"- config_name: {name}\n  data_dir: {name}\n" for name in ("cola", "sst2"))
    Path("glue/README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    with pytest.raises(LatentOODError, match=r"'cola', 'sst2'.*glue:cola"):
        library.read(Source("glue", hub="glue"), "train")
    source = Source.of_user("in_dist", "nyu-mll/glue:sst2", [])
    assert (source.name, source.hub) == ("sst2", "nyu-mll/glue")
    assert library.read(replace(source, hub="glue"), "train").texts == ["sst2"]
