"""Behaving as a process should: under fork, signals, Slurm and pipes."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import tiny

from latent_ood import Guard


def wait_for(process, condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()[0]
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_forked_after_loading_or_use_gives_verdicts(monkeypatch):
    Guard.fit(*tiny.tickets(60)).save("guard")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    code = """
import multiprocessing
from latent_ood import Guard
guard = Guard.load("guard")
def score(text):
    return guard([text] * 40)[0].ood_score
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert abs(pool.apply_async(score, ["lost card"]).get(60) - score("lost card")) < 1e-3
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=200, check=False).returncode == 0


def test_sigterm_ends_extraction_in_a_callers_own_program(encoder_folder):
    code = f"""
import os, signal
from latent_ood import LatentModule
module = LatentModule.from_pretrained({str(encoder_folder)!r})
module.encoder.register_forward_hook(lambda *_: os.kill(os.getpid(), signal.SIGTERM))
module.extract(["card"])
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=200, check=False).returncode == -signal.SIGTERM


@pytest.mark.parametrize(("number", "last"), [(signal.SIGTERM, "Terminated."), (signal.SIGINT, "Interrupted.")])
def test_a_signal_ends_training_with_one_message(cli, files, encoder_folder, number, last):
    settings = ["in_dist=tickets.csv", f"backbone.name={encoder_folder}", "epochs=500", "patience=500", "output=model"]
    process = cli.start("train", *settings)
    wait_for(process, lambda: any(Path().rglob("last.ckpt")))
    process.send_signal(number)
    output = process.communicate(timeout=60)[0]
    assert (process.returncode, output.splitlines()[-1]) == (128 + number, last)
    assert "Traceback" not in output and not Path("model").exists()


def test_an_error_in_training_is_one_message(cli, files, encoder_folder, capsys):
    cli.error("train", "in_dist=weather.csv", f"backbone.name={encoder_folder}")
    assert "Traceback" not in capsys.readouterr().err


def test_slurms_variables_make_no_cluster(cli, task, monkeypatch):
    for name, value in {"NTASKS": 4, "JOB_NAME": "job", "JOB_ID": 7, "PROCID": 0, "LOCALID": 0, "NODEID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert "AUROC" in cli("evaluate", *task, "logger=none", "layer_scan=false")


def test_pipes(cli, files, encoder_folder, monkeypatch):
    def piped(text, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return cli(*arguments)

    piped(Path("tickets.csv").read_text(), "fit", "in_dist=-", f"backbone.name={encoder_folder}")
    texts = ["lost card, please", "rain"]
    expected = pytest.approx([verdict.ood_score for verdict in Guard.load("guard")(texts)], abs=1e-4)
    frame, score = pd.DataFrame({"text": texts}), ["score", "guard=guard", "input=-", "output=-"]
    for text in ("\n".join(texts), frame.to_csv(index=False), frame.to_csv(), frame.to_csv(sep="\t")):
        assert pd.read_csv(io.StringIO(piped(text, *score))).ood_score.tolist() == expected
    lines = piped(frame.to_json(orient="records", lines=True), *score).splitlines()
    assert [json.loads(line)["ood_score"] for line in lines] == expected


def test_a_reader_that_stops_early_is_no_error_to_report(cli, files, encoder_folder):
    cli("fit", "in_dist=tickets.csv", f"backbone.name={encoder_folder}")
    command = [sys.executable, "-m", "latent_ood", "score", "guard=guard", "input=tickets.csv", "output=-"]
    closed, pipe = os.pipe()
    os.close(closed)
    done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True, check=False)
    os.close(pipe)
    assert (done.returncode, len(done.stderr.splitlines())) == (141, 1), done.stderr
