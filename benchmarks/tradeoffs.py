"""What fewer layers, fewer tokens and lower precision cost in AUROC, and save in time.

python benchmarks/tradeoffs.py docs/images/tradeoffs.png
"""

import sys
from dataclasses import replace
from statistics import fmean

import torch
from common import CACHE, DISTILBERT, LIBRARY, MINILM, print_table, seconds, source
from matplotlib.figure import Figure

from latent_ood import Backbone
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.encoder import LatentEncoder
from latent_ood.compute.devices import best_device
from latent_ood.detectors import Fusion, Mahalanobis
from latent_ood.encoders import CachedEncoder
from latent_ood.metrics import auroc
from latent_ood.workflows.benchmark import Benchmark
from latent_ood.workflows.selection import Selection

# The model, the rows of the experiment of that name, the texts timed, and the lengths tried.
TASKS = {
    "imdb": (DISTILBERT, 1500, 500, 24, (None, 128, 64)),
    "sst2": (DISTILBERT, 4000, 1000, 250, (None,)),
    "clinc150": (MINILM, None, None, 1000, (None,)),
}
DEPTHS = (6, 4, 3, 2, 1)


def area(detector, benchmark, backbone, depth):
    """Stopping early leaves the earlier states as they are, so one full pass serves every depth."""
    encoder = CachedEncoder(Checkpoint.find(backbone), CACHE)
    encoder.prepare(benchmark.texts)

    def latents(rows):
        full = encoder.encode(rows.texts)
        return (
            full
            if depth == 6
            else replace(full, cls=full.cls[:, : depth + 1], mean=full.mean[:, : depth + 1], logits=None)
        )

    inside = detector.fit(latents(benchmark.reference), benchmark.reference.labels).score(latents(benchmark.inside))
    return 100 * fmean(auroc(inside, detector.score(latents(rows))) for rows in benchmark.outside.values())


def cost(backbone, texts):
    encoder = LatentEncoder(Checkpoint.find(backbone)).place(best_device())
    return seconds(lambda: encoder.encode(texts), 2)


def main(picture):
    figure, rows = Figure(figsize=(10, 3.2), layout="constrained"), []
    for axes, (name, (model, max_train, max_test, timed, lengths)) in zip(
        figure.subplots(1, 3), TASKS.items(), strict=True
    ):
        full, ood = Backbone(model), [source(other) for other in source(name).ood_test]
        benchmark = Benchmark.draw(
            Selection(LIBRARY, source(name)), Checkpoint.find(full), None, ood, max_train, max_test
        )
        texts = benchmark.inside.sample(timed, 0).texts
        whole, baseline = cost(full, texts), area(Mahalanobis(), benchmark, full, 6)
        axes.axhline(baseline, color="grey", linestyle=":", label="Mahalanobis, full pass")
        rows.append([name, "Mahalanobis, full pass", "1.00", f"{baseline:.1f}", *[""] * (len(DEPTHS) - 1)])
        for length in lengths:
            backbone = replace(full, max_length=length)
            costs = [cost(replace(backbone, depth=depth), texts) / whole for depth in DEPTHS]
            areas = [area(Fusion(), benchmark, backbone, depth) for depth in DEPTHS]
            axes.plot(costs, areas, marker="o", label=f"fusion, {length or 512} tokens")
            for depth, *point in zip(DEPTHS, costs, areas, strict=True):
                axes.annotate(str(depth), point, xytext=(3, -10), textcoords="offset points", fontsize=8)
            rows.append(
                [name, f"fusion, {length or 512} tokens", f"{costs[0]:.2f}", *(f"{value:.1f}" for value in areas)]
            )
        if name != "sst2":
            rough = replace(backbone, precision="bfloat16")
            cells = [f"{cost(rough, texts) / whole:.2f}", f"{area(Fusion(), benchmark, rough, 6):.1f}"]
            rows.append([name, "the same in bfloat16", *cells, *[""] * (len(DEPTHS) - 1)])
        axes.set(title=name, xlabel="time, as a share of the full pass", ylabel="AUROC, %")
        axes.margins(0.08)
        axes.legend(fontsize=8, loc="lower right")
    figure.savefig(picture, dpi=110)
    print_table(["task", "setting", "time at 6 layers", *(f"{depth} layers" for depth in DEPTHS)], rows)


if __name__ == "__main__":
    with torch.no_grad():
        main(sys.argv[1])
