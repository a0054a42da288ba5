"""A guard's folder."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from torch import Tensor

from latent_ood import persistence
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.detectors import Detector
from latent_ood.errors import LatentOODError
from latent_ood.guard.explain import Explainer
from latent_ood.storage import atomic

_MODEL = "backbone"
_OWN_FILES = {persistence.DESCRIPTION, persistence.TENSORS, _MODEL, ".DS_Store"}


@dataclass(frozen=True, eq=False)
class GuardState:
    detector: Detector
    explainer: Explainer
    calibration: Tensor
    """The calibration rows' scores, sorted."""
    false_rejection_rate: float
    seen: Tensor
    """`texts.identity` of every text that the detector or the model learnt from, which may not calibrate."""
    columns: list[str]
    pairs: bool


def require_replaceable(path: Path) -> None:
    if not path.exists():
        return
    names = {file.name for file in path.iterdir()} if path.is_dir() else {path.name + "/"}
    if names and (persistence.DESCRIPTION not in names or names - _OWN_FILES):
        raise LatentOODError(f"{path} exists and holds more than a guard, so it is not replaced. Choose another place.")


def save(path: Path, checkpoint: Checkpoint, state: GuardState) -> None:
    require_replaceable(path)
    backbone = replace(checkpoint.backbone, revision=checkpoint.revision, token_budget=None, trust_remote_code=False)
    with atomic(path) as scratch:
        scratch.mkdir()
        if checkpoint.revision is None:  # A folder's path means nothing on another machine.
            (scratch / _MODEL).mkdir()
            for name in checkpoint.files:
                shutil.copyfile(checkpoint.folder / name, scratch / _MODEL / name)
            _same_model(
                replace(checkpoint.backbone, name=str(scratch / _MODEL)),
                checkpoint.fingerprint,
                checkpoint.backbone.name,
            )
            backbone = replace(backbone, name=_MODEL)
        persistence.write(scratch, {"backbone": asdict(backbone), "fingerprint": checkpoint.fingerprint, **vars(state)})


def load(
    path: Path, model: str | Path | None, trust_remote_code: bool, trusted: Iterable[type]
) -> tuple[Checkpoint, GuardState]:
    content = persistence.read(path, trusted)
    # Whether a model's own code runs is the caller's decision, never the file's.
    backbone = Backbone(**content.pop("backbone") | {"trust_remote_code": trust_remote_code})
    if model is not None:
        backbone = replace(backbone, name=str(model), revision=backbone.revision if model == backbone.name else None)
    elif backbone.revision is None:
        backbone = replace(backbone, name=str(path.resolve() / _MODEL))
    return _same_model(backbone, content.pop("fingerprint"), backbone.name), GuardState(**content)


def _same_model(backbone: Backbone, fingerprint: str, name: str) -> Checkpoint:
    checkpoint = Checkpoint.find(backbone)
    if checkpoint.fingerprint != fingerprint:
        raise LatentOODError(
            f"The backbone {name!r} is not the model that this guard was fitted with: its fingerprint is "
            f"{checkpoint.fingerprint[:12]}, not {fingerprint[:12]}. Point to the original, or fit a new guard."
        )
    return checkpoint
