"""What `train` leaves in a model folder, so that later runs know what the model has seen."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from latent_ood.core.errors import LatentOODError, first_line

FILE = "training_record.json"
FORMAT = 1


@dataclass(frozen=True)
class TrainingRecord:
    classes: list[str]
    seen: list[int]
    """`texts.identity` of each row used for training or early stopping, by this model or one it started from."""
    complete: bool
    """False if it started from a classifier that was trained elsewhere, perhaps on more of the same rows."""
    about: dict[str, Any]
    """The source and settings."""

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps({"format": FORMAT, **asdict(self)}), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "TrainingRecord | None":
        path = folder / FILE
        if not path.exists():
            return None
        try:
            content = json.loads(path.read_bytes())
            if content.pop("format") > FORMAT:
                raise ValueError("it has a newer format; upgrade latent-ood")
            return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise LatentOODError(f"The training record {path} cannot be read: {first_line(error)}.") from error
