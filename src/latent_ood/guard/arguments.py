"""What a Python caller may pass for rows and for a backbone, as a `Corpus` and an `Encoder`."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from latent_ood.backbone.checkpoint import Checkpoint
from latent_ood.backbone.settings import Backbone
from latent_ood.compute.devices import chosen_device
from latent_ood.core.conf import presets_of
from latent_ood.core.errors import LatentOODError
from latent_ood.core.texts import kind_of
from latent_ood.data.columns import vector_column
from latent_ood.data.corpus import Corpus, from_python
from latent_ood.data.frames import python_table
from latent_ood.data.layout import NONE, Layout
from latent_ood.data.sources import Library
from latent_ood.encoders import CachedEncoder, Embed, Encoder, TransformerEncoder, VectorEncoder
from latent_ood.guard.default_backbone import AUTO, resolved
from latent_ood.presets import named
from latent_ood.storage.cache import cache_root


@dataclass(frozen=True)
class Reader:
    """A string or a `Path` is a source, as on the command line. Anything else holds the rows themselves."""

    library: Library

    @classmethod
    def of(cls, layout: Layout, data_dir: str | Path | None, cache_dir: str | Path | None) -> "Reader":
        data_dir = data_dir or os.environ.get("LATENT_OOD_DATA")
        return cls(Library(Path(data_dir).expanduser() if data_dir else None, cache_root(cache_dir), layout))

    def for_encoder(self, encoder: Encoder) -> "Reader":
        return Reader(self.library.reading(translates=encoder.translates, wants_vectors=not encoder.reads_texts))

    def holds_vectors(self, value: Any) -> bool:
        if isinstance(value, str | Path):
            return self.library.holds_vectors(named.source("texts", value))
        if not isinstance(value, Corpus) and (table := python_table(value)):
            return vector_column(table, self.library.layout) is not None
        return any(kind_of(row) == "vectors" for row in from_python(value, self.library.layout).texts)

    def in_dist(self, value: Any, labels: Iterable[Any] | None) -> tuple[Corpus, Corpus | None]:
        """The rows to fit on, and the validation split if the source has one."""
        if not isinstance(value, str | Path):
            return from_python(value, self.library.layout, labels).without_blanks(), None
        source = named.source("texts", value)
        if labels is None:
            return self.library.required(source, "train"), self.library.read(source, "calibration")
        if not source.path:
            raise LatentOODError(f"{source.name!r} has its own labels, so pass none.")
        return from_python(Path(source.path), self.library.layout, labels).without_blanks(), None

    def beside(self, setting: str, value: Any, in_dist: Corpus) -> Corpus | None:
        """The rows of "calibration", "traffic" or "ood_train", with any labels that they have."""
        if value is None:
            return None
        if isinstance(value, list | tuple) and value and all(map(_names_a_source, value)):
            raise LatentOODError(f"{setting} takes one source or a list of texts, and got a list of sources.")
        if isinstance(value, str | Path):
            source = named.source(setting, value)
            if setting == "ood_train":
                return self.library.ood_rows(source, "train")
            return self.library.beside(source, in_dist, "test" if setting == "calibration" else "train")
        given = self.library.layout
        layout = given.for_texts(in_dist.columns)
        if given.label_column != NONE and (setting != "ood_train" or given.ood_label is not None):
            layout = layout.with_any_labels(None, given.label_column or in_dist.label_column)
        rows = from_python(value, layout).without_blanks()
        return rows.out_of_scope() or rows if setting == "ood_train" else rows


def _names_a_source(value: Any) -> bool:
    return isinstance(value, Path) or (isinstance(value, str) and value in presets_of("dataset"))


def encoder_for(
    backbone: str | Path | Backbone | Embed | None,
    given_vectors: bool,
    reference: Callable[[], Corpus],
    device: str | torch.device | None,
    cache_dir: str | Path | None,
    trainer: Mapping[str, Any] | None,
) -> Encoder:
    if callable(backbone):
        return VectorEncoder(backbone)
    if given_vectors:
        if backbone is not None:
            raise LatentOODError(
                "These rows are vectors already, so backbone= can only be the function that made them."
            )
        return VectorEncoder()
    settings = backbone if isinstance(backbone, Backbone) else Backbone.named(backbone or AUTO)
    checkpoint = Checkpoint.find(resolved(settings, lambda: reference().in_scope().texts))
    if cache_dir is None:
        return TransformerEncoder(checkpoint, chosen_device(device, trainer))
    return CachedEncoder(checkpoint, cache_root(cache_dir), trainer, None if device is None else chosen_device(device))
