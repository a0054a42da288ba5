"""The model-written phrases that come with the package."""

from pathlib import Path


def everyday_questions() -> list[str]:
    return _sections("everyday")["en"]


def courtesies() -> dict[str, list[str]]:
    """By the code of their language."""
    return _sections("courtesies")


def _sections(name: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    for line in Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            section = sections.setdefault(line.strip("[]"), [])
        elif not line.startswith("#"):
            section += [phrase.strip() for phrase in line.split("|")]
    return sections
