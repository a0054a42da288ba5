"""From a composed config to the plain objects that workflows take."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.cli.folders import required_path
from latent_ood.data import layout as layouts
from latent_ood.data.layout import Layout
from latent_ood.data.sources import Library, Source
from latent_ood.detectors import Detector
from latent_ood.errors import LatentOODError, first_line
from latent_ood.storage.cache import cache_root
from latent_ood.workflows.selection import Selection


def plain(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node


def path(config: DictConfig, setting: str) -> Path:
    return required_path(setting, config[setting])


def names(node: Any) -> list[str]:
    """A list of names, where one alone may stand without brackets."""
    value = plain(node)
    return [str(item) for item in (value if isinstance(value, list) else [] if value is None else [value])]


def _built(kind: type, what: str, values: dict[str, Any]) -> Any:
    if unknown := values.keys() - {field.name for field in fields(kind)}:
        raise LatentOODError(f"{what} has no setting {min(unknown)!r}.")
    return kind(**values)


def checkpoint(config: DictConfig) -> Checkpoint:
    return Checkpoint.find(_built(Backbone, "backbone", plain(config.backbone)))


def layout_options(config: DictConfig) -> dict[str, Any]:
    given = {key: config[key] for key in layouts.SETTINGS if config.get(key) is not None}
    return {key: value if key == "header" else str(value) for key, value in given.items()}


def source(setting: str, value: object) -> Source:
    """A preset from any `dataset/` on Hydra's search path, or the user's own source."""
    if not isinstance(value, str):
        raise LatentOODError(f"{setting} must be one preset, hub id, file or folder, not {value}.")
    folders = [Path(entry.path) for entry in HydraConfig.get().runtime.config_sources if entry.schema == "file"]
    presets = {file.stem: file for folder in reversed(folders) for file in (folder / "dataset").glob("*.yaml")}
    if value not in presets:
        return Source.of_user(setting, value, presets)
    return preset(presets[value])


def preset(file: Path) -> Source:
    settings = {
        key: tuple(item) if isinstance(item, list) else item for key, item in plain(OmegaConf.load(file)).items()
    }
    return _built(Source, f"The preset {file}", {"name": file.stem, **settings})


def optional_source(config: DictConfig, setting: str) -> Source | None:
    return None if config[setting] in (None, "none") else source(setting, config[setting])


def selection(config: DictConfig, translates: bool) -> Selection:
    layout = Layout(**layout_options(config), translates=translates)
    library = Library(path(config, "data_dir") if config.data_dir else None, cache_root(config.cache_dir), layout)
    flags = tuple(names(config.get("ood_flags")))
    return Selection(
        library, source("in_dist", config.in_dist), plain(config.known_classes), flags, config.test_share, config.seed
    )


def detector(config: DictConfig) -> Detector:
    settings = plain(config.detector)
    settings.pop("variant_of", None)
    return instance("detector", settings, Detector)


def instance(what: str, settings: dict[str, Any], kind: type) -> Any:
    try:
        built = instantiate(settings, _convert_="all")
    except InstantiationException as error:
        if isinstance(error.__cause__, LatentOODError):
            raise error.__cause__ from None
        raise LatentOODError(f"The {what} cannot be built: {first_line(error.__cause__ or error)}.") from error
    if not isinstance(built, kind):
        raise LatentOODError(f"{settings['_target_']} is not a subclass of {kind.__module__}.{kind.__name__}.")
    return built


def detector_names(config: DictConfig) -> tuple[str, str | None, str | None]:
    """What the results call the detector, its aggregation and its pooling."""
    choices = HydraConfig.get().runtime.choices
    used = {
        "aggregation": choices["aggregation"] if "aggregation" in config.detector else None,
        "pooling": config.detector.get("pooling"),
    }
    # LiLO with its aggregation overridden is plain l2, and must be called so.
    variant = dict(config.detector.get("variant_of", {}))
    general = variant.pop("detector", None)
    name = choices["detector"] if all(used[key] == value for key, value in variant.items()) else general
    return name, used["aggregation"], used["pooling"]
