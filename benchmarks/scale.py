"""Time and memory at the paper's full size, and at ten times the rows. It needs Linux, and 6 GB of disk.

python benchmarks/scale.py [section ...]
"""

import gc
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pandas as pd
from common import CACHE, corpus, print_table, run_sections, synthetic
from hydra import compose, initialize_config_dir

from latent_ood import Guard
from latent_ood.cli import objects
from latent_ood.core.conf import CONF
from latent_ood.storage.cache import LatentCache

DETECTORS = sorted({file.stem for file in (CONF / "detector").glob("*.yaml")} - {"sequence_log_probability"})


def peak_gigabytes(work, process="self"):
    """The most memory that is not a mapped file, sampled while `work` runs."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.01):
            try:
                peak = max(peak, int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]))
            except (OSError, TypeError):  # It has ended.
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return peak * 1024 / 1e9


def through_the_cache(names, reference_rows, test_rows, layers, width):
    """Seconds and gigabytes of each detector, fed as `evaluate` feeds it."""
    found, labels = {}, []
    texts = [str(row) for row in range(reference_rows + test_rows)]
    with tempfile.TemporaryDirectory() as root:
        cache = LatentCache(Path(root), "synthetic")
        for start in range(0, len(texts), 500):
            latents, classes = synthetic(500, layers, width, 2, start)
            cache.write(texts[start : start + 500], latents)
            labels += classes.tolist()
        cache.missing(texts)
        for name in names:
            with initialize_config_dir(str(CONF), version_base="1.3"):
                detector = objects.detector(compose("evaluate", [f"detector={name}"]))

            def work(detector=detector):
                ood = cache.read(texts[-2000:]) if "ood" in detector.needs else None
                detector.fit(cache.read(texts[:reference_rows]), labels[:reference_rows], ood)
                for start in range(reference_rows, len(texts), 2048):
                    detector.score(cache.read(texts[start : start + 2048]))

            gc.collect()
            start = time.perf_counter()
            peak = peak_gigabytes(work)
            found[name] = [f"{time.perf_counter() - start:.1f}", f"{peak:.2f}"]
    return found


def full_size():
    found = through_the_cache(DETECTORS, 25_000, 40_000, 12, 768)
    print_table(["detector", "seconds", "GB"], [[name, *cells] for name, cells in found.items()])


def ten_times():
    names = ["mahalanobis", "irw", "vim", "wass_combo", "knn", "fusion"]
    small, large = (through_the_cache(names, 25_000 * times, 40_000 * times, 2, 16) for times in (1, 10))
    print_table(
        ["detector", "seconds", "GB", "seconds, × 10", "GB, × 10"],
        [[name, *small[name], *large[name]] for name in names],
    )


def scoring():
    rows, texts = [], corpus("clinc150", "test").texts
    with tempfile.TemporaryDirectory() as folder:
        Guard.fit(corpus("clinc150", "train"), cache_dir=CACHE).save(Path(folder, "guard"))
        for count in (5000, 50_000):
            pd.DataFrame({"text": [f"{texts[at % len(texts)]} {at}" for at in range(count)]}).to_csv(
                Path(folder, "new.csv")
            )
            command = [sys.executable, "-m", "latent_ood", "score", "guard=guard", "input=new.csv", "output=scored.csv"]
            start, process = (
                time.perf_counter(),
                subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
            )
            peak = peak_gigabytes(process.wait, process.pid)
            assert process.returncode == 0
            rows.append([f"{count:,}", f"{time.perf_counter() - start:.1f}", f"{peak:.2f}"])
    print_table(["rows scored", "seconds", "GB"], rows)


if __name__ == "__main__":
    run_sections(__doc__, full_size, ten_times, scoring)
