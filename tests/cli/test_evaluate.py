import json
from pathlib import Path

import pandas as pd
import presets
import pytest
import tiny
from omegaconf import OmegaConf
from sklearn.metrics import roc_auc_score

from latent_ood.core.conf import CONF

QUIET = ["logger=none", "layer_scan=false", "hydra.run.dir=run"]
COLUMNS = "detector aggregation pooling ood_train ood_test n_in n_out auroc aupr_out aupr_in fpr95 frr95 err"
SPECIAL = ("sequence_log_probability", "perplexity", "mc_dropout", "kernel_lilo")


def results(folder="run"):
    return pd.read_csv(Path(folder, "results.csv"))


def test_a_run_writes_results_that_its_scores_bear_out(cli, task):
    printed = cli(
        "evaluate", *task, *QUIET, "detector=lilo", "ood_train=weather.csv", "ood_test=[weather.csv,chatter.csv]"
    )
    found, scores = results(), pd.read_parquet("run/scores.parquet")
    assert list(found.columns[:13]) == COLUMNS.split()
    assert list(scores.columns) == ["dataset", "row", "is_ood", "score", "label", "predicted_label"]
    assert found[["detector", "aggregation", "pooling", "ood_train"]].iloc[0].tolist() == [
        "lilo",
        "lilo",
        "cls",
        "weather",
    ]
    assert found.seen_in_fit.tolist() == [True, False]
    assert found.n_out[0] < 30 < found.n_out[1]  # The file that serves twice is divided.
    for row in found.itertuples():
        rows = scores[scores.dataset.isin(["tickets", row.ood_test])]
        assert row.auroc == pytest.approx(roc_auc_score(rows.is_ood, rows.score), abs=1e-6)
        assert row.auroc_low < row.auroc < row.auroc_high
        assert f"{row.auroc:.3f}" in printed
    about = json.loads(Path("run/run.json").read_text())["about"]
    assert about["fingerprint"] and about["versions"]["torch"] and about["sources"]["reference"].endswith("tickets.csv")


def test_a_seed_gives_the_same_results_cold_or_warm(cli, task, passes):
    cli("evaluate", *task, *QUIET, "detector=fusion", "max_train=100")
    cold, computed = results().filter(regex="(?<!_seconds)$"), sum(passes)
    cli("evaluate", *task, *QUIET, "detector=fusion", "max_train=100")
    assert results()[cold.columns].equals(cold) and sum(passes) == computed
    cli("evaluate", *task, *QUIET, "detector=fusion", "max_train=130")
    assert sum(passes) == computed + 30


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        (["detector=msp", "aggregation=exponential"], ["msp", "", "", ""]),
        (["detector=lilo", "aggregation=mean"], ["l2", "mean", "cls", ""]),
        (["detector=avg_avg", "pooling=cls"], ["mahalanobis", "mean", "cls", ""]),
    ],
)
def test_a_row_names_only_what_was_run(cli, task, overrides, names):
    cli("evaluate", *task, *QUIET, "ood_train=chatter.csv", *overrides)
    assert results().iloc[0, :4].fillna("").tolist() == names


def test_known_classes_hold_the_others_out(cli, task):
    cli("evaluate", *task, *QUIET, "known_classes=[cards,loans]", "ood_test=[]")
    scores, labels = pd.read_parquet("run/scores.parquet"), pd.read_csv("tickets.csv").label
    assert results().ood_test.tolist() == ["held_out"]
    assert (labels[scores.row].to_numpy() == "transfers").tolist() == scores.is_ood.tolist()


def test_hallucinations_overall_and_by_kind(cli, translator_folder):
    sources, translations = tiny.tickets(120)[0], tiny.sentences(tiny.OTHER, 120)
    kinds = {"repetitions": 10, "strong-unsupport": 15, "full-unsupport": 7}
    flags = {name: [int(at % every == 0) for at in range(120)] for name, every in kinds.items()}
    table = pd.read_csv(tiny.write_csv(Path("pairs.csv"), src=sources, mt=translations, **flags))
    model = [f"backbone.name={translator_folder}", "backbone.attention_layer=1"]
    cli("evaluate", "experiment=hallucination", "in_dist=pairs.csv", "detector=wass_combo", *model, *QUIET)
    scores, flagged = pd.read_parquet("run/scores.parquet"), table[list(kinds)].any(axis=1)
    assert results().ood_test.tolist() == ["flagged", *kinds]
    assert flagged[scores.row].tolist() == scores.is_ood.tolist()
    assert results().n_reference[0] + results().n_in[0] == (~flagged).sum()


