"""Only what this product wrote is ever replaced."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from latent_ood import Guard, LatentOODError
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output

QUIET = ["logger=none", "layer_scan=false"]
RELEASED = Path(__file__).parent.parent / "stored" / "release_0_1"


def content(folder="."):
    files = (file for file in Path(folder).rglob("*") if file.is_file() and "cache" not in file.parts)
    return {file: file.read_bytes() for file in files if not {".hydra", "outputs"} & set(file.parts)}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture
def commands(files, encoder_folder):
    shared = ["in_dist=tickets.csv", f"backbone.name={encoder_folder}"]
    return {"fit": ["fit", *shared], "train": ["train", *shared, "epochs=1", "batch_size=256", "logger=none"]}


@pytest.mark.parametrize("command", ["fit", "train"])
def test_a_project_or_anothers_model_is_never_replaced(cli, commands, command, encoder_folder):
    for name in ("config.json", "guard.json", ".git/HEAD", "mine/backbone/config.json"):
        put(name, "{}")
    shutil.copytree(encoder_folder, "theirs")
    before = content()
    for output in (".", "theirs", "mine", "tickets.csv"):
        for overwrite in ("true", "false"):
            assert "overwrite=true" not in cli.error(*commands[command], f"output={output}", f"overwrite={overwrite}")
    assert content() == before


@pytest.mark.parametrize("command", ["fit", "train"])
def test_an_own_folder_is_replaced_in_place_until_the_user_adds_to_it(cli, commands, command):
    Path("volume/lost+found").mkdir(parents=True)
    put("volume/.gitignore")
    inode, arguments = Path("volume").stat().st_ino, [*commands[command], "output=volume"]
    cli(*arguments)
    first = content("volume")
    assert "overwrite=true" in cli.error(*arguments)
    cli(*arguments, "overwrite=true", "seed=1")
    assert content("volume").keys() == first.keys() and content("volume") != first
    assert Path("volume").stat().st_ino == inode  # A mount point cannot be renamed.
    put("volume/README.md")
    before = content("volume")
    assert "README.md" in cli.error(*arguments, "overwrite=true")
    assert content("volume") == before


def test_score_replaces_its_own_output_until_it_is_edited(cli, commands):
    cli(*commands["fit"])
    score = ["score", "guard=guard", "input=weather.csv"]
    Path("scored.csv").touch()
    cli(*score, "output=scored.csv")
    cli(*score, "output=scored.csv", "nearest=1")
    assert "nearest_rows" in Path("scored.csv").read_text()
    put("scored.csv", Path("scored.csv").read_text().replace("cards", "loans") + "checked")
    before = content()
    for output in ("scored.csv", "tickets.csv"):
        assert "is not replaced" in cli.error(*score, f"output={output}")
    assert content() == before


@pytest.mark.parametrize("name", ["results.csv", "scores.parquet", "run.json", "report.html"])
@pytest.mark.parametrize("mode", [["hydra.run.dir=."], ["-m", "hydra.sweep.dir=."]])
def test_evaluate_refuses_before_it_starts(cli, task, passes, name, mode):
    put(name)
    assert name in cli.error("evaluate", *task, *QUIET, *mode)
    assert (Path(name).read_text(), passes) == ("mine", [])


def test_another_programs_hydra_files_are_kept(cli, task):
    for name, mode in ((".hydra/hydra.yaml", ["hydra.run.dir=."]), ("multirun.yaml", ["-m", "hydra.sweep.dir=."])):
        put(name)
        assert name in cli.error("evaluate", *task, *QUIET, *mode)
        assert Path(name).read_text() == "mine"


def test_a_report_beside_a_papers_own_files(cli, task):
    cli("evaluate", *task, *QUIET, "hydra.run.dir=run")
    put("paper/tables/metrics.tex", Path("run/tables/metrics.tex").read_text() + "% edited")
    put("paper/figures/mine.pdf")
    before = content("paper")
    assert "metrics.tex" in cli.error("report", "runs=run", "output=paper")
    assert content("paper") == before
    Path("paper/tables/metrics.tex").rename("paper/tables/mine.tex")
    cli("report", "runs=run", "output=paper")
    cli("report", "runs=run", "output=paper")
    assert Path("paper/figures/mine.pdf").read_text() == "mine" and Path("paper/tables/mine.tex").exists()


def test_what_the_first_release_wrote_opens_and_is_still_ours(cli, commands, task):
    shutil.copytree(RELEASED, "old")
    assert "mahalanobis" in cli("report", "runs=old/sweep")
    cli(*commands["fit"], "backbone.name=old/model", "output=old/guard", "overwrite=true")
    assert Guard.load("old/guard").encoder.checkpoint.backbone.prefix == "translate : "
    cli(*commands["train"], "output=old/model", "overwrite=true")
    cli("evaluate", "-m", *task, *QUIET, "hydra.sweep.dir=old/sweep")


def test_the_second_of_two_jobs_is_refused(cli, commands):
    with Output(Path("guard"), kinds.GUARD).claimed():
        assert "Another job is writing" in cli.error(*commands["fit"], "overwrite=true")
    cli(*commands["fit"])


@pytest.mark.parametrize("setting", ["output=null", "output="])
@pytest.mark.parametrize("command", ["fit", "train"])
def test_no_folder_is_named_none(cli, commands, command, setting):
    assert "must be a path" in cli.error(*commands[command], setting)
    assert not Path("None").exists()


def write_guard(text, names=("guard.json", "guard.safetensors", "backbone/config.json")):
    with Output(Path("guard"), kinds.GUARD).replacing() as staged:
        for name in names:
            put(staged / name, text)


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_failure_among_the_moves_leaves_the_old_files(monkeypatch, failing):
    write_guard("old", ["guard.json", "guard.safetensors", "backbone/vocab.txt"])
    calls, replace = [], os.replace

    def flaky(source, target):
        calls.append(target)
        if len(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(LatentOODError, match="Cannot write"):
        write_guard("new")
    found = {file.name: text for file, text in content("guard").items() if not file.name.startswith(".")}
    assert found == dict.fromkeys(["guard.json", "guard.safetensors", "vocab.txt"], b"old")
    write_guard("new")
    assert not Path("guard/backbone/vocab.txt").exists()


def test_a_copy_with_no_receipt_is_the_users(cli, task):
    cli("evaluate", *task, *QUIET, "hydra.run.dir=run")
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns(".*"))
    put("copy/tables/metrics.tex", Path("run/tables/metrics.tex").read_text() + "% edited")
    before = content("copy")
    assert "is not replaced" in cli.error("report", "runs=copy")
    assert content("copy") == before
    assert "must be a folder" in cli.error("report", "runs=run", "output=page.html")
