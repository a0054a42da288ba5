"""One function for each command. Each imports its own workflow, so that none waits for another's libraries."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from latent_ood.backbone.ranks import is_helper_rank
from latent_ood.cli import objects
from latent_ood.cli.folders import in_sweep, job_folder, sweep_folder
from latent_ood.cli.objects import path, plain
from latent_ood.cli.sweeps import Sweep, job_overrides
from latent_ood.compute.devices import best_device, chosen_device
from latent_ood.core.checks import checked
from latent_ood.core.errors import LatentOODError
from latent_ood.core.progress import JOB
from latent_ood.data.tables import rereadable
from latent_ood.encoders import Encoder
from latent_ood.guard import Guard, files
from latent_ood.presets import named
from latent_ood.storage import cache as latent_cache
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output
from latent_ood.workflows.selection import Selection

if TYPE_CHECKING:
    from latent_ood.workflows.evaluate import Evaluation


def evaluate(config: DictConfig, sweep: Sweep) -> float:
    objects.detector(config)  # A mistake in it shows before a model is looked for.
    return _measured(config, sweep, _evaluation(config, *objects.rows_and_encoder(config)))


def _evaluation(config: DictConfig, selection: Selection, encoder: Encoder) -> "Evaluation":
    from latent_ood.reporting.runs import Metric
    from latent_ood.workflows.benchmark import Task
    from latent_ood.workflows.evaluate import Evaluation, Method

    checked("objective", config.objective, Metric)
    detector, for_validation = objects.detector(config), None
    if config.ood_validation is not None:
        for_validation = [objects.source("ood_validation", name) for name in objects.names(config.ood_validation)]
    sources = (
        objects.ood_test(config, selection),
        objects.ood_train(config),
        objects.optional_source(config, "traffic"),
    )
    return Evaluation(
        Task(selection, *sources, config.max_train, config.max_test, config.contamination, for_validation),
        encoder,
        Method(detector, *objects.detector_names(config), plain(config.detector)),
        best_device(plain(config.trainer)),
        checked("layer_scan", config.layer_scan, bool),
        config.read,
        config.false_rejection_rate,
        objects.meaning_encoder(config, detector),
    )


def _measured(config: DictConfig, sweep: Sweep, evaluation: "Evaluation") -> float:
    """Run it, unless the sweep's folder has its results, and return its objective."""
    from latent_ood.reporting import dashboard, report, runs, tables
    from latent_ood.reporting.study import Study

    board, folder = dashboard.Dashboard(**plain(config.logger)), job_folder()
    with _claimed(Output(folder, kinds.RESULTS), config, overwrite=True):
        if not in_sweep():
            Output(folder, kinds.REPORT).check()
        earlier = runs.finished_run(sweep_folder(), evaluation.key) if in_sweep() else None
        run = earlier or evaluation.run()
        run.about.update(sweep=sweep.name, overrides=job_overrides(), objective=config.objective)
        run.write(folder)
        runs.forget_failure(folder)
    if run[config.objective] is None:
        raise LatentOODError(
            f"This task has no {config.objective}: it needs labels, and for an open class known_classes=, ood_label= "
            f"or false_rejection_rate=. Its other results are in {folder}."
        )
    if not earlier:
        board.log_run(run, plain(config), *((sweep_folder(), f"sweep-{sweep.name}") if in_sweep() else (folder, None)))
    if in_sweep():
        already = " (finished earlier)" * bool(earlier)
        print(f"{JOB.get()}{run.title}: {runs.HEADINGS[config.objective]} {run.mean(config.objective):.4f}{already}")
    else:
        report.write(Study([run]), folder)
        tables.of_run(run).show()
        print(f"Results and report.html are in {folder}")
    return run.mean(config.objective)


def report(config: DictConfig, _: Sweep) -> None:
    from latent_ood.reporting import report, tables
    from latent_ood.reporting.runs import Metric, read_failures, read_runs
    from latent_ood.reporting.study import Study

    folder, output = path(config, "runs"), path(config, "runs" if config.output is None else "output")
    if not (runs := read_runs(folder)):
        raise LatentOODError(f"runs {str(config.runs)!r} holds no finished run of evaluate.")
    objective = None if config.objective is None else checked("objective", config.objective, Metric)
    study = Study(runs, read_failures(folder), objective, config.baseline)
    study.require_baseline()
    report.write(study, output)
    merged = Output(output, kinds.RESULTS).check(names=())
    if "run.json" not in merged and ("results.csv" in merged or not (output / "results.csv").exists()):
        study.write_results(output)  # A run's own results stay, as does a file of the user's.
    for table in tables.leading(study):
        table.show()
    print(f"Wrote {output / 'report.html'}")