@pytest.mark.parametrize(
    "name", ["données (1).csv", "a,b [x].csv", "2024.csv", "it's ${x}.csv", "$5_to_$10.csv", "a\\'b.csv"]
)
def test_paths_need_no_quoting(cli, task, name):
    Path("tickets.csv").rename(name)
    cli("evaluate", *task, *QUIET, f"in_dist={name}", "detector=length", "layer_scan=true")
    assert str(results().in_dist[0]) == Path(name).stem


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("ood_train=sts2", "ood_train 'sts2' is not a preset or a file. Did you mean 'sst2'?"),
        ("detector=mahalnobis", "Did you mean 'mahalanobis'?"),
        ("max_trian=5", "Did you mean 'max_train'?"),
        ("fold=test", "'fold' is not a setting of evaluate. See"),
        ("calibrate=x.csv", "'calibrate' is not a setting of evaluate. See"),
        ("backbone.max_lenght=9", "Did you mean 'backbone.max_length'?"),
        ("known_classes=[3]", "are 'cards', 'loans', 'transfers'"),
        ("detector=lilo", "ood_train=sst2"),
        ("aggregation=exponential aggregation.alpha=auto", "ood_train=sst2"),
        ("aggregation=exponential aggregation.alpha=x", "must be a number"),
        ("detector=msp backbone.name={encoder}", "no trained classification head"),
        ("detector=energy backbone.depth=1", "backbone.depth=null"),
        ("detector=sequence_log_probability", "needs a translation model"),
        ("detector=relative_mahalanobis label_column=none backbone.name={encoder}", "two classes or more"),
        ("detector=knn detector.k=0", "detector.k must be a whole number"),
        ("pooling=max", "pooling must be one of cls, mean"),
        ("max_test=-1", "max_test must be"),
        ("seed=x", "seed must be"),
        ("ood_test=[tickets.csv]", "is in_dist"),
        ("ood_test=[]", "no OOD test set"),
        ("detector=msp,energy", "needs -m"),
        ("data_dir=nowhere", "not a folder"),
        ("backbone.name=./nowhere", "does not exist"),
    ],
)
def test_bad_input_is_refused_before_the_backbone_runs(cli, task, encoder_folder, passes, overrides, message):
    assert message in cli.error("evaluate", *task, *QUIET, *overrides.format(encoder=encoder_folder).split())
    assert not passes


def test_trainer_cpu_keeps_every_step_off_the_gpu(cli, task, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    cli("evaluate", *task, *QUIET, "layer_scan=true", "trainer=cpu")
    assert "Saved" in cli("fit", *task[:2], "unseen=true", "trainer=cpu")


def test_unlabelled_rows_are_still_in_distribution(cli, task):
    texts, labels = tiny.tickets(300)
    tiny.write_csv(Path("tickets.csv"), text=texts, label=[*labels[:200], *[-1] * 100])
    cli("evaluate", *task, *QUIET, "layer_scan=true")
    assert results().n_in[0] + results().n_reference[0] == 300
    assert "3 classes" in cli.said and "100 rows marked as unlabelled" in cli.said


def test_every_preset_composes_and_names_real_sets():
    sets = {file.stem for file in (CONF / "dataset").glob("*.yaml")}
    for group in ("experiment", "backbone", "trainer", "logger"):
        for file in (CONF / group).glob("*.yaml"):
            config = presets.composed("evaluate", f"{group}={file.stem}")
            assert {config.in_dist, config.ood_train or "imdb"} <= sets | {"auto"}


def test_a_config_that_a_built_in_one_would_shadow_is_refused(cli):
    Path("mine/detector").mkdir(parents=True)
    Path("mine/detector/knn.yaml").touch()
    assert "Rename it" in cli.error("evaluate", "--config-dir", "mine")


def test_every_detector_runs_on_the_demo(cli):
    cli(
        "evaluate",
        "-m",
        "experiment=demo",
        "logger=none",
        "hydra.sweep.dir=sweep",
        "layer_scan=false",
        "detector=" + ",".join(name for name in presets.DETECTORS if name not in SPECIAL),
    )
    means = results("sweep").groupby("detector").auroc.mean()
    swept = OmegaConf.load(CONF / "experiment/detectors.yaml").hydra.sweeper.params.detector
    assert set(means.index) == set(swept.replace(",", " ").split())
    assert means["fusion"] > 0.85 > means["msp"]
