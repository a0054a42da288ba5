"""The manual's examples, run as they are written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import tiny

ROOT = Path(__file__).parent.parent
QUICK_TRAINING = ["backbone=minilm", "epochs=1"]


def follow(page, cli, languages=("bash", "python", "yaml")):
    """Write the page's files, run its commands and its Python, and return the Python's names."""
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL):
        if language not in languages:
            continue
        if file := re.match(r"# file: (\S+)", code):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                command, *settings = shlex.split(line, comments=True)[1:]
                cli(command, *settings, *QUICK_TRAINING * (command == "train"))
    return names


@pytest.fixture
def inbox(files):
    tiny.write_csv(Path("new.csv"), text=["lost card please replace", "The volcano erupted overnight."])
    tiny.write_csv(Path("recent.csv"), text=tiny.tickets(40, seed=1)[0])
    texts, labels = tiny.tickets(40, seed=2)
    live = {"text": texts + tiny.sentences(tiny.OTHER, 20), "label": labels + ["oos"] * 10 + [""] * 10}
    tiny.write_csv(Path("live.csv"), **live)


def test_guarding(cli, inbox):
    route = follow("guarding.md", cli)["route"]
    assert pd.read_csv("scored.csv").is_ood[1]
    assert route("The volcano erupted overnight.") == "needs a person"
    assert Path("recalibrated/guard.json").exists()


def test_reading(cli, inbox):
    Path("manual").mkdir()
    for topic, words in tiny.TOPICS.items():
        Path(f"manual/{topic}.md").write_text(". ".join(tiny.sentences(words, 80)))
    names = follow("reading.md", cli)
    assert names["verdict"].is_ood and "volcano" in names["verdict"].furthest_part
    assert names["plain"].ood_score == names["dressed"].ood_score
    assert pd.read_csv("questions-scored.csv").is_ood.tolist() == [False, True]


def test_experiments(cli, files, encoder_folder, monkeypatch):
    monkeypatch.setattr("latent_ood.backbone.finetune.ROWS_IN_AN_EPOCH", 300)
    monkeypatch.setattr("latent_ood.reporting.figures.charts", lambda *_: ())
    follow("experiments.md", lambda *words: cli(*words, f"backbone.name={encoder_folder}", "logger=none"))
    assert len(list(Path("multirun").glob("*/*/tables/main.tex"))) == 4
    assert len(list(Path("multirun").glob("*/*/tables/chosen.tex"))) == 2


def test_extending(cli, inbox, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    names = follow("extending.md", cli)
    results = pd.read_csv(next(Path("outputs").rglob("results.csv")))
    assert results[["detector", "in_dist", "ood_test"]].iloc[0].tolist() == ["median_distance", "support", "demo_news"]
    assert pd.read_csv("scored.csv").is_ood[1]
    assert names["guard"]("The volcano erupted overnight.").is_ood


def test_embeddings(cli, inbox):
    assert follow("embeddings.md", cli)["pipeline"].predict(tiny.tickets(3)[0]).shape == (3,)
    assert len(pd.read_parquet("scored.parquet").ood_score) == 300


def test_exporting(cli):
    assert follow("architecture.md", cli, ["python"])["program"].graph


def test_getting_started_in_python(cli):
    assert follow("getting-started.md", cli, ["python"])["latents"].cls.shape == (2, 7, 768)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
