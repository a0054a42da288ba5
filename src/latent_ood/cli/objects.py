"""From a composed config to the plain objects that workflows take."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.cli.folders import required_path
from latent_ood.compute.devices import chosen_device
from latent_ood.data.layout import SETTINGS, Layout
from latent_ood.data.sources import Library, Source
from latent_ood.detectors import Detector
from latent_ood.encoders import CachedEncoder, Encoder, VectorEncoder
from latent_ood.guard.default_backbone import resolved
from latent_ood.presets import named
from latent_ood.presets.named import plain
from latent_ood.storage.cache import cache_root
from latent_ood.workflows.selection import Selection


def path(config: DictConfig, setting: str) -> Path:
    return required_path(setting, config[setting])


def names(node: Any) -> list[str]:
    """A list of names, where one alone may stand without brackets."""
    value = plain(node)
    return [str(item) for item in (value if isinstance(value, list) else [] if value is None else [value])]


def checkpoint(config: DictConfig, rows: Selection) -> Checkpoint:
    backbone = named.built(Backbone, "backbone", plain(config.backbone))
    return Checkpoint.find(resolved(backbone, lambda: rows.required_rows("train", None, divided=False).texts))


def layout_options(config: DictConfig) -> dict[str, Any]:
    given = {key: config[key] for key in SETTINGS if config.get(key) is not None}
    return {key: value if key == "header" else str(value) for key, value in given.items()}


def source(setting: str, value: object) -> Source:
    """A preset from any `dataset/` on Hydra's search path, or the user's own source."""
    folders = [Path(entry.path) for entry in HydraConfig.get().runtime.config_sources if entry.schema == "file"]
    return named.source(setting, value, folders)


def optional_source(config: DictConfig, setting: str) -> Source | None:
    return None if config[setting] in (None, "none") else source(setting, config[setting])


def rows_and_encoder(config: DictConfig) -> tuple[Selection, Encoder]:
    """If `in_dist` holds vectors, no backbone is looked for."""
    rows = selection(config)
    if rows.library.holds_vectors(rows.source):
        return replace(rows, library=rows.library.reading(wants_vectors=True)), VectorEncoder()
    device = None if config.get("device") is None else chosen_device(config.device)
    encoder = CachedEncoder(checkpoint(config, rows), rows.library.cache_root, plain(config.trainer), device)
    return replace(rows, library=rows.library.reading(translates=encoder.translates)), encoder


def selection(config: DictConfig) -> Selection:
    layout = Layout(**layout_options(config))
    library = Library(path(config, "data_dir") if config.data_dir else None, cache_root(config.cache_dir), layout)
    flags = tuple(names(config.get("ood_flags")))
    return Selection(
        library, source("in_dist", config.in_dist), plain(config.known_classes), flags, config.test_share, config.seed
    )


def detector(config: DictConfig) -> Detector:
    return named.detector_of(plain(config.detector))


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
