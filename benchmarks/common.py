"""What the benchmarks share. Corpora come from $LATENT_OOD_DATA or the hub, and latents from the cache."""

import argparse
import functools
import os
import time
from pathlib import Path

import pandas as pd
import torch

from latent_ood import Guard, Latents
from latent_ood.data.sources import Library
from latent_ood.encoders import CachedEncoder
from latent_ood.presets import named
from latent_ood.reporting.table import Table
from latent_ood.storage.cache import cache_root

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CACHE = cache_root(None)
LIBRARY = Library(Path(os.environ["LATENT_OOD_DATA"]) if "LATENT_OOD_DATA" in os.environ else None, CACHE)


def source(name):
    return named.source("corpus", name)


def corpus(name, part, count=None, seed=0):
    return LIBRARY.read(source(name), part).sample(count, seed)


@functools.cache
def frame(name, part):
    """A split's texts and labels, with `oos` for the out-of-scope rows."""
    rows = corpus(name, part)
    table = pd.DataFrame({"text": rows.texts, "label": [label or "oos" for label in rows.labels]})
    if name == "clinc150" and part == "test":
        return pd.concat([table, pd.DataFrame({"text": corpus("clinc150_oos", part).texts, "label": "oos"})])
    return table


def cached_guard(*rows, **settings):
    """A guard that also judges through the cache, so that another seed need not run the model again."""
    guard = Guard.fit(*rows, cache_dir=CACHE, **settings)
    if guard.encoder.checkpoint:
        guard.windowed.encoder = CachedEncoder(guard.encoder.checkpoint, CACHE)
        guard.windowed.encoder.module = guard.encoder.module
    return guard


def seconds(work, repeats=3):
    """The least of several timings."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        timings.append(time.perf_counter() - start)
    return min(timings)


def synthetic(rows, layers, width, classes, seed):
    """Latents with every field, and their labels."""
    centres = torch.randn(classes, width, generator=torch.Generator().manual_seed(0))
    random = torch.Generator().manual_seed(seed + 1)
    labels = torch.randint(classes, (rows,), generator=random)
    cls, mean = (torch.randn(rows, layers + 1, width, generator=random).add_(centres[labels, None]) for _ in range(2))
    lengths = torch.randint(8, 129, (rows,), generator=random)
    real = torch.arange(128) < lengths[:, None]
    return Latents(
        cls=cls,
        mean=mean,
        logits=cls[:, -1] @ centres.T / width**0.5,
        head_input=cls[:, -1].clone(),
        attention=torch.randn(rows, 128, generator=random).masked_fill(~real, -torch.inf).softmax(1),
        tokens=torch.randint(30_000, (rows, 128), generator=random).masked_fill(~real, -1).int(),
        lengths=lengths,
        log_probability=None,
    ), labels


def print_table(header, rows):
    print(Table("", "", header, [list(map(str, row)) for row in rows]).markdown(), flush=True)


def run_sections(description, *sections):
    """Run the sections named on the command line, or all of them."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(by_name))
    for name in parser.parse_args().sections or by_name:
        by_name[name]()
