"""Models from a hub, which is a local server here, and guards that outlive it."""

import hashlib
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import pytest

COMMIT = "1" * 40
FIT = ["fit", "in_dist=tickets.csv", "backbone.name=maker/model"]
SCORE = ["score", "guard=guard", "input=weather.csv", "output=scored.csv"]


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the folders under `served/`. The repository maker/gated is refused."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        repository = re.search(r"maker/\w+|$", path)[0]
        folder = self.server.root / (repository or "nothing")
        if not folder.is_dir():
            return self.send_error(401 if "gated" in repository else 404)
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        if "/tree/" in path:
            listing = [{"type": "file", "path": name, "size": len(body), "oid": COMMIT} for name, body in files.items()]
            body = json.dumps(listing).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}).encode()
        elif (body := files.get(path.rpartition("/")[2])) is None:
            return self.send_error(404)
        self.send_response(200)
        for header in {
            "Content-Length": len(body),
            "ETag": hashlib.sha1(body).hexdigest(),
            "X-Repo-Commit": COMMIT,
        }.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path, encoder_folder):
    shutil.copytree(encoder_folder, "served/maker/model")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root = tmp_path / "served"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        yield
        server.shutdown()


def lose_the_hub():
    shutil.rmtree("served")
    shutil.rmtree("home")


def test_a_guard_holds_its_model_and_the_code_that_it_borrows(cli, files):
    Path("served/maker/code").mkdir()
    Path("served/maker/code/own.py").write_text(
        "from transformers import BertModel\nprint('BORROWED')\nclass Model(BertModel):\n    pass\n"
    )
    config = Path("served/maker/model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"auto_map": {"AutoModel": "maker/code--own.Model"}}))
    assert "BORROWED" in cli.process(*FIT, "backbone.trust_remote_code=true")
    lose_the_hub()
    assert "BORROWED" in cli.process(*SCORE, "backbone.trust_remote_code=true")
    assert "trust_remote_code=true" in cli.error(*SCORE)


def test_a_guard_that_only_names_its_model_says_how_to_find_it(cli, files, encoder_folder):
    cli.process(*FIT, "bundle_model=false")
    assert not Path("guard/backbone").exists()
    lose_the_hub()
    message = cli.process(*SCORE, status=1)
    assert "backbone.name=" in message and "experiment=demo" not in message
    assert "Wrote 60 rows" in cli(*SCORE, f"backbone.name={encoder_folder}")


def test_what_cannot_be_downloaded_gets_one_message(cli, classifier_folder):
    for overrides, missing in (
        ([], "bert-base-uncased-imdb"),
        ([f"backbone.name={classifier_folder}"], "stanfordnlp/imdb"),
    ):
        (line,) = cli.process("evaluate", *overrides, status=1).splitlines()
        assert all(words in line for words in (missing, "data_dir=", "backbone=", "experiment=demo"))
    assert "hf auth login" in cli.process("evaluate", "backbone.name=maker/gated", status=1)
