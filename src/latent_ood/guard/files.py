"""A guard's folder."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from torch import Tensor

from latent_ood import persistence
from latent_ood.backbone import model_files
from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.detectors import Detector
from latent_ood.errors import LatentOODError
from latent_ood.guard.explain import Explainer
from latent_ood.storage.outputs import Output

_MODEL = "backbone"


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


def save(output: Output, checkpoint: Checkpoint, state: GuardState, bundle_model: bool) -> None:
    backbone = replace(checkpoint.backbone, revision=checkpoint.revision, token_budget=None, trust_remote_code=False)
    with output.replacing() as staged:
        if bundle_model or checkpoint.revision is None:  # A folder's path means nothing on another machine.
            checkpoint.copy_to(staged / _MODEL)
            copy = replace(checkpoint.backbone, name=str(staged / _MODEL))
            _same_model(copy, checkpoint.fingerprint, checkpoint.backbone.name)
            backbone = replace(backbone, name=_MODEL, revision=None)
        persistence.write(staged, {"backbone": asdict(backbone), "fingerprint": checkpoint.fingerprint, **vars(state)})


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
    try:
        return _same_model(backbone, content.pop("fingerprint"), backbone.name), GuardState(**content)
    except model_files.UnavailableModelError as error:
        raise LatentOODError(
            f"{error.cause} The guard {path} needs it: name a folder that holds the same model with backbone.name= "
            "(backbone= in Python)."
        ) from error


def _same_model(backbone: Backbone, fingerprint: str, name: str) -> Checkpoint:
    checkpoint = Checkpoint.find(backbone, as_trained=False)
    if checkpoint.fingerprint == fingerprint:
        return checkpoint
    # The fingerprint covers the model's own code only if the guard was fitted with it.
    if model_files.fingerprint(checkpoint.folder, checkpoint.config, not backbone.trust_remote_code) == fingerprint:
        if backbone.trust_remote_code:
            return Checkpoint.find(replace(backbone, trust_remote_code=False), as_trained=False)
        raise LatentOODError(
            f"The guard's model {name!r} runs code of its own. If you trust it, set backbone.trust_remote_code=true "
            "(trust_remote_code=True in Python)."
        )
    raise LatentOODError(
        f"The backbone {name!r} is not the model that this guard was fitted with: its fingerprint is "
        f"{checkpoint.fingerprint[:12]}, not {fingerprint[:12]}. Point to the original, or fit a new guard."
    )
