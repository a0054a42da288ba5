"""From a composed config to the plain objects that workflows take."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.cli.folders import required_path
from latent_ood.cli.sweeps import config_folders, searches
from latent_ood.compute.devices import chosen_device
from latent_ood.data.layout import SETTINGS, Layout
from latent_ood.data.sources import Library, Source
from latent_ood.detectors import Detector, Fusion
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
    return named.source(setting, value, config_folders())


def ood_train(config: DictConfig) -> Source | None:
    if config.ood_train == "auto":
        return source("ood_train", "wmt16" if config.in_dist == "sst2" else "sst2")
    return optional_source(config, "ood_train")


def ood_test(config: DictConfig, rows: Selection) -> list[Source]:
    if config.ood_test is not None:
        given = names(config.ood_test)
    elif (
        rows.library.layout.wants_vectors
        or rows.ood_flags
        or config.ood_label not in (None, "none")
        or config.normal_class is not None
    ):
        given = []  # The presets hold texts, and a source that marks its own OOD rows needs none of them.
    else:
        given = [name for name in rows.source.ood_test if name != rows.source.name]
    return [source("ood_test", name) for name in given]


def optional_source(config: DictConfig, setting: str) -> Source | None:
    return None if config[setting] in (None, "none") else source(setting, config[setting])


def rows_and_encoder(config: DictConfig) -> tuple[Selection, Encoder]:
    """If `in_dist` holds vectors, no backbone is looked for."""
    rows = selection(config)
    if rows.library.holds_vectors(rows.source):
        return replace(rows, library=rows.library.reading(wants_vectors=True)), VectorEncoder()
    encoder = cached_encoder(config, checkpoint(config, rows))
    return replace(rows, library=rows.library.reading(translates=encoder.translates)), encoder


def cached_encoder(config: DictConfig, model: Checkpoint) -> Encoder:
    device = None if config.get("device") is None else chosen_device(config.device)
    return CachedEncoder(model, cache_root(config.cache_dir), plain(config.trainer), device)


def meaning_encoder(config: DictConfig, detector: Detector) -> Encoder | None:
    """Only fusion reads it, so no other job waits for its download."""
    if config.meaning_model is None or not isinstance(detector, Fusion):
        return None
    return cached_encoder(config, Checkpoint.find(Backbone.named(str(config.meaning_model))))


def selection(config: DictConfig) -> Selection:
    layout = Layout(**layout_options(config))
    library = Library(path(config, "data_dir") if config.data_dir else None, cache_root(config.cache_dir), layout)
    flags = tuple(names(config.get("ood_flags")))
    known, normal = plain(config.known_classes), config.get("normal_class")
    rows = Selection(
        library,
        source("in_dist", config.in_dist),
        known if normal is None else [normal],
        flags,
        config.test_share,
        config.seed,
    )
    if "split" not in config:
        return rows
    split: Any = config.split or ("validation" if searches() else "test")
    return replace(rows, split=split, validation_share=config.validation_share, shots=config.shots)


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
