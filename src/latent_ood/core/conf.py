"""The YAML files in conf/, which give a name such as `lilo`, `minilm` or `sst2` its one meaning."""

from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds conf/ inside the package, and a checkout beside src/.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent.parent / "conf"


def presets_of(group: str, folder: Path = CONF) -> dict[str, Path]:
    return {file.stem: file for file in sorted((folder / group).glob("*.yaml"))}


def read_yaml(file: Path) -> Any:
    return yaml.safe_load(file.read_bytes())
