"""One function for each command. Each imports its own workflow, so that none waits for another's libraries."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import Any

from omegaconf import DictConfig

from latent_ood.backbone.ranks import is_helper_rank
from latent_ood.cli import objects
from latent_ood.cli.folders import in_sweep, job_folder, sweep_folder
from latent_ood.cli.objects import path, plain
from latent_ood.cli.sweeps import job_overrides
from latent_ood.compute.devices import best_device, chosen_device
from latent_ood.core.checks import checked
from latent_ood.core.errors import LatentOODError
from latent_ood.data.tables import rereadable
from latent_ood.guard import Guard, files
from latent_ood.presets import named
from latent_ood.storage import cache as latent_cache
from latent_ood.storage import kinds
from latent_ood.storage.outputs import Output


def evaluate(config: DictConfig, sweep: str) -> float:
    detector = objects.detector(config)
    selection, encoder = objects.rows_and_encoder(config)
    if config.ood_test is not None:
        ood_test = objects.names(config.ood_test)
    elif not encoder.reads_texts or selection.ood_flags or config.ood_label not in (None, "none"):
        ood_test = []  # The presets hold texts, and a source that marks its own OOD rows needs none of them.
    else:
        ood_test = [name for name in selection.source.ood_test if name != selection.source.name]
    sources = [objects.source("ood_test", name) for name in ood_test]
    ood_train = objects.optional_source(config, "ood_train")

    from latent_ood.reporting import dashboard, report, tables
    from latent_ood.reporting.runs import Metric, Study
    from latent_ood.workflows.evaluate import Evaluation, Method

    objective = checked("objective", config.objective, Metric)
    board = dashboard.Dashboard(**plain(config.logger))
    evaluation = Evaluation(
        selection,
        encoder,
        Method(detector, *objects.detector_names(config)),
        best_device(plain(config.trainer)),
        sources,
        ood_train,
        config.max_train,
        config.max_test,
        checked("layer_scan", config.layer_scan, bool),
        objects.optional_source(config, "traffic"),
        config.read,
    )
    folder = job_folder()
    with _claimed(Output(folder, kinds.RESULTS), config):
        if not in_sweep():
            Output(folder, kinds.REPORT).check()
        run = evaluation.run()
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


def report(config: DictConfig, _: str) -> None:
    from latent_ood.reporting import report, tables
    from latent_ood.reporting.runs import Study, read_runs

    runs, output = read_runs(path(config, "runs")), path(config, "runs" if config.output is None else "output")
    if not runs:
        raise LatentOODError(f"runs {str(config.runs)!r} holds no finished run of evaluate.")
    study = Study(runs)
    report.write(study, output)
    if not (output / "results.csv").exists():
        study.write_results(output)
    tables.show(tables.auroc_by_set(study))
    print(f"Wrote {output / 'report.html'}")


def train(config: DictConfig, sweep: str) -> float | None:
    selection = objects.selection(config)
    checkpoint = objects.checkpoint(config, selection)

    from latent_ood.backbone.finetune import Recipe
    from latent_ood.backbone.losses import Loss
    from latent_ood.reporting.dashboard import Dashboard
    from latent_ood.workflows.train import Training

    recipe = Recipe(**{field.name: config[field.name] for field in fields(Recipe)})
    output, trainer = Output(path(config, "output"), kinds.MODEL), plain(config.trainer)
    loss = named.instance("loss", plain(config.loss), Loss)
    training = Training(selection, checkpoint, recipe, loss, output, config.max_train, config.max_test, trainer)
    board = Dashboard(mode="disabled") if is_helper_rank(trainer) else Dashboard(**plain(config.logger))
    group = f"sweep-{sweep}" if in_sweep() else None
    with _claimed(output, config), board.training(plain(config), job_folder(), group) as logger:
        outcome = training.run(logger)
        if logger:
            logger.log_metrics(outcome.measured)
    print(outcome)
    return outcome.measured.get("test/accuracy")


def fit(config: DictConfig, _: str) -> None:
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
        ).run()
        _save(guard, output, config)


def calibrate(config: DictConfig, _: str) -> None:
    source, output = path(config, "input"), Output(path(config, "output"), kinds.GUARD)
    with _claimed(output, config):
        rate, layout = config.false_rejection_rate, objects.layout_options(config)
        _save(_load(config).recalibrated(rereadable(source), false_rejection_rate=rate, **layout), output, config)


def score(config: DictConfig, _: str) -> None:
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


def cache(config: DictConfig, _: str) -> None:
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


def _claimed(output: Output, config: DictConfig) -> AbstractContextManager[Any]:
    """Of the processes that share one job, only the first writes."""
    if is_helper_rank(plain(config.get("trainer"))):
        return nullcontext()
    return output.claimed(config.get("overwrite", True))


def _save(guard: Guard, output: Output, config: DictConfig) -> None:
    calibrated, bundle = guard.calibrated, checked("bundle_model", config.bundle_model, bool)
    files.save(output, guard.encoder, calibrated, guard.inputs, bundle)
    classes = f" of {len(guard.classes)} classes" if guard.classes else ""
    print(
        f"Saved a guard to {output.given}: {type(calibrated.detector).__name__} on {len(calibrated.reference_):,} "
        f"{guard.inputs.takes}{classes}.\n{guard.threshold_account}"
    )
