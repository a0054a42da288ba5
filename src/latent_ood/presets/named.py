"""From a preset's name, or its settings, to an object. Hydra's own composer is global state, so it is not used."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf

from latent_ood.core.checks import checked, require_known
from latent_ood.core.conf import CONF, presets_of, read_yaml
from latent_ood.core.errors import LatentOODError, first_line, suggestion
from latent_ood.core.latents import Pooling
from latent_ood.data.sources import Source
from latent_ood.detectors import Detector


def detector(value: Detector | str, seed: int, aggregation: str | None = None, pooling: str | None = None) -> Detector:
    """A copy of a detector, or the one that `latent-ood fit detector=<value> aggregation=… pooling=…` builds."""
    if isinstance(value, Detector):
        if aggregation or pooling:
            raise LatentOODError("aggregation= and pooling= go with a preset's name. A Detector has its own.")
        return copy.deepcopy(value)
    files = presets_of("detector")
    # A class's name, such as RelativeMahalanobis, finds its preset too.
    name = next((name for name in files if name.replace("_", "") == str(value).replace("_", "").lower()), None)
    if name is None:
        raise LatentOODError(
            f"detector {value!r} is not a preset or a Detector.{suggestion(str(value), files)} Choose from "
            f"{', '.join(files)}."
        )
    fit, own = read_yaml(CONF / "fit.yaml"), read_yaml(files[name])
    choices = [item for item in (*fit["defaults"], *own.pop("defaults", ())) if isinstance(item, dict)]
    *_, usual = (option for item in choices for group, option in item.items() if group.endswith("aggregation"))
    aggregations = presets_of("aggregation")
    chosen = checked("aggregation", aggregation or usual, Literal[tuple(aggregations)])
    shared = {"seed": seed, "pooling": fit["pooling"], "aggregation": read_yaml(aggregations[chosen])}
    given = {"pooling": checked("pooling", pooling, Pooling)} if pooling else {}
    config = OmegaConf.create(shared | (own if "detector" in own else {"detector": own}) | given)
    return detector_of(plain(config.detector))


def detector_of(settings: Mapping[str, Any]) -> Detector:
    return instance("detector", {key: value for key, value in settings.items() if key != "variant_of"}, Detector)


def source(setting: str, value: object, folders: Iterable[Path] = (CONF,)) -> Source:
    """A preset from `dataset/` in the first of `folders` that has it, or the user's own source."""
    if not isinstance(value, str | Path):
        raise LatentOODError(f"{setting} must be one preset, hub id, file or folder, not {value}.")
    presets = {name: file for folder in reversed(list(folders)) for name, file in presets_of("dataset", folder).items()}
    if isinstance(value, Path) or value not in presets:
        return Source.of_user(setting, str(value), presets)
    given = plain(OmegaConf.load(presets[value]))
    settings = {key: tuple(item) if isinstance(item, list) else item for key, item in given.items()}
    return built(Source, f"The preset {presets[value]}", {"name": value, **settings})


def built(kind: type, what: str, values: Mapping[str, Any]) -> Any:
    require_known(values, [field.name for field in fields(kind)], what)
    return kind(**values)


def instance(what: str, settings: Mapping[str, Any], kind: type) -> Any:
    """The object that a `_target_` and its settings describe."""
    try:
        result = instantiate(settings, _convert_="all")
    except InstantiationException as error:
        if isinstance(error.__cause__, LatentOODError):
            raise error.__cause__ from None
        raise LatentOODError(f"The {what} cannot be built: {first_line(error.__cause__ or error)}.") from error
    if not isinstance(result, kind):
        raise LatentOODError(f"{settings['_target_']} is not a subclass of {kind.__module__}.{kind.__name__}.")
    return result


def plain(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
