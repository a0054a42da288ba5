import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import tiny

SWEEP = ["evaluate", "-m", "hydra.sweep.dir=sweep", "layer_scan=false"]


def cached_rows():
    return sum(len(safetensors.torch.load_file(shard)["cls"]) for shard in Path("cache").rglob("*.safetensors"))


def leet(*arguments):
    command = [Path(sys.executable).with_name("wandb"), "leet", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_each_job_has_its_own_dashboard_run_and_no_text_is_in_it(cli, task, passes):
    cli(*SWEEP, *task, "detector=lilo", "ood_train=weather.csv,chatter.csv")
    merged = pd.read_csv("sweep/results.csv").set_index("ood_train")
    assert sum(passes) == cached_rows()
    runs = {folder: json.loads(leet("summary", folder)) for folder in Path("sweep/wandb").glob("offline-run-*")}
    jobs = {Path(run["config"]["ood_train"]).stem: run for run in runs.values() if "ood_train" in run["config"]}
    assert (len(runs), set(jobs)) == (3, {"weather", "chatter"})
    for name, run in jobs.items():
        assert run["summary"]["auroc"] == pytest.approx(merged.auroc[name])
        assert run["config"]["detector"]["aggregation"]["objective"] == "derived"
        assert "weights/layer 1" in run["summary"]
    stored = b"".join(file.read_bytes() for file in Path("sweep/wandb").rglob("*") if file.is_file())
    assert len(set(re.findall(rb"sweep-[0-9a-f]{12}", stored))) == 1
    assert all(key in stored for key in (b"roc/weather", b"precision/weather", b"scores/weather"))
    assert not any(text.encode() in stored for text in pd.read_csv("tickets.csv").text)
    assert Path("sweep/figures/auroc-by-ood-train-set-lilo.svg").exists()


def test_a_failed_job_is_reported_and_the_others_are_kept(cli, task):
    message = cli.error(*SWEEP, *task, "logger=none", "aggregation=exponential", "aggregation.alpha=0.01,900,0.1")
    assert "1 of 3 jobs failed" in message and "overflows" in message
    assert pd.read_csv("sweep/results.csv")["aggregation.alpha"].tolist() == [0.01, 0.1]
    assert Path("sweep/figures/exponential-aggregation-err-against.pdf").exists()


def test_a_setting_of_the_swept_detectors(cli, task):
    cli(*SWEEP, *task, "logger=none", "detector=knn,wass_to_data", "detector.k=2,3")
    assert pd.read_csv("sweep/results.csv")["detector.k"].tolist() == [2, 3, 2, 3]


def test_a_folder_used_again_merges_only_the_new_sweep(cli, task):
    cli(*SWEEP, *task, "logger=none", "detector=msp,energy,length")
    cli(*SWEEP, *task, "logger=none", "detector=entropy")
    assert pd.read_csv("sweep/results.csv").detector.tolist() == ["entropy"]


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_workers_share_one_cache_and_compute_each_text_once(cli, task, launcher):
    arguments = [*SWEEP, *task, "logger=none", "detector=mahalanobis,knn"]
    cli.process(*arguments, *f"hydra/launcher={launcher}".split())
    parallel, rows = pd.read_csv("sweep/results.csv"), cached_rows()
    cli(*arguments, "cache_dir=other", "hydra.sweep.dir=alone")
    pd.testing.assert_frame_equal(
        *(one.filter(regex="(?<!_seconds)$") for one in (parallel, pd.read_csv("alone/results.csv")))
    )
    assert rows == len({*tiny.tickets(300)[0], *tiny.sentences(tiny.OTHER, 60)})


def test_the_report_escapes_text_needs_no_network_and_can_be_rebuilt(cli, task):
    tiny.write_csv(Path("<b>$x_$.csv"), text=["<script>alert(1)</script> rain", "snow & wind"])
    cli(*SWEEP, *task, "logger=none", "layer_scan=true", "ood_test=[<b>$x_$.csv]", "detector=fusion,msp", "seed=0,1")
    page = Path("sweep/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', page))
    for section in (
        "over 2 seeds",
        "Paired comparisons",
        "ROC curves",
        "Learnt weights",
        "AUROC by layer",
        "Worst misses",
    ):
        assert section in page
    assert r"$<$b$>$\$x\_\$" in Path("sweep/tables/auroc.tex").read_text()
    tables = Path("sweep/tables/auroc.md").read_text()
    Path("sweep/report.html").unlink()
    cli("report", "runs=sweep")
    assert Path("sweep/report.html").exists() and Path("sweep/tables/auroc.md").read_text() == tables
    assert "no finished run" in cli.error("report", "runs=cache")
