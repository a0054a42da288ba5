"""Components on disk as JSON and safetensors. Nothing is unpickled, and nothing is imported on a file's say."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import xxhash

from latent_ood.component import Component
from latent_ood.errors import LatentOODError, first_line
from latent_ood.storage.files import checksum

FORMAT = 1
DESCRIPTION, TENSORS = "guard.json", "guard.safetensors"


def write(folder: Path, content: dict[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}
    encoded = {name: _encode(value, name, tensors) for name, value in content.items()}
    safetensors.torch.save_file(tensors, folder / TENSORS)
    description = {"format": FORMAT, "checksum": _checksum(encoded, folder), "content": encoded}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")
    (folder / TENSORS).chmod((folder / DESCRIPTION).stat().st_mode)  # safetensors ignores the umask.


def read(folder: Path, trusted: Iterable[type] = ()) -> dict[str, Any]:
    if not (folder / DESCRIPTION).is_file():
        raise LatentOODError(f"{folder} is not a guard: it has no {DESCRIPTION}. Make one with latent-ood fit.")
    classes = {_name(kind): kind for kind in (*_own_classes(Component), *trusted)}
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise LatentOODError(
                f"The guard {folder} has format version {description['format']}, and this release reads up to "
                f"{FORMAT}. Upgrade latent-ood."
            )
        if description["checksum"] != _checksum(description["content"], folder):
            raise ValueError("its files do not match their checksum")
        # Read, not mapped: the files may be replaced while the guard is serving.
        tensors = safetensors.torch.load((folder / TENSORS).read_bytes())
        return {name: _decode(value, tensors, classes) for name, value in description["content"].items()}
    except LatentOODError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError) as error:
        raise LatentOODError(f"The guard {folder} is damaged ({first_line(error)}). Restore or refit it.") from error


def _checksum(encoded: Any, folder: Path) -> str:
    return xxhash.xxh3_128_hexdigest((json.dumps(encoded, sort_keys=True) + checksum(folder / TENSORS)).encode())


def _is_own(kind: type) -> bool:
    return kind.__module__.startswith("latent_ood.")


def _own_classes(base: type[Component]) -> Iterator[type]:
    for kind in base.__subclasses__():
        if _is_own(kind):
            yield kind
            yield from _own_classes(kind)


def _name(kind: type) -> str:
    # The package's classes go by their bare names, so that they can move between its modules.
    return kind.__name__ if _is_own(kind) else f"{kind.__module__}.{kind.__qualname__}"


def _encode(value: Any, path: str, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        tensors[path] = value.detach().to("cpu", copy=True).contiguous()
        return {"tensor": path}
    if isinstance(value, Component):
        return {"class": _name(type(value)), **_encode(vars(value), path, tensors)}
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"fields": {name: _encode(item, f"{path}.{name}", tensors) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item, f"{path}.{at}", tensors) for at, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    raise LatentOODError(f"{path} is a {type(value).__name__}, which cannot be saved. Keep it as a tensor.")


def _decode(value: Any, tensors: dict[str, torch.Tensor], classes: dict[str, type]) -> Any:
    if isinstance(value, list):
        return [_decode(item, tensors, classes) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    fields = {name: _decode(item, tensors, classes) for name, item in value["fields"].items()}
    if "class" not in value:
        return fields
    if value["class"] not in classes:
        raise LatentOODError(
            f"The guard uses the class {value['class']}, which is not part of latent-ood. If you trust it, name it "
            "in trusted_classes."
        )
    component: Any = object.__new__(classes[value["class"]])
    vars(component).update(fields)
    return component