def train(config: DictConfig, sweep: Sweep) -> float | None:
    selection = objects.selection(config)
    checkpoint = objects.checkpoint(config, selection)

    from latent_ood.backbone.finetune import Recipe
    from latent_ood.backbone.losses import Loss
    from latent_ood.reporting.dashboard import Dashboard
    from latent_ood.reporting.runs import forget_failure
    from latent_ood.workflows.train import Training

    recipe = Recipe(**{field.name: config[field.name] for field in fields(Recipe)})
    output, trainer = Output(path(config, "output"), kinds.MODEL), plain(config.trainer)
    loss = named.instance("loss", plain(config.loss), Loss)
    outliers = objects.ood_train(config) if loss.needs_outliers else None
    divided = bool(outliers and outliers in objects.ood_test(config, selection))
    training = Training(
        selection, checkpoint, recipe, loss, output, config.max_train, config.max_test, trainer, outliers, divided
    )
    if "detector" in config:  # Refuse a task that cannot be measured now, and not after the training.
        _evaluation(config, selection, objects.cached_encoder(config, checkpoint)).task.ood_sets(
            selection.classes(None)
        )
    outcome = training.done_in([output.given, *sorted(sweep_folder().glob("*/model"))]) if in_sweep() else None
    if outcome is None or (outcome.output != output.given and output.folder.parent != job_folder()):
        board = Dashboard(mode="disabled") if is_helper_rank(trainer) else Dashboard(**plain(config.logger))
        group = f"sweep-{sweep.name}" if in_sweep() else None
        with _claimed(output, config), board.training(plain(config), job_folder(), group) as logger:
            outcome = training.run(logger)
            if logger:
                logger.log_metrics(outcome.measured)
    print(outcome)
    if "detector" in config:
        encoder = objects.cached_encoder(config, training.saved_in(outcome.output))
        return _measured(config, sweep, _evaluation(config, selection, encoder))
    forget_failure(job_folder())
    return outcome.measured.get(f"{selection.split}/accuracy")


def fit(config: DictConfig, _: Sweep) -> None:
    output = Output(path(config, "output"), kinds.GUARD)
    with _claimed(output, config):
        detector = objects.detector(config)
        selection, encoder = objects.rows_and_encoder(config)

        from latent_ood.workflows.fit import Fitting

        guard = Fitting(
            selection,
            encoder,
            detector,
            config.false_rejection_rate,
            chosen_device(config.device, plain(config.trainer)),
            objects.optional_source(config, "calibration"),
            config.unseen,
            objects.optional_source(config, "ood_train"),
            objects.optional_source(config, "traffic"),
            config.max_train,
            config.read,
            objects.meaning_encoder(config, detector),
        ).run()
        _save(guard, output, config)


def calibrate(config: DictConfig, _: Sweep) -> None:
    source, output = path(config, "input"), Output(path(config, "output"), kinds.GUARD)
    with _claimed(output, config):
        rate, layout = config.false_rejection_rate, objects.layout_options(config)
        _save(_load(config).recalibrated(rereadable(source), false_rejection_rate=rate, **layout), output, config)


def score(config: DictConfig, _: Sweep) -> None:
    from latent_ood.workflows.score import destination, score_file

    source, output = rereadable(path(config, "input")), path(config, "output")
    with destination(source, output) as target:
        guard = _load(config).recalibrated(false_rejection_rate=config.false_rejection_rate)
        layout = guard.layout(**objects.layout_options(config))
        summary = score_file(guard, source, target, layout, config.nearest, str(config.column_prefix or ""))
    if target is None:
        print(summary, file=sys.stderr)
    else:
        print(f"{summary}\nWrote {summary.rows:,} rows to {output}")


def cache(config: DictConfig, _: Sweep) -> None:
    root = latent_cache.cache_root(config.cache_dir)
    if checked("clear", config["clear"], bool):
        latent_cache.clear(root)
    sizes = ", ".join(f"{size / 1e6:,.1f} MB of {section}" for section, size in latent_cache.usage(root).items())
    print(f"{root} holds {sizes}.")


def _load(config: DictConfig) -> Guard:
    model = config.backbone
    return Guard.load(
        path(config, "guard"),
        backbone=model.name,
        device=config.device,
        trust_remote_code=model.trust_remote_code,
        trusted_classes=objects.names(config.trusted_classes),
    )


def _claimed(output: Output, config: DictConfig, overwrite: bool = False) -> AbstractContextManager[Any]:
    """Of the processes that share one job, only the first writes."""
    if is_helper_rank(plain(config.get("trainer"))):
        return nullcontext()
    return output.claimed(overwrite or config.overwrite)


def _save(guard: Guard, output: Output, config: DictConfig) -> None:
    calibrated, bundle = guard.calibrated, checked("bundle_model", config.bundle_model, bool)
    files.save(output, guard.parts, bundle)
    classes = f" of {len(guard.classes)} classes" if guard.classes else ""
    print(
        f"Saved a guard to {output.given}: {type(calibrated.detector).__name__} on {len(calibrated.reference_):,} "
        f"{guard.inputs.takes}{classes}.\n{guard.threshold_account}"
    )
