"""A model's folder, and what can be known of the model without loading it."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent_ood.backbone import history, model_files
from latent_ood.backbone.settings import Backbone
from latent_ood.core.errors import LatentOODError

_BORROWED_CODE = "code"


@dataclass(frozen=True)
class Checkpoint:
    backbone: Backbone
    folder: Path
    revision: str | None
    """The hub commit, or None for a folder."""
    config: dict[str, Any]
    fingerprint: str

    @classmethod
    def find(cls, backbone: Backbone, *, as_trained: bool = True) -> "Checkpoint":
        """With `as_trained`, a prompt or a length that `backbone` leaves open is the model's own."""
        folder, trusted = Path(backbone.name).expanduser(), backbone.trust_remote_code
        local = folder.is_dir()
        if not local:
            folder = model_files.from_hub(backbone.name, backbone.revision, trusted)
        model_files.require_whole(backbone.name, [file.name for file in folder.iterdir()])
        config = model_files.read_json(folder / "config.json")
        if trusted and not (folder / _BORROWED_CODE).is_dir():
            model_files.borrowed_code(folder)
        backbone = history.as_trained(backbone, folder) if as_trained else backbone
        fingerprint = model_files.fingerprint(folder, config, trusted)
        return cls(backbone, folder, None if local else folder.name, config, fingerprint)

    def __post_init__(self) -> None:
        if self.layers and (self.backbone.depth or 0) > self.layers:
            raise LatentOODError(
                f"backbone.depth is {self.backbone.depth}, but {self.backbone.name!r} has {self.layers} layers."
            )

    def copy_to(self, target: Path) -> None:
        """Copy all that it takes to run the model with no hub."""
        target.mkdir()
        trusted = self.backbone.trust_remote_code
        for name in model_files.files_to_run((file.name for file in self.folder.iterdir()), trusted):
            shutil.copyfile(self.folder / name, target / name)
        if self.code_cache:
            shutil.copytree(self.code_cache, target / _BORROWED_CODE)
        elif trusted:
            for snapshot in model_files.borrowed_code(self.folder).values():
                repository = target / _BORROWED_CODE / snapshot.parent.parent.name
                (repository / "snapshots" / snapshot.name).mkdir(parents=True)
                (repository / "refs").mkdir()
                (repository / "refs" / "main").write_text(snapshot.name)
                for file in snapshot.glob("*.py"):
                    shutil.copyfile(file, repository / "snapshots" / snapshot.name / file.name)

    @property
    def code_cache(self) -> Path | None:
        """A hub cache inside the folder, with the code that the model takes from other repositories."""
        return self.folder / _BORROWED_CODE if any(self.folder.glob(f"{_BORROWED_CODE}/models--*")) else None

    @property
    def layers(self) -> int | None:
        names = ("encoder_layers", "num_hidden_layers", "n_layers", "n_layer", "num_layers")
        return next((self.config[name] for name in names if name in self.config), None)

    @property
    def stops_early(self) -> bool:
        return self.backbone.depth not in (None, self.layers)

    @property
    def outputs(self) -> list[str]:
        """The names of its head's outputs. A base model would get a random head, which is never used."""
        if not self.is_a("ForSequenceClassification"):
            return []
        names = self.config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
        return [str(names[key]) for key in sorted(names, key=int)]

    @property
    def has_head(self) -> bool:
        return len(self.outputs) > 1

    @property
    def classifies(self) -> bool:
        """Whether running it gives logits."""
        return self.has_head and not self.stops_early and not self.backbone.encoder_only

    @property
    def picks_one_class(self) -> bool:
        """Whether its logits were trained through a softmax, so that the largest names the class."""
        return self.classifies and self.config.get("problem_type") not in ("multi_label_classification", "regression")

    @property
    def translates(self) -> bool:
        generates = self.is_a("ForConditionalGeneration", "MTModel", "T5WithLMHeadModel")
        return generates and not self.stops_early and not self.backbone.encoder_only

    def may_have_learnt(self, classes: Sequence[str]) -> bool:
        return history.may_have_learnt(self.folder, self.outputs, classes)

    def is_a(self, *endings: str) -> bool:
        return any(name.endswith(endings) for name in self.config.get("architectures") or ())

    def require(self, needs: Iterable[str], who: str) -> None:
        """Refuse, before any text is run, a detector that needs what this model cannot give."""
        name = repr(self.backbone.name)
        if {"logits", "head_input"} & set(needs) and not self.classifies:
            if self.has_head:
                raise LatentOODError(f"{who} needs logits, so all of {name} must run: set backbone.depth=null.")
            raise LatentOODError(
                f"{who} needs logits, and {name} has no trained classification head. Fine-tune it with train.py, "
                "choose a classifier such as backbone=distilbert_sst2, or choose detector=fusion."
            )
        if "softmax" in needs and not self.picks_one_class:
            raise LatentOODError(
                f"{who} reads logits as a softmax over classes, and the head of {name} was trained for "
                f"{self.config['problem_type']}. Choose detector=max_logit or detector=fusion."
            )
        if "log_probability" in needs and not self.translates:
            raise LatentOODError(
                f"{who} needs a translation model run in full, which {name} is not. Try backbone=flan_t5."
            )
