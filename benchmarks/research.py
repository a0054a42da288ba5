"""The field's protocols and the paper's open questions, as the sweeps that a researcher would type.

python benchmarks/research.py [section ...]

Sweeps go under outputs/research, where a second run finds the jobs that have finished.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from common import print_table, run_sections

from latent_ood.cli import main as latent_ood
from latent_ood.metrics import paired_test
from latent_ood.reporting import tables
from latent_ood.reporting.runs import read_runs
from latent_ood.reporting.study import Study

WORK = Path("outputs/research")
OPEN_INTENT = ["experiment=open_intent", "in_dist=open_banking,open_oos", "known_classes=0.25,0.5,0.75"]
TUNING = ["backbone=minilm", "backbone.precision=bfloat16", "batch_size=64", "detector=fusion", "max_test=null"]
TASKS = {"imdb": "sst2", "sst2": "flickr30k", "clinc150": "trec", "banking77": "trec"}
"""Experiments, and the OOD-train set of each."""
ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.236)


def sweep(name, command, *overrides):
    latent_ood([command, "-m", *overrides, "logger=none", "layer_scan=false", f"hydra.sweep.dir={WORK / name}"])
    return read_runs(WORK / name)


def show(runs, *metrics):
    for metric in metrics:
        print(tables.main(Study(runs, objective=metric)).markdown())


def open_intent():
    runs = sweep("open_intent", "evaluate", *OPEN_INTENT, "backbone=mpnet,minilm", "seed=0,1,2,3,4")
    show(runs, "open_accuracy", "open_f1", "f1_known", "f1_open")


def open_intent_tuned():
    show(sweep("open_intent_tuned", "train", *OPEN_INTENT, *TUNING), "open_accuracy")


def losses():
    shared = ["experiment=banking77,clinc150", *TUNING, "head_learning_rate=5e-3"]
    runs = sweep("losses", "train", *shared, "loss=cross_entropy,cosine_margin,supervised_contrastive")
    runs += sweep("exposure", "train", *shared, "loss=outlier_exposure", "ood_train=trec")
    plain = {run["in_dist"]: run for run in runs if run["loss"] == "cross_entropy"}
    rows = defaultdict(list)
    for run in runs:
        other = plain[run["in_dist"]]
        ratio = (1 - run.mean("auroc")) / (1 - other.mean("auroc"))
        rows[run["loss"]].append(f"{100 * run.mean('auroc'):.2f} ({ratio:.2f}, p = {p_value(run, other):.2f})")
    print_table(["loss", *plain], [[loss, *cells] for loss, cells in rows.items()])


def p_value(run, other):
    return paired_test(*([one.inside, *one.outside.values()] for one in (run, other)))[2]


def beside_lilo(name, task, *overrides):
    settings = [f"experiment={task}", f"ood_train={TASKS[task]}", "max_train=1500", "max_test=500"]
    return sweep(f"{name}/{task}", "evaluate", *settings, *overrides)


def lilo():
    """Kernel LiLO's γ and the single layer are chosen on validation rows."""
    methods = {
        "LiLO": ["detector=lilo"],
        "LiLO, ℓ1": ["detector=lilo", "aggregation.objective=l1"],
        "kernel LiLO": ["detector=kernel_lilo", "aggregation.gamma=0.1,1,10"],
        "one layer": ["detector=l2", "aggregation=layer", "aggregation.layer=1,2,3,4,5,6"],
    }
    rows = defaultdict(list)
    for task in TASKS:
        for number, (name, overrides) in enumerate(methods.items()):
            *fixed, last = overrides
            if "," in last:
                tried = beside_lilo(f"lilo/{number}-validation", task, *overrides, "split=validation")
                key, best = last.partition("=")[0], max(tried, key=lambda run: run.mean("auroc"))
                last = f"{key}={best.about['overrides'][key]}"
            (run,) = beside_lilo(f"lilo/{number}", task, *fixed, last)
            if number == 0:
                plain = run
            rows[name].append(f"{100 * run.mean('auroc'):.1f}" + f" (p = {p_value(run, plain):.3f})" * (number > 0))
    print_table(["method", *TASKS], [[name, *cells] for name, cells in rows.items()])


def alpha():
    rows = []
    for task in TASKS:
        for pooling in ("cls", "mean"):
            shared = ["detector=mahalanobis", "aggregation=exponential", f"pooling={pooling}"]
            values = f"aggregation.alpha={','.join(map(str, ALPHAS))}"
            tried = beside_lilo(f"alpha/{pooling}-validation", task, *shared, values, "split=validation")
            best = ALPHAS[np.argmax([run.mean("auroc") for run in tried])]
            (run,) = beside_lilo(f"alpha/{pooling}", task, *shared, f"aggregation.alpha={best}")
            others = beside_lilo(f"alpha/{pooling}-others", task, shared[0], shared[2], "aggregation=mean,lilo")
            cells = [f"{100 * other.mean('auroc'):.1f} (p = {p_value(run, other):.3f})" for other in others]
            rows.append([f"{task}, {pooling}", best, f"{100 * run.mean('auroc'):.1f}", *cells])
    print_table(["task, pooling", "best α", "AUROC", "the layer mean", "LiLO's aggregate"], rows)


def hallucinations():
    detectors = "detector=fusion,wass_to_uniform,wass_combo,wass_to_data,sequence_log_probability"
    runs = sweep("hallucinations", "evaluate", "experiment=hallucination", detectors)
    runs += sweep(
        "hallucinations_alone", "evaluate", "experiment=hallucination", "detector=fusion", "meaning_model=null"
    )
    study = Study(runs)
    print(tables.of_task(study, study.variants)[0].markdown())


def hallucination_settings():
    """On all of the rows that are not reported. `wass_to_uniform` learns nothing, so it needs no reference."""
    shared = ["experiment=hallucination", "split=validation", "validation_share=0.98"]
    changes = ["", "backbone.count_prompt=true", "backbone.attention_layer=-1"]
    changes.append("backbone.attention_layer=-1 backbone.count_end=false")
    runs = [sweep(f"settings/{at}", "evaluate", *shared, *change.split())[0] for at, change in enumerate(changes)]
    print_table(["changed", "AUROC"], [[c, f"{run.mean('auroc'):.3f}"] for c, run in zip(changes, runs, strict=True)])


if __name__ == "__main__":
    run_sections(__doc__, open_intent, open_intent_tuned, losses, lilo, alpha, hallucinations, hallucination_settings)
