"""Where a corpus lives, and which of its splits plays which part."""

import json
import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from latent_ood.data.columns import LABEL_NAMES, NO_COLUMN, Layout
from latent_ood.data.corpus import Corpus, from_table
from latent_ood.data.hub import HubSet
from latent_ood.data.tables import SUFFIXES, open_table
from latent_ood.errors import LatentOODError, suggestion
from latent_ood.texts import parts

log = logging.getLogger(__name__)

PAPER_OOD_SETS = ("sst2", "flickr30k", "wmt16", "newsgroups")
_SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


@dataclass(frozen=True)
class Source:
    """A corpus. The fields are those of a preset in `conf/dataset/`."""

    name: str
    path: str | None = None
    """A file, or a folder of `train.*`, `validation.*` and `test.*`."""
    bundled: str | None = None
    """A folder of the demo sample."""
    folder: str | None = None
    """Its folder under `data_dir`, if that is not `name`."""
    hub: str | None = None
    hub_config: str | None = None
    hub_files: Mapping[str, str] | None = None
    homepage: str | None = None
    """Where to get a corpus that is not on the hub."""
    text_column: str | None = None
    label_column: str | None = None
    translation_column: str | None = None
    label_names: tuple[str, ...] = ()
    splits: Mapping[str, str | None] = field(default_factory=dict)
    """The split that serves as `train`, `validation`, `test` or `ood_test`, where it has another name."""
    min_train_words: int = 0
    only_label: str | None = None
    without_label: str | None = None
    ood_test: tuple[str, ...] = PAPER_OOD_SETS

    def split(self, part: str) -> str | None:
        return self.splits.get(part, self.split("test") if part == "ood_test" else part)

    @classmethod
    def of_user(cls, setting: str, value: str, presets: Collection[str]) -> "Source":
        path = Path(value).expanduser()
        if value and path.exists():
            resolved = path.resolve()
            return cls(resolved.name if path.is_dir() else path.stem, path=str(resolved))
        if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", value) and path.suffix.lower() not in SUFFIXES:
            return cls(path.name, hub=value)
        neighbours = [str(file) for file in path.parent.glob("*") if file.suffix.lower() in SUFFIXES]
        raise LatentOODError(
            f"{setting} {value!r} is not a preset or a file.{suggestion(value, [*presets, *neighbours])}"
        )


@dataclass(frozen=True)
class Library:
    """Reads sources."""

    data_dir: Path | None
    cache_root: Path
    layout: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        if self.data_dir is not None and not self.data_dir.is_dir():
            raise LatentOODError(f"data_dir {str(self.data_dir)!r} is not a folder.")

    def read(self, source: Source, part: str, *, labels: bool = True, flags: tuple[str, ...] = ()) -> Corpus | None:
        """The split for "train", "test", "ood_test" or "calibration" (which may be None), without blank texts."""
        path, hub_names = self._file(source, part)
        if path is None:
            return None
        layout = self._layout(source, labels or bool(source.only_label or source.without_label))
        origin = str(path) if hub_names is None else f"hub:{source.hub}/{path.stem}"
        numbered = hub_names or {}
        column = layout.label_column or next((name for name in LABEL_NAMES if name in numbered), None)
        names = source.label_names or tuple(numbered.get(column or "", ()))
        rules = (source.only_label, source.without_label, source.min_train_words * (part == "train"))
        return _read(path, path.stat().st_ctime_ns, origin, layout, names, flags, *rules)

    def is_undivided(self, source: Source) -> bool:
        """Whether the source is one table, which must be divided to give both train and test rows."""
        return self._file(source, "train")[0] == self._file(source, "test")[0]

    def _layout(self, source: Source, labels: bool) -> Layout:
        if source.text_column:  # A preset knows its columns.
            label_column = source.label_column if labels else None
            return Layout(source.text_column, label_column or NO_COLUMN, source.translation_column)
        if labels:
            return self.layout
        # Other files come from elsewhere than the in-distribution one, whose column names they need not share.
        named = [name for name in (self.layout.text_column, self.layout.translation_column) if name]
        return replace(self.layout, text_column=None).for_texts(named if self.layout.text_column else ())

    def _file(self, source: Source, part: str) -> tuple[Path | None, dict[str, Any] | None]:
        # A validation split is optional, so it is looked for wherever the train split is.
        required = "train" if part == "calibration" else part
        files, hub_names = self._files(source, source.split(required))
        if required in source.splits and source.split(required) not in files:
            raise LatentOODError(f"The data set {source.name!r} has no split {source.split(required)!r}.")
        train, validation, test = (files.get(source.split(name) or "") for name in _SPLIT_NAMES)
        tested = test or validation or train
        assigned = {
            "train": train or validation or test,
            "test": tested,
            "ood_test": files.get(source.split("ood_test") or "") or tested,
            "calibration": validation if train else None,
        }
        return assigned[part], hub_names

    def _files(self, source: Source, wanted: str | None) -> tuple[dict[str, Path], dict[str, Any] | None]:
        """The file of each split and, if they came from the hub, its label names."""
        if source.bundled:
            return _split_files(Path(__file__).parent / "demo" / source.bundled), None
        if source.path:
            path = Path(source.path).expanduser()
            if not path.exists():
                raise LatentOODError(f"The data set {source.name!r} is missing: {path} does not exist.")
            return (_split_files(path) if path.is_dir() else {"train": path}), None
        local = self.data_dir and self.data_dir / (source.folder or source.name)
        if local and source.text_column and local.is_dir():
            files = _split_files(local)
            if wanted in files or not source.hub:
                return files, None
        if not source.hub:
            raise LatentOODError(
                f"The data set {source.name!r} is not on the hub, nor in data_dir. Get it from {source.homepage} "
                "and pass the file as in_dist=."
            )
        folder = HubSet(source.hub, source.hub_config, source.hub_files).folder(self.cache_root)
        return _split_files(folder), json.loads((folder / "label_names.json").read_bytes())


def _split_files(folder: Path) -> dict[str, Path]:
    found = {}
    tables = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
    for split, names in _SPLIT_NAMES.items():
        files = [file for file in tables if file.stem.lower() in names]
        if len(files) > 1:
            raise LatentOODError(f"{folder} has both {files[0].name} and {files[1].name}. Keep one.")
        if files:
            found[split] = files[0]
    if not found:
        raise LatentOODError(f"{folder} has no train.*, validation.* or test.* file. Name a file in it instead.")
    return found


@lru_cache(maxsize=16)  # The jobs of a sweep read the same files.
def _read(
    path: Path,
    _changed: int,
    origin: str,
    layout: Layout,
    label_names: tuple[str, ...],
    flags: tuple[str, ...],
    only_label: str | None,
    without_label: str | None,
    min_words: int,
) -> Corpus:
    corpus = replace(from_table(open_table(path, layout), layout, label_names, flags), origin=origin)
    if only_label or without_label:
        corpus = corpus.of_classes({only_label} if only_label else set(corpus.classes) - {without_label})
    if min_words:
        corpus = corpus.where(len(parts(text)[0].split()) >= min_words for text in corpus.texts)
    corpus = corpus.without_blanks()
    if not corpus:
        raise LatentOODError(f"{origin} has no texts that are not blank.")
    log.info("Read %d texts from %s.", len(corpus), origin)
    return corpus
