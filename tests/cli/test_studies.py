"""How runs are told apart, tabled, chosen among and resumed."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import tiny
import yaml

from latent_ood.reporting.table import Table
from latent_ood.workflows.evaluate import Evaluation

SWEEP = ["evaluate", "-m", "hydra.sweep.dir=sweep", "layer_scan=false", "logger=none"]


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    """They take most of a small sweep's time, and test_sweeps covers them."""
    monkeypatch.setattr("latent_ood.reporting.figures.charts", lambda *_: ())


@pytest.fixture
def ran(monkeypatch):
    """The name of each detector that is really run."""
    names, run = [], Evaluation.run
    monkeypatch.setattr(Evaluation, "run", lambda self: names.append(self.method.name) or run(self))
    return names


def cells(name, folder="sweep"):
    lines = Path(folder, "tables", f"{name}.md").read_text().splitlines()
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines if line.startswith("|")]


def test_runs_are_told_apart_by_their_resolved_settings(cli, task):
    Path("conf/detector").mkdir(parents=True)
    shared = ["evaluate", "--config-dir", "conf", *task, "logger=none", "layer_scan=false", "detector=mine"]
    for at, (k, more) in enumerate([(1, []), (1, ["detector.k=1", "max_test=900"]), (1, ["seed=1"]), (5, ["seed=2"])]):
        Path("conf/detector/mine.yaml").write_text(f"_target_: latent_ood.detectors.KNN\nk: {k}")
        cli(*shared, *more, f"hydra.run.dir=runs/{at}")
        cli("report", "runs=runs")
        assert len(pd.read_csv("runs/results.csv")) == at + 1
    rows = dict(cells("main", "runs")[3:])
    assert rows.keys() == {"mine k=1", "mine k=5"} and "±" in rows["mine k=1"] and "(n = 1)" in rows["mine k=5"]


def test_the_main_table(cli, task, encoder_folder, classifier_folder):
    models = f"backbone.name={encoder_folder},{classifier_folder}"
    sets = "ood_test=[weather.csv],[weather.csv,chatter.csv]"
    cli(*SWEEP, "in_dist=tickets.csv", models, sets, "detector=knn,lilo", "ood_train=chatter.csv", "baseline=lilo")
    header, _, *rows = cells("main")
    assert len(header) == 4 and header[-1] == "mean" and "chatter" in header[2]
    assert [row[0] for row in rows[::3]] == [f"*{folder.name}*" for folder in (encoder_folder, classifier_folder)]
    results = pd.read_csv("sweep/results.csv").query("model == @encoder_folder.as_posix() and detector == 'knn'")
    block = {row[0]: row[1:] for row in rows[1:3]}
    assert block.keys() == {"knn (last, mean pooling)", "lilo (cls pooling) †"}
    assert float(block["knn (last, mean pooling)"][0].strip("*")) == round(100 * results.auroc.iloc[0], 1)
    for column in zip(*block.values(), strict=True):
        assert max(column, key=lambda cell: float(cell.strip("*"))).startswith("**")
    for file in Path("sweep/tables").glob("comparisons*.md"):
        assert all(row[1].startswith("lilo") for row in cells(file.stem)[2:])
    assert "none of the methods" in cli.error("report", "runs=sweep", "baseline=lilac")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles():
    rows = [["[a]_$%&#{}~^\\ †", "99.1 ± 0.2"], ["*données 数据 α 🍕 ð", "<1|"]]
    Path("table.tex").write_text(
        Table("", "50%", ["method", "x_y [k]=1"], rows, bold={(0, 1)}, blocks={0: "a_b", 1: "c"}).latex()
    )
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    Path("paper.tex").write_text(document)
    assert subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, check=False).returncode == 0


def test_chosen_on_validation_and_reported_on_test(cli, task, ran):
    own = [*task, "ood_test=[]", "known_classes=[cards,loans]"]
    cli(*SWEEP, *own, "detector=knn,mahalanobis", "detector.k=1,9,60", "split=validation,test")
    assert ran.count("mahalanobis") == 2  # It has no k.
    knn = pd.read_csv("sweep/results.csv").query("detector == 'knn'").pivot(index="detector.k", columns="split").auroc
    best = knn.validation.idxmax()
    row = next(row for row in cells("chosen") if row[0].startswith("knn"))
    assert row[0].endswith(f"k={best:g}")
    assert row[2:] == ["3", f"{100 * knn.validation[best]:.1f}", f"{100 * knn.test[best]:.1f}"]
    assert "kk" in cli.error(*SWEEP, *own, "detector=knn,mahalanobis", "detector.kk=1")


