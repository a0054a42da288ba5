"""Two CPU processes, started by the job or from outside."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import safetensors.torch
import tiny
import torch

from latent_ood import Backbone, LatentModule
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.encoders import CachedEncoder

TWO = ["trainer.accelerator=cpu", "trainer.devices=2"]
EVALUATE = ["evaluate", "logger=none", "layer_scan=false", "hydra.run.dir=run"]


def assert_each_row_once_and_right(folder):
    texts = [*tiny.tickets(300)[0], *tiny.sentences(tiny.OTHER, 60)]
    shards = [safetensors.torch.load_file(shard) for shard in Path("cache").rglob("*.safetensors")]
    assert len(shards) >= 2 and sum(len(shard["cls"]) for shard in shards) == len(set(texts))
    shared = CachedEncoder(Checkpoint.find(Backbone(folder)), Path("cache")).encode(texts)
    torch.testing.assert_close(
        shared.tensors(), LatentModule.from_pretrained(folder).extract(texts).tensors(), atol=1e-4, rtol=0
    )
    assert len(pd.read_csv("run/results.csv")) == 1


def test_extraction_by_workers_that_the_job_starts(cli, task, classifier_folder, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    cli.process(*EVALUATE, *task, "trainer=ddp", *TWO)
    assert_each_row_once_and_right(classifier_folder)


def test_extraction_under_torchrun(task, classifier_folder):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*torchrun, "-m", "latent_ood", *EVALUATE, *task, "trainer=cluster", *TWO],
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert done.stdout.count("report.html") == 1, done.stderr
    assert_each_row_once_and_right(classifier_folder)


def test_training(cli, files, encoder_folder):
    recipe = ["epochs=2", "learning_rate=3e-3"]
    output = cli.process(
        "train", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "output=model", "trainer=ddp", *TWO, *recipe
    )
    assert float(output.split("Test accuracy ")[1][:6]) > 0.85
