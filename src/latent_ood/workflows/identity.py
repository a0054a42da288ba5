"""What tells one run from another: the settings as they were resolved, and the content of its data and model."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import xxhash

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.record import TrainingRecord
from latent_ood.backbone.settings import WITHOUT_EFFECT, Backbone
from latent_ood.core.component import Component
from latent_ood.storage.files import checksum

# In a training record these say what the task was, not how the model was made.
_OF_THE_TASK = ("in_dist", "backbone", "seed", "job", "known_classes", "fingerprint")


def digest(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def method_settings(detector: Mapping[str, Any]) -> dict[str, Any]:
    """A detector's resolved config, by the keys that would override it."""
    own = {key: value for key, value in detector.items() if key not in ("variant_of", "seed", "pooling", "aggregation")}
    aggregation = detector.get("aggregation")
    return dict([*_flat("detector", own), *(_flat("aggregation", aggregation) if aggregation else ())])


def training_settings(checkpoint: Checkpoint | None) -> dict[str, Any]:
    """How `train` made the model, with its seed as `train_seed`; or nothing."""
    if not (record := checkpoint and TrainingRecord.read(checkpoint.folder)):
        return {}
    settings = {key: value for key, value in record.about.items() if key not in _OF_THE_TASK}
    loss = dict(settings.pop("loss", {"name": "CrossEntropy"}))
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", loss.pop("name")).lower()
    return {"loss": name, **dict(_flat("loss", loss)), **settings, "train_seed": record.about.get("seed")}


def backbone_settings(checkpoint: Checkpoint | None) -> dict[str, Any]:
    """Models that were trained alike, from one start, count as one backbone whatever their seeds and corpora."""
    if checkpoint is None:
        return {"model": "vectors"}
    usual = {field.name: field.default for field in fields(Backbone)}
    given = asdict(checkpoint.backbone).items()
    settings = {key: value for key, value in given if key not in WITHOUT_EFFECT and value != usual[key]}
    if not (record := TrainingRecord.read(checkpoint.folder)):
        return {"model": Path(checkpoint.backbone.name).name, **settings, "_weights": checkpoint.fingerprint}
    training = {key: value for key, value in training_settings(checkpoint).items() if key != "train_seed"}
    start = Path(record.about.get("backbone", {}).get("name", "a model")).name
    return {"model": f"{start}, fine-tuned", **settings, **training, "_weights": record.about.get("fingerprint")}


def code_of(component: Component) -> list[str]:
    """Checksums of the files that define a detector and its parts, so that a job runs again once they change."""
    files = {inspect.getsourcefile(kind) for kind in type(component).__mro__ if issubclass(kind, Component)}
    own = sorted(checksum(Path(file)) for file in files if file and Path(file).is_file())
    return own + [file for part in vars(component).values() if isinstance(part, Component) for file in code_of(part)]


def _flat(prefix: str, settings: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(settings, Mapping):
        yield prefix, settings
        return
    for key, value in settings.items():
        yield from _flat(f"{prefix}.{key}", value)
