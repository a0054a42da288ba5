"""How well `train`, with its defaults, routes the in-scope live queries of two chatbots, and clinc150's test rows.

python benchmarks/training.py [section ...]

The chatbots are read from $LATENT_OOD_DATA/<name>/<split>.parquet, where out-of-scope rows have the label `oos`.
"""

import tempfile
import time

import numpy as np
import pandas as pd
import transformers
from common import CACHE, LIBRARY, corpus, print_table, run_sections

from latent_ood import Guard
from latent_ood.cli import main as latent_ood


def accuracy(predicted, labels):
    return 100 * np.mean(np.array(predicted) == np.array(labels))


def trained(texts, labels, *overrides):
    """The accuracy of the saved model in plain transformers, and the seconds that `train` took."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        latent_ood(["train", *overrides, "logger=none", f"output={folder}/model", f"hydra.run.dir={folder}/run"])
        seconds = time.perf_counter() - start
        rows = transformers.pipeline("text-classification", f"{folder}/model")(list(texts), batch_size=32)
    return accuracy([row["label"] for row in rows], labels), seconds


def chatbots(backbone, seeds):
    rows = []
    for name in ("sofmattress", "powerplay11"):
        folder = LIBRARY.data_dir / name
        live = pd.read_parquet(folder / "test.parquet").query("label != 'oos'")
        frozen = Guard.fit(folder / "train.parquet", backbone=backbone, cache_dir=CACHE)(live.text)
        settings = (f"in_dist={folder / 'train.parquet'}", f"backbone={backbone}")
        found, seconds = zip(*(trained(live.text, live.label, *settings, f"seed={s}") for s in seeds), strict=True)
        frozen_accuracy = accuracy([verdict.predicted_label for verdict in frozen], live.label)
        rows.append([name, f"{frozen_accuracy:.1f}", ", ".join(f"{one:.1f}" for one in found), f"{min(seconds):.0f}"])
    print_table([backbone, "frozen", "trained, by seed", "seconds"], rows)


def minilm():
    chatbots("minilm", range(3))


def mpnet():
    chatbots("mpnet", range(1))


def clinc150():
    test = corpus("clinc150", "test")
    found, seconds = trained(test.texts, test.labels, "experiment=clinc150")
    print_table(["corpus", "accuracy", "seconds"], [["clinc150", f"{found:.1f}", f"{seconds:.0f}"]])


if __name__ == "__main__":
    run_sections(__doc__, minilm, mpnet, clinc150)
