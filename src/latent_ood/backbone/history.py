"""What a model's folder tells of its training: the settings that it expects, and the rows that it may have seen."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from latent_ood.backbone.model_files import read_json
from latent_ood.backbone.record import TrainingRecord
from latent_ood.backbone.settings import DEFAULT_MAX_LENGTH, Backbone

# What SetFit and the trainers of transformers and sentence-transformers leave beside a model that they tuned.
_TRAINERS_FILES = ("config_setfit.json", "model_head.pkl", "training_args.bin", "trainer_state.json")
_TRAINERS_CARD = re.compile(rb"generated_from_\w*trainer|\*\*DataLoader\*\*")


def as_trained(backbone: Backbone, folder: Path) -> Backbone:
    """`backbone`, with the prompt and the length that the model was trained with where none was asked for."""
    if record := TrainingRecord.read(folder):
        trained = record.about.get("backbone", {})
        prefix, length = trained.get("prefix"), trained.get("max_length")
    else:
        encoder = read_json(folder / "config_sentence_transformers.json")
        prefix = (encoder.get("prompts") or {}).get(encoder.get("default_prompt_name"))
        length = read_json(folder / "tokenizer_config.json").get("model_max_length")
        positions = read_json(folder / "config.json").get("max_position_embeddings") or DEFAULT_MAX_LENGTH + 2
        # Up to two positions may be reserved, and a length that the model's size decides needs no setting.
        length = int(length) if length and length < min(DEFAULT_MAX_LENGTH, positions - 2) else None
    return replace(
        backbone,
        prefix=prefix or "" if backbone.prefix is None else backbone.prefix,
        max_length=backbone.max_length or length,
    )


def may_have_learnt(folder: Path, outputs: Sequence[str], classes: Sequence[str]) -> bool:
    """Whether a model that `train` did not make could have been tuned on rows of `classes`.

    `outputs` names those of its head. A classifier with fewer classes, and none of these names, was not.
    """
    if len(outputs) > 1:
        names = {name.casefold() for name in outputs}
        return len(classes) <= len(names) or not names.isdisjoint(map(str.casefold, classes))
    if outputs or any((folder / name).exists() for name in _TRAINERS_FILES):
        return True
    if not (folder / "modules.json").exists():
        return False
    # A sentence encoder keeps its maker's card until it is trained further. With no card, nothing is known.
    card = folder / "README.md"
    return bool(_TRAINERS_CARD.search(card.read_bytes())) if card.is_file() else folder.parent.name != "snapshots"
