"""Real processes that are killed, starved of disk, or cut off from the hub."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import tiny
import torch

from latent_ood import Guard

EVALUATE = ["evaluate", "logger=none", "layer_scan=false", "hydra.run.dir=run"]


def signal_after_batches(count, number=signal.SIGKILL):
    """Statements that make a process signal itself once so many batches have gone through its model."""
    return f"""
import itertools, os, torch, transformers
batches = itertools.count(1)
def fatal(module, *_):
    if isinstance(module, transformers.BertModel) and next(batches) == {count}:
        os.kill(os.getpid(), {int(number)})
torch.nn.modules.module.register_module_forward_hook(fatal)
"""


def kill_on_opening(ending):
    """Statements that kill a process when it opens a file whose path has this ending."""
    return f"""
import os, sys
sys.addaudithook(lambda event, of: event == "open" and str(of[0]).endswith({ending!r}) and os.kill(os.getpid(), 9))
"""


@pytest.fixture
def fit(files, encoder_folder):
    return ["fit", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "output=guard", "overwrite=true"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_stopped_during_extraction(cli, task, passes, number, status):
    tiny.write_csv(Path("tickets.csv"), text=tiny.tickets(2500)[0])
    arguments, prelude = [*EVALUATE, *task], signal_after_batches(18, number)
    assert "Traceback" not in cli.process(*arguments, prelude=prelude, status=status)
    cli(*arguments)
    resumed, computed = pd.read_csv("run/results.csv"), sum(passes)
    cli(*arguments, "cache_dir=fresh")
    assert 0 < computed < sum(passes) - computed - 80
    untimed = resumed.filter(regex="(?<!_seconds)$")
    pd.testing.assert_frame_equal(untimed, pd.read_csv("run/results.csv")[untimed.columns])


def test_killed_during_training(cli, files, encoder_folder):
    arguments = ["train", "in_dist=tickets.csv", f"backbone.name={encoder_folder}", "logger=none", "batch_size=128"]
    prelude = signal_after_batches(36)  # In the second epoch.
    cli.process(*arguments, "output=resumed", prelude=prelude, status=-9)
    assert not Path("resumed").exists() and list(Path(".resumed.training").rglob("last.ckpt"))
    output = cli.process(*arguments, "output=resumed")
    assert "Resuming" in output and "Epoch 1:" not in output
    cli(*arguments, "output=whole")
    torch.testing.assert_close(
        *(safetensors.torch.load_file(f"{name}/model.safetensors") for name in ("resumed", "whole"))
    )
    assert not Path(".resumed.training").exists()


def test_killed_while_saving_or_scoring(cli, fit):
    score = ["score", "guard=guard", "input=many.txt", "output=scored.csv"]
    Path("many.txt").write_text("\n".join(tiny.tickets(1500)[0]))
    cli(*fit)
    cli(*score)
    whole = Path("scored.csv").read_bytes()
    cli.process(*fit, "seed=1", prelude=kill_on_opening(".partial/guard.json"), status=-9)
    cli.process(*score, prelude=signal_after_batches(15), status=-9)
    assert Path("scored.csv").read_bytes() == whole
    cli(*score)
    assert Path("scored.csv").read_bytes() == whole


def test_a_full_disk_loses_nothing(cli, fit):
    cli(*fit)
    before = Guard.load("guard")(["lost card"])
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))"
    for read in ("whole", "start"):  # The first fails on a temporary file, and the second on the guard.
        output = cli.process(*fit, "seed=1", f"read={read}", prelude=prelude, status=1)
        assert "Cannot write" in output and "Traceback" not in output
    assert Guard.load("guard")(["lost card"]) == before
    assert not list(Path().rglob("*.partial"))


@pytest.mark.skipif(os.geteuid() == 0 and not shutil.which("setpriv"), reason="root may write anywhere")
@pytest.mark.parametrize("setting", ["hydra.run.dir", "cache_dir"])
def test_a_read_only_folder(task, setting):
    Path("locked").mkdir(mode=0o555)
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*bound_by_modes, sys.executable, "-m", "latent_ood", *EVALUATE, *task, f"{setting}=locked/inside"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Error: Cannot" in done.stderr and "Permission denied" in done.stderr and "Traceback" not in done.stderr


def test_a_run_with_everything_cached_opens_no_connection_and_loads_no_model(cli, files):
    arguments = ["evaluate", "backbone=minilm", "in_dist=tickets.csv", "ood_test=weather.csv", "layer_scan=false"]
    cli(*arguments, "logger=none")
    prelude = """
import atexit, socket, sys
def watch(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        print("NETWORK", arguments)
sys.addaudithook(watch)
atexit.register(lambda: print("LOADED" * ("transformers.modeling_utils" in sys.modules)))
"""
    output = cli.process(*arguments, prelude=prelude)
    assert "AUROC" in output and "NETWORK" not in output and "LOADED" not in output


def test_help_and_a_mistyped_override_import_nothing_heavy(cli):
    prelude = "import sys; sys.modules.update(torch=None, pandas=None)"
    assert "score" in cli.process("--help", prelude=prelude)
    assert "max_train" in cli.process("evaluate", "--help", prelude=prelude)
    assert "Did you mean" in cli.process("evaluate", "detectr=knn", prelude=prelude, status=1)


def test_a_loaded_guard_needs_no_lightning(cli, fit):
    cli(*fit)
    prelude = "import sys; sys.modules.update(pytorch_lightning=None, torchmetrics=None, wandb=None)"
    assert "Wrote 60 rows" in cli.process(
        "score", "guard=guard", "input=weather.csv", "output=out.csv", prelude=prelude
    )
