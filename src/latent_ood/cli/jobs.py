"""One function for each command. Each imports its own workflow, so that none waits for another's libraries."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.utils import get_class
from omegaconf import DictConfig

from latent_ood import cache as latent_cache
from latent_ood.cli import objects
from latent_ood.cli.objects import path, plain
from latent_ood.cli.sweeps import in_sweep, job_folder, job_overrides, sweep_folder
from latent_ood.errors import LatentOODError, choice, first_line, flag

if TYPE_CHECKING:
    from latent_ood.guard import Guard


def evaluate(config: DictConfig, sweep: str) -> float:
    detector, checkpoint = objects.detector(config), objects.checkpoint(config)
    selection = objects.selection(config, checkpoint.translates)
    if config.ood_test is not None:
        ood_test = objects.names(config.ood_test)
    else:
        ood_test = [
            name for name in selection.source.ood_test if name != selection.source.name and not selection.ood_flags
        ]
    sources = [objects.source("ood_test", name) for name in ood_test]
    ood_train = objects.optional_source(config, "ood_train")

    from latent_ood.reporting import dashboard, report, tables
    from latent_ood.reporting.runs import METRICS, Study
    from latent_ood.workflows.evaluate import Evaluation, Method

    objective = choice("objective", config.objective, METRICS)
    board = dashboard.Dashboard(**plain(config.logger))
    run = Evaluation(
        selection,
        checkpoint,
        Method(detector, *objects.detector_names(config)),
        sources,
        ood_train,
        config.max_train,
        config.max_test,
        flag("layer_scan", config.layer_scan),
        plain(config.trainer),
    ).run(selection.library.cache_root)
    folder = job_folder()
    run.about.update(sweep=sweep, overrides=job_overrides())
    run.write(folder)
    if in_sweep():
        board.log_run(run, plain(config), sweep_folder(), group=f"sweep-{sweep}")
        print(f"{run.title}: AUROC {run.mean('auroc'):.4f}")
    else:
        board.log_run(run, plain(config), folder)
        report.write(Study([run]), folder)
        tables.show(tables.of_run(run))
        print(f"Results and report.html are in {folder}")
    return run.mean(objective)


def merge_sweep(config: DictConfig, folder: Path, sweep: str, failed: Sequence[dict[str, str]]) -> int:
    """Write what a sweep's jobs share; return how many of them finished."""
    from latent_ood.reporting import dashboard, report, tables
    from latent_ood.reporting.runs import Study, read_runs

    runs = [run for run in read_runs(folder) if run.about["sweep"] == sweep]
    if runs:
        study = Study(runs, failed)
        study.write_results(folder)
        report.write(study, folder)
        dashboard.Dashboard(**plain(config.logger)).log_summary(study, folder, group=f"sweep-{sweep}")
        tables.show(tables.auroc_by_set(study))
        print(f"The merged results.csv and report.html are in {folder}")
    return len(runs)


def report(config: DictConfig, _: str) -> None:
    from latent_ood.reporting import report, tables
    from latent_ood.reporting.runs import Study, read_runs

    runs, output = read_runs(path(config.runs)), path(config.output or config.runs)
    if not runs:
        raise LatentOODError(f"runs {str(config.runs)!r} holds no finished run of evaluate.")
    study = Study(runs)
    if not (output / "results.csv").exists():
        study.write_results(output)
    report.write(study, output)
    tables.show(tables.auroc_by_set(study))
    print(f"Wrote {output / 'report.html'}")


def train(config: DictConfig, sweep: str) -> float | None:
    checkpoint, selection = objects.checkpoint(config), objects.selection(config, translates=False)

    from latent_ood.backbone.finetune import Recipe
    from latent_ood.extraction import is_helper_rank
    from latent_ood.reporting.dashboard import Dashboard
    from latent_ood.workflows.train import Training

    recipe = Recipe(**{field.name: config[field.name] for field in fields(Recipe)})
    output, trainer = path(config.output), plain(config.trainer)
    training = Training(
        selection, checkpoint, recipe, output, config.overwrite, config.max_train, config.max_test, trainer
    )
    board = Dashboard(mode="disabled") if is_helper_rank(trainer) else Dashboard(**plain(config.logger))
    with board.training(plain(config), job_folder(), f"sweep-{sweep}" if in_sweep() else None) as logger:
        tested = training.run(logger)
        if logger:
            logger.log_metrics(tested)
    if tested:
        accuracy, f1, rows = (tested[f"test/{name}"] for name in ("accuracy", "f1", "rows"))
        print(f"Test accuracy {accuracy:.4f} and F1 {f1:.4f} on {rows:,} rows.")
    print(f"The model is in {output}. Use it with backbone.name={output}")
    return tested.get("test/accuracy")


def fit(config: DictConfig, _: str) -> None:
    detector, checkpoint = objects.detector(config), objects.checkpoint(config)
    selection = objects.selection(config, checkpoint.translates)

    from latent_ood.workflows.fit import Fitting, check_output

    check_output(path(config.output), config.overwrite)
    guard = Fitting(
        selection,
        checkpoint,
        detector,
        config.false_rejection_rate,
        objects.optional_source(config, "calibration"),
        config.unseen,
        objects.optional_source(config, "ood_train"),
        config.max_train,
        plain(config.trainer),
    ).run(selection.library.cache_root)
    _save(guard, path(config.output))


def calibrate(config: DictConfig, _: str) -> None:
    from latent_ood.workflows.fit import check_output

    check_output(path(config.output), config.overwrite)
    rate, layout = config.false_rejection_rate, objects.layout_options(config)
    _save(_load(config).recalibrated(path(config.input), false_rejection_rate=rate, **layout), path(config.output))


def score(config: DictConfig, _: str) -> None:
    from latent_ood.workflows.score import check_paths, score_file

    source, output = path(config.input), path(config.output)
    check_paths(source, output)
    guard = _load(config).recalibrated(false_rejection_rate=config.false_rejection_rate)
    layout = guard.layout(**objects.layout_options(config))
    summary = score_file(guard, source, output, layout, config.nearest, str(config.column_prefix or ""))
    print(f"{summary}\nWrote {summary.rows:,} rows to {output}")


def cache(config: DictConfig, _: str) -> None:
    root = latent_cache.cache_root(config.cache_dir)
    if flag("clear", config["clear"]):
        latent_cache.clear(root)
    sizes = ", ".join(f"{size / 1e6:,.1f} MB of {section}" for section, size in latent_cache.usage(root).items())
    print(f"{root} holds {sizes}.")


def _load(config: DictConfig) -> "Guard":
    from latent_ood.guard import Guard

    try:
        trusted = [get_class(name) for name in objects.names(config.trusted_classes)]
    except (ImportError, ValueError) as error:
        raise LatentOODError(f"trusted_classes cannot be imported: {first_line(error)}.") from error
    model = config.backbone
    return Guard.load(
        path(config.guard), backbone=model.name, trust_remote_code=model.trust_remote_code, trusted_classes=trusted
    )


def _save(guard: "Guard", output: Path) -> None:
    guard.save(output)
    state = guard.state
    classes = f" of {len(state.explainer.names_)} classes" if state.explainer.names_ else ""
    print(
        f"Saved a guard to {output}: {type(state.detector).__name__} on {len(state.explainer.rows_):,} texts{classes}, "
        f"calibrated on {len(state.calibration):,} others to reject {state.false_rejection_rate:.1%} of such texts."
    )
