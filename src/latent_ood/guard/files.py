"""A guard's folder."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from latent_ood.backbone import model_files
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.core.component import Component
from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import RowKind
from latent_ood.encoders import Embed, Encoder, TransformerEncoder, VectorEncoder
from latent_ood.guard.format_1 import migrated_guard
from latent_ood.reading import TextReader
from latent_ood.storage import components
from latent_ood.storage.outputs import Output

_MODEL, _MEANING_MODEL = "backbone", "meaning_model"

ThresholdSource = Literal["calibration", "traffic", "examples", "examples_with_slips"]


class Inputs(Component, kind="inputs"):
    """What a guard was fitted on, and how it was read. The threshold holds only for rows that are read alike."""

    takes: RowKind
    columns: list[str]
    seen: Tensor
    """`texts.identity` of every row that the detector or the model learnt from, which may not calibrate."""
    tidying: Literal["trim_and_compose"]
    long_texts: Literal["truncate", "windows"]
    reader: TextReader | None = None
    """With none, the model gets each text as it is, up to its `max_length`."""
    label_column: str | None = None
    threshold_from: ThresholdSource = "calibration"

    def __init__(self, takes: RowKind, columns: Iterable[str], seen: Iterable[int], reader: TextReader | None) -> None:
        self.takes, self.columns, self.seen = takes, list(columns), torch.tensor(sorted(seen))
        self.tidying, self.long_texts, self.reader = "trim_and_compose", "windows" if reader else "truncate", reader


class _Model(Component, kind="model"):
    settings: dict[str, Any]
    """Those of `Backbone`. With no revision, the model is in the guard's folder."""
    fingerprint: str
    runs_own_code: bool

    def __init__(self, backbone: Backbone, fingerprint: str) -> None:
        self.settings = asdict(replace(backbone, token_budget=None, trust_remote_code=False))
        self.fingerprint, self.runs_own_code = fingerprint, backbone.trust_remote_code


class Parts(NamedTuple):
    encoder: Encoder
    calibrated: CalibratedDetector
    inputs: Inputs
    meaning: Encoder | None = None
    """What compares a translation with its source."""


def save(output: Output, parts: Parts, bundle_model: bool) -> None:
    with output.replacing() as staged:
        content = {"model": _stored(parts.encoder, staged / _MODEL, bundle_model)}
        if parts.meaning:
            content[_MEANING_MODEL] = _stored(parts.meaning, staged / _MEANING_MODEL, bundle_model)
        components.write(staged, content | {"calibrated": parts.calibrated, "inputs": parts.inputs})


def _stored(encoder: Encoder, folder: Path, bundle_model: bool) -> _Model | None:
    if not (checkpoint := encoder.checkpoint):
        return None
    backbone = replace(checkpoint.backbone, revision=checkpoint.revision)
    if bundle_model or checkpoint.revision is None:  # A folder's path means nothing on another machine.
        checkpoint.copy_to(folder)
        _same_model(replace(backbone, name=str(folder)), checkpoint.fingerprint, backbone.name)
        backbone = replace(backbone, name=folder.name, revision=None)
    return _Model(backbone, checkpoint.fingerprint)


def load(
    path: Path,
    backbone: str | Path | Embed | None,
    trust_remote_code: bool,
    trusted: Iterable[type],
    device: torch.device,
) -> Parts:
    content = components.read(path, migrated_guard, trusted)
    model, calibrated, inputs = (content.get(name) for name in ("model", "calibrated", "inputs"))
    if not (isinstance(model, _Model | None) and isinstance(calibrated, CalibratedDetector)):
        raise LatentOODError(f"The guard {path} is damaged (it holds no detector). Restore or refit it.")
    assert isinstance(inputs, Inputs)
    if model is None:
        if backbone is not None and not callable(backbone):
            raise LatentOODError(f"The guard {path} was fitted on vectors, so its backbone can only be a function.")
        return Parts(VectorEncoder(backbone, calibrated.reference_.vectors_.shape[1]), calibrated, inputs)
    if callable(backbone):
        raise LatentOODError(f"The guard {path} reads a transformer's layers, so its backbone cannot be a function.")
    encoder = TransformerEncoder(_checkpoint(path, _MODEL, model, backbone, trust_remote_code), device)
    if not isinstance(second := content.get(_MEANING_MODEL), _Model):
        return Parts(encoder, calibrated, inputs)
    meaning = TransformerEncoder(_checkpoint(path, _MEANING_MODEL, second, None, trust_remote_code), device)
    return Parts(encoder, calibrated, inputs, meaning)


def _checkpoint(
    path: Path, folder: str, model: _Model, moved_to: str | Path | None, trust_remote_code: bool
) -> Checkpoint:
    # Whether a model's own code runs is the caller's decision, never the file's.
    backbone = replace(Backbone(**model.settings), trust_remote_code=trust_remote_code)
    if moved_to is not None:
        revision = backbone.revision if moved_to == backbone.name else None
        backbone = replace(backbone, name=str(moved_to), revision=revision)
    elif backbone.revision is None:
        backbone = replace(backbone, name=str(path.resolve() / folder))
    try:
        checkpoint = _same_model(backbone, model.fingerprint, backbone.name)
    except model_files.UnavailableModelError as error:
        raise LatentOODError(
            f"{error.cause} The guard {path} needs it: name a folder that holds the same model with backbone.name= "
            "(backbone= in Python)."
        ) from error
    if model.runs_own_code and not trust_remote_code and model_files.names_own_code(checkpoint.folder):
        raise _needs_trust(backbone.name)
    return checkpoint


def _same_model(backbone: Backbone, fingerprint: str, name: str) -> Checkpoint:
    checkpoint = Checkpoint.find(backbone, as_trained=False)
    if checkpoint.fingerprint == fingerprint:
        return checkpoint
    # The fingerprint covers the model's own code only if the guard was fitted with it.
    if model_files.fingerprint(checkpoint.folder, checkpoint.config, not backbone.trust_remote_code) == fingerprint:
        if backbone.trust_remote_code:
            return Checkpoint.find(replace(backbone, trust_remote_code=False), as_trained=False)
        raise _needs_trust(name)
    raise LatentOODError(
        f"The backbone {name!r} is not the model that this guard was fitted with: its fingerprint is "
        f"{checkpoint.fingerprint[:12]}, not {fingerprint[:12]}. Point to the original, or fit a new guard."
    )


def _needs_trust(name: str) -> LatentOODError:
    return LatentOODError(
        f"The guard's model {name!r} runs code of its own. If you trust it, set backbone.trust_remote_code=true "
        "(trust_remote_code=True in Python)."
    )
