"""Every detector on six tasks and three seeds, and fusion's error beside the best of the others.

    python benchmarks/quality.py --work outputs/quality

Corpora come from $LATENT_OOD_DATA or the hub. Finished models and sweeps under --work are reused.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import print_table
from scipy.stats import gmean

from latent_ood.cli import main as latent_ood
from latent_ood.reporting.runs import read_runs

ANY_BACKBONE = "fusion,avg_avg,irw,l2,wass_to_uniform,wass_to_data,wass_combo,length,tfidf"
WITH_A_HEAD = ",msp,energy,max_logit,entropy,vim"
ON_FOUR_VIEWS = [
    "detector=mahalanobis,normalized_mahalanobis,relative_mahalanobis,knn",
    "aggregation=mean,last",
    "pooling=cls,mean",
]
RECIPE = ["loss=cross_entropy", "epochs=3", "batch_size=64", "learning_rate=1e-4", "head_learning_rate=5e-3"]
PAPERS_BEST = "mahalanobis (mean, cls)"


@dataclass(frozen=True)
class Task:
    name: str
    experiment: str
    ood_train: str
    """For LiLO alone."""
    head: bool = False
    tuned: bool = False


TASKS = [
    Task("imdb", "imdb", "sst2", head=True),
    Task("sst2", "sst2", "flickr30k", head=True),
    Task("clinc150 frozen", "clinc150", "trec"),
    Task("clinc150 tuned", "clinc150", "trec", head=True, tuned=True),
    Task("banking77 frozen", "banking77", "trec"),
    Task("banking77 tuned", "banking77", "trec", head=True, tuned=True),
]


def run_task(task, seed, work):
    shared = [f"experiment={task.experiment}", f"seed={seed}", "logger=none"]
    if task.tuned:
        model = work / "models" / f"{task.experiment}-{seed}"
        if not model.exists():
            latent_ood(["train", *shared, *RECIPE, f"output={model}", f"hydra.run.dir={work / 'training'}"])
        shared.append(f"backbone.name={model}")
    folder = work / task.name.replace(" ", "-") / str(seed)
    sweeps = {
        "detectors": [f"detector={ANY_BACKBONE}{WITH_A_HEAD * task.head}"],
        "views": ON_FOUR_VIEWS,
        "lilo": ["detector=lilo", f"ood_train={task.ood_train}"],
    }
    for name, overrides in sweeps.items():
        if not (folder / name / "report.html").exists():
            latent_ood(["evaluate", "-m", *shared, *overrides, "layer_scan=false", f"hydra.sweep.dir={folder / name}"])
    return read_runs(folder)


def resampled_errors(runs, task_number, draws=1000):
    """1 − AUROC for bootstrap draws of the test rows. Every detector and seed of a task gets the same draws."""
    errors = np.zeros(draws)
    for run in runs:
        random = np.random.default_rng(task_number)
        inside = run.inside.numpy()
        order = inside.argsort()
        counts = random.multinomial(len(inside), np.full(len(inside), 1 / len(inside)), draws)[:, order]
        below = np.pad(counts.cumsum(1), ((0, 0), (1, 0))) / len(inside)
        for scores in run.outside.values():
            left, right = (np.searchsorted(inside[order], scores.numpy(), side) for side in ("left", "right"))
            weights = random.multinomial(len(scores), np.full(len(scores), 1 / len(scores)), draws) / len(scores)
            errors += (1 - ((below[:, left] + below[:, right]) / 2 * weights).sum(1)) / len(run.outside)
    return errors / len(runs)


def error(runs):
    return 1 - np.mean([run.mean("auroc") for run in runs])


def with_interval(value, draws, digits):
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def summarise(results):
    rows, ratios = [], defaultdict(list)
    for number, (task, methods) in enumerate(results.items()):
        best = min((name for name in methods if name != "fusion"), key=lambda name: error(methods[name]))
        shown = {role: methods[name] for role, name in (("fusion", "fusion"), ("paper", PAPERS_BEST), ("best", best))}
        draws = {role: resampled_errors(runs, number) for role, runs in shown.items()}
        cells = [with_interval(100 * (1 - error(shown[role])), 100 * (1 - draws[role]), 2) for role in shown]
        for role in ("paper", "best"):
            ratios[role].append((error(shown["fusion"]) / error(shown[role]), draws["fusion"] / draws[role]))
        rows.append([task, *cells, best, *(f"{found[-1][0]:.2f}" for found in ratios.values())])
    means = [with_interval(*(gmean(part) for part in zip(*found, strict=True)), 2) for found in ratios.values()]
    rows.append(["geometric mean", "", "", "", "", *means])
    header = ["task", "fusion", "paper's best", "best other", "which", "error / paper's", "error / best other's"]
    print_table(header, rows)

    cells = defaultdict(dict)
    for task, methods in results.items():
        for name, runs in methods.items():
            areas = [100 * run.mean("auroc") for run in runs]
            cells["lilo" if name.startswith("lilo") else name][task] = (
                f"{np.mean(areas):.1f} ± {np.std(areas, ddof=len(areas) > 1):.1f}"
            )
    rows = [[name, *(found.get(task, "") for task in results)] for name, found in cells.items()]
    print_table(["detector", *results], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, default=Path("outputs/quality"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", default=[task.name for task in TASKS])
    options = parser.parse_args()
    results = defaultdict(lambda: defaultdict(list))
    for task in (task for task in TASKS if task.name in options.tasks):
        for seed in range(options.seeds):
            for run in run_task(task, seed, options.work.resolve()):
                results[task.name][run.title].append(run)
    summarise(results)


if __name__ == "__main__":
    main()