@pytest.mark.parametrize(("objective", "best"), [("auroc", max), ("aurc", min)])
def test_optuna_finds_the_best_trial_on_validation_rows(cli, task, objective, best):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.seed=0"]
    own = [*task, "ood_test=[]", "known_classes=[cards,loans]", f"objective={objective}"]
    printed = cli(*SWEEP, *own, *search, "detector=knn", "detector.k=range(1,90)")
    results, found = (
        pd.read_csv("sweep/results.csv"),
        yaml.safe_load(Path("sweep/optimization_results.yaml").read_text()),
    )
    assert set(results.split) == {"validation"} and results[objective].nunique() > 1
    assert found["best_value"] == pytest.approx(best(results[objective])) and "The best trial: detector.k=" in printed


def test_an_interrupted_sweep_is_merged_and_resumes(cli, task, ran, monkeypatch, capsys):
    arguments, run = [*SWEEP, *task, "detector=msp,energy,length"], Evaluation.run

    def interrupted(self):
        if self.method.name == "length":
            raise KeyboardInterrupt
        return run(self)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Evaluation, "run", interrupted)
        cli(*arguments)
    assert "To resume, add hydra.sweep.dir=sweep" in capsys.readouterr().err
    assert pd.read_csv("sweep/results.csv").detector.tolist() == ["msp", "energy"]
    cli(*arguments)
    assert ran == pd.read_csv("sweep/results.csv").detector.tolist() == ["msp", "energy", "length"]
    assert re.findall(r"\[job (\d) of 3\] detector=", cli.said) == ["1", "2", "3"]
    tiny.write_csv(Path("weather.csv"), text=tiny.sentences(tiny.OTHER, 30, seed=1))
    cli(*arguments)
    assert len(ran) == 6


def test_the_page_names_a_failed_job_until_it_succeeds(cli, task):
    arguments = [*SWEEP, *task, "detector=msp,lilo"]
    cli.error(*arguments)
    cli("report", "runs=sweep")
    assert re.search(
        r"Failed jobs.*detector=lilo.*learns from OOD examples", Path("sweep/report.html").read_text(), re.S
    )
    cli(*arguments, "ood_train=chatter.csv")
    cli("report", "runs=sweep")
    assert "Failed jobs" not in Path("sweep/report.html").read_text()


def test_one_sweep_trains_and_evaluates(cli, files, encoder_folder, monkeypatch):
    monkeypatch.setattr("latent_ood.backbone.finetune.ROWS_IN_AN_EPOCH", 300)
    losses = ["cosine_margin", "supervised_contrastive", "outlier_exposure"]
    own = ["in_dist=tickets.csv", f"backbone.name={encoder_folder}", "ood_test=[weather.csv]", "ood_train=weather.csv"]
    recipe = ["epochs=5", "learning_rate=3e-3", f"loss={','.join(losses)}", "seed=3"]
    cli("train", *SWEEP[1:], *own, *recipe, "detector=entropy,knn")
    results = pd.read_csv("sweep/results.csv")
    assert results[["loss", "epochs", "train_seed"]].drop_duplicates().to_numpy().tolist() == [
        [x, 5, 3] for x in losses
    ]
    assert len(results) == 6 and len(list(Path("sweep").glob("*/model"))) == 3 and results.accuracy.min() > 0.8
    entropy = results.query("detector == 'entropy'").set_index("loss")
    assert entropy.auroc.idxmax() == "outlier_exposure" and entropy.n_out["outlier_exposure"] < 30
    assert sum("†" in row[0] for row in cells("main")) == 2


def test_a_setting_of_the_aggregation_that_one_detector_brings(cli, task):
    cli(*SWEEP, *task, "ood_train=chatter.csv", "detector=lilo,kernel_lilo", "aggregation.objective=l1,printed")
    assert pd.read_csv("sweep/results.csv")["aggregation.objective"].fillna("").tolist() == ["l1", "printed", "", ""]
    cli(*SWEEP, *task, "detector=msp")
    assert [file.name for file in Path("sweep/tables").glob("*.md")] == ["metrics.md"]
