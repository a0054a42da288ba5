"""Each feature beside its fastest peer. Run it on an otherwise idle machine.

python benchmarks/speed.py [section ...]
"""

import functools
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from statistics import geometric_mean, median

import baselines
import numpy as np
import torch
from common import CACHE, DISTILBERT, MINILM, corpus, print_table, run_sections, seconds, synthetic
from omegaconf import OmegaConf
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from latent_ood import Backbone, Guard, LatentModule, detectors
from latent_ood.compute.devices import best_device
from latent_ood.compute.products import inner
from latent_ood.core.conf import CONF

TEXTS = {"imdb": 64, "newsgroups": 96, "sst2": 600, "clinc150": 1200}
BATCH_SIZES = {"imdb": (1, 2, 4), "newsgroups": (1, 2, 4), "sst2": (32, 64, 128), "clinc150": (64, 128, 256)}
COMPARISON = ["work", "beside", "ours, s", "theirs, s", "times as fast"]


def compared(work, peer, ours, theirs):
    return [work, peer, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}"]


def sample(name):
    return corpus(name, "test", TEXTS[name] * (20 if torch.cuda.is_available() else 1), seed=7).texts


@functools.cache
def sorted_loop(name):
    """The time of the length-sorted loop at its best batch size."""
    plain, texts = baselines.PlainTransformers(DISTILBERT), sample(name)
    plain.states(texts[:4], 4, False)
    sizes = (32, 128, 512) if torch.cuda.is_available() else BATCH_SIZES[name]
    return min(seconds(functools.partial(plain.states, texts, size, True), 1) for size in sizes)


def extraction():
    x, weight = torch.randn(1024, 768, device=best_device()), torch.randn(3072, 768, device=best_device())
    rates = [
        2 * x.numel() * len(weight) / seconds(work, 30) for work in (lambda: x @ weight.T, lambda: inner(x, weight))
    ]
    print(
        f"Matrix products: {rates[0] / 1e9:.0f} GFLOP/s through torch's default, {rates[1] / 1e9:.0f} through ours.\n"
    )
    plain, module, rows = baselines.PlainTransformers(DISTILBERT), LatentModule.from_pretrained(DISTILBERT), {}
    module.extract(["Warming up."])
    for name in TEXTS:
        texts, found = sample(name), {}
        ours = seconds(lambda texts=texts, found=found: found.update(ours=module.extract(texts)), 2)
        usual = seconds(lambda texts=texts, found=found: found.update(plain=plain.states(texts, 8, False)), 1)
        torch.testing.assert_close(
            torch.stack([found["ours"].cls, found["ours"].mean], 2), found["plain"], atol=1e-4, rtol=0
        )
        tokens = found["ours"].lengths.double()
        rate = float((6 * (24 * 768**2 * tokens + 4 * 768 * tokens**2)).sum()) / ours
        rows[name] = [len(texts) / ours, usual / ours, sorted_loop(name) / ours, rate / rates[0], rate / max(rates)]
    rows["geometric mean"] = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    print_table(
        ["corpus", "texts/s", "× file order", "× sorted", "of torch's product rate", "of the best rate"],
        [[name, f"{a:.0f}", f"{b:.2f}", f"{c:.2f}", f"{d:.0%}", f"{e:.0%}"] for name, (a, b, c, d, e) in rows.items()],
    )


def profile():
    """Where extraction's time goes, on imdb."""
    module, texts = LatentModule.from_pretrained(DISTILBERT), sample("imdb")
    module.extract(texts[:2])
    with torch.profiler.profile() as profiler:
        total = seconds(lambda: module.extract(texts), 1)
    kinds = {"linear layers": "linear|addmm", "attention": "attention", "activations and norms": "gelu|norm|relu"}
    events = profiler.key_averages()
    times = (sum(e.self_cpu_time_total for e in events if re.search(names, e.key)) for names in kinds.values())
    print_table(list(kinds), [[f"{time / 1e6 / total:.0%}" for time in times]])


def fast():
    backbone, rows = Backbone(DISTILBERT, **OmegaConf.load(CONF / "experiment/fast.yaml").backbone), []
    for name, count in (("imdb", 1500), ("sst2", 4000)):
        guard, texts = (
            Guard.fit(corpus(name, "train", count), backbone=backbone, read="start", unseen=True, cache_dir=CACHE),
            sample(name),
        )
        ours = seconds(functools.partial(guard, texts))
        rows.append(
            compared(f"verdicts with experiment=fast, {name}", "the sorted loop at full depth", ours, sorted_loop(name))
        )
    print_table(COMPARISON, rows)


