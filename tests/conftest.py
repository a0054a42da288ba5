import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest
import tiny
import torch
from hypothesis import HealthCheck, settings

from latent_ood import LatentModule, Latents
from latent_ood.cli import main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """No test reads the user's cache or data, or writes into the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATENT_OOD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "wandb-data"))
    for name in ("LATENT_OOD_DATA", "HYDRA_FULL_ERROR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def classifier_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    return tiny.save_model(folder, kind="AutoModelForSequenceClassification", id2label=dict(enumerate(tiny.TOPICS)))


@pytest.fixture(scope="session")
def translator_folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("translator"), "t5", "AutoModelForSeq2SeqLM")


@pytest.fixture
def files(tmp_path):
    """tickets.csv with labels, and two OOD files, in the working directory."""
    texts, labels = tiny.tickets(300)
    tiny.write_csv(tmp_path / "tickets.csv", text=texts, label=labels)
    tiny.write_csv(tmp_path / "weather.csv", text=tiny.sentences(tiny.OTHER, 60))
    tiny.write_csv(tmp_path / "chatter.csv", text=tiny.sentences(tiny.GLUE, 60))


@pytest.fixture
def task(files, classifier_folder):
    """The overrides of a small evaluation."""
    return [f"backbone.name={classifier_folder}", "in_dist=tickets.csv", "ood_test=[weather.csv]"]


@dataclass
class Commands:
    capsys: object
    said: str = ""
    """What the last command wrote to standard error."""

    def __call__(self, *arguments):
        """Run a command in this process, and return what it printed."""
        main(arguments)
        printed, self.said = self.capsys.readouterr()
        return printed

    def error(self, *arguments):
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
        assert str(stopped.value.code).startswith("Error: ")
        return stopped.value.code

    @staticmethod
    def start(*arguments, prelude="", **options):
        """Run a command in a process of its own, after the Python statements in `prelude`."""
        code = f"{prelude}\nfrom latent_ood.cli import main\nmain()"
        entry = ["-c", code] if prelude else ["-m", "latent_ood"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell's background job ignores SIGINT, and so would its children.
        options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        return subprocess.Popen([sys.executable, *entry, *arguments], env=os.environ, **pipes, **options)

    def process(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=280)[0]
        assert process.returncode == status, output
        return output


@pytest.fixture
def cli(capsys):
    return Commands(capsys)


@pytest.fixture
def passes():
    """The size of every batch that goes through a backbone."""
    sizes = []

    def count(module, inputs, output):
        if isinstance(output, Latents) and not isinstance(module, LatentModule):
            sizes.append(len(output))

    with torch.nn.modules.module.register_module_forward_hook(count):
        yield sizes
