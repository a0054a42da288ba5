"""The model-written phrases that come with the package."""

from pathlib import Path
from typing import Literal


def phrases(name: Literal["courtesies", "everyday"]) -> list[str]:
    lines = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [phrase.strip() for line in lines if not line.startswith("#") for phrase in line.split("|")]