def distances():
    peer, rows = baselines.pytorch_ood(), []
    for classes in (2, 150):
        (reference, y), (test, _) = synthetic(25_000, 1, 768, classes, 0), synthetic(10_000, 1, 768, classes, 1)
        z, t = reference.cls[:, 1].contiguous(), test.cls[:, 1].contiguous()

        def ours(kind, reference=reference, y=y, test=test, **options):
            detector = kind(**{"aggregation": "last", "pooling": "cls"} | options).to(best_device())
            return seconds(lambda: detector.fit(reference, y, test[:2000]).score(test))

        if peer:
            theirs = seconds(lambda z=z, y=y, t=t: peer.Mahalanobis(None).fit_features(z, y).predict_features(t))
            rows.append(compared(f"Mahalanobis, {classes} classes", "pytorch-ood", ours(detectors.Mahalanobis), theirs))
        if classes > 2:
            continue
        z, t, labels, predicted = z.numpy(), t.numpy(), y.numpy(), test.logits.argmax(1).numpy()
        theirs = seconds(
            lambda z=z, t=t: NearestNeighbors(n_neighbors=1, n_jobs=-1).fit(normalize(z)).kneighbors(normalize(t)), 2
        )
        rows.append(compared("kNN", "scikit-learn", ours(detectors.KNN), theirs))
        theirs = seconds(functools.partial(baselines.numpy_irw, z, labels, t, predicted))
        rows.append(compared("IRW", "NumPy, with sorted projections", ours(detectors.IRW), theirs))
        theirs = 40 * seconds(lambda z=z, t=t: cdist(t[:250], z).mean(1), 1)
        rows.append(compared("l2", "SciPy's cdist, scaled from 250 rows", ours(detectors.L2), theirs))
        rows.append(compared("LiLO", "the same", ours(detectors.L2, aggregation="lilo"), theirs))

    reference, test = (
        replace(synthetic(count, 1, 8, 2, seed)[0], logits=None) for seed, count in enumerate((2000, 1000))
    )
    lists = [
        [row[:n].numpy() for row, n in zip(part.attention, part.lengths, strict=True)] for part in (reference, test)
    ]
    np.testing.assert_allclose(
        detectors.WassToData().fit(reference).score(test), baselines.numpy_wass_to_data(*lists), atol=1e-4
    )
    ours_time = seconds(lambda: detectors.WassToData().fit(reference).score(test))
    theirs = seconds(lambda: baselines.numpy_wass_to_data(*lists), 1)
    print_table(
        COMPARISON, [*rows, compared("wass_to_data, 2,000 × 1,000", "a NumPy loop over pairs", ours_time, theirs)]
    )


def latency():
    plain, texts, rows = baselines.PlainTransformers(MINILM, "AutoModel"), sample("clinc150")[:600], []
    for count in (1500, 15_000):
        with tempfile.TemporaryDirectory() as folder:
            Guard.fit(corpus("clinc150", "train", count), cache_dir=CACHE).save(folder)
            guard = Guard.load(folder)
        own, bare_passes = [], []
        for start in range(0, len(texts), 50):  # In turns, so that a slow spell of the machine falls on both.
            turn = texts[start : start + 50]
            own += [seconds(functools.partial(guard, [text]), 1) for text in turn]
            with torch.inference_mode():
                bare_passes += [seconds(functools.partial(plain.model, **plain.tokenized([text])), 1) for text in turn]
        ours, bare = median(own), median(bare_passes)
        rows.append([f"{count:,}", f"{1000 * ours:.2f}", f"{1000 * bare:.2f}", f"{ours / bare:.2f}"])
    print_table(["rows given to fit", "one text to a verdict, ms", "bare forward pass, ms", "ratio"], rows)


def commands():
    def timed(*arguments, repeats=3, check=True):
        with tempfile.TemporaryDirectory() as folder:
            run = functools.partial(
                subprocess.run, [sys.executable, *arguments], capture_output=True, cwd=folder, check=check
            )
            return seconds(run, repeats)

    evaluate, torch_import = ["-m", "latent_ood", "evaluate"], timed("-c", "import torch")
    rows = [
        compared("evaluate --help", "import torch", timed(*evaluate, "--help"), torch_import),
        compared("a mistyped override", "import torch", timed(*evaluate, "detectr=knn", check=False), torch_import),
    ]
    print_table(COMPARISON, rows)
    warm = [*evaluate, "experiment=imdb", "max_train=2000", "aggregation=exponential"]
    one, sweep = timed(*warm), timed(*warm, "-m", "aggregation.alpha=range(0.001,0.3,0.006)", repeats=1)
    print(f"One warm run takes {one:.1f} s, and a sweep over 50 values of α {sweep:.1f} s: {sweep / one:.1f} times.\n")


if __name__ == "__main__":
    run_sections(__doc__, extraction, profile, fast, distances, latency, commands)
