"""Where a corpus lives, and which of its splits plays which part."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from latent_ood.core.errors import LatentOODError, listed, suggestion
from latent_ood.core.texts import parts
from latent_ood.data.columns import vector_column
from latent_ood.data.corpus import Corpus, from_table
from latent_ood.data.folders import SPLIT_NAMES, FileSet, matches_of, splits_of
from latent_ood.data.hub import HubSet
from latent_ood.data.layout import NONE, Layout
from latent_ood.data.tables import SUFFIXES, rereadable
from latent_ood.data.text_files import format_of, uncompressed
from latent_ood.storage.files import checksum

PAPER_OOD_SETS = ("sst2", "flickr30k", "wmt16", "newsgroups")


@dataclass(frozen=True)
class Source:
    """A corpus. The fields are those of a preset in `conf/dataset/`."""

    name: str
    path: str | None = None
    """A file, a pattern of files, or a folder."""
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
    ood_label: str | None = None
    """The label that marks its out-of-scope rows."""
    only_label: str | None = None
    without_label: str | None = None
    ood_test: tuple[str, ...] = PAPER_OOD_SETS

    def split(self, part: str) -> str | None:
        return self.splits.get(part, self.split("test") if part == "ood_test" else part)

    @classmethod
    def of_user(cls, setting: str, value: str, presets: Collection[str]) -> "Source":
        path = rereadable(Path(value).expanduser())
        if value and (path.exists() or matches_of(path)):
            resolved = path.resolve()
            name = (
                resolved.name if path.is_dir() else uncompressed(path).stem if path.exists() else resolved.parent.name
            )
            return cls(name, path=str(resolved))
        hub = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?", value)
        if hub and format_of(path) not in SUFFIXES:
            return cls(hub[2] or path.name, hub=hub[1], hub_config=hub[2])
        neighbours = [str(file) for file in path.parent.glob("*") if format_of(file) in SUFFIXES]
        raise LatentOODError(
            f"{setting} {value!r} is not a preset or a file.{suggestion(value, [*presets, *neighbours])}"
        )


@dataclass(frozen=True)
class Library:
    """Reads sources."""

    data_dir: Path | None
    cache_root: Path
    layout: Layout = field(default_factory=Layout)
    _listings: dict[Path, dict[str, FileSet]] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.data_dir is not None and not self.data_dir.is_dir():
            raise LatentOODError(f"data_dir {str(self.data_dir)!r} is not a folder.")

    def read(self, source: Source, part: str, *, labels: bool = True, flags: tuple[str, ...] = ()) -> Corpus | None:
        """The split for "train", "test", "ood_test" or "calibration" (which may be None), without blank texts."""
        files = self._files_for(source, part)
        if files is None:
            return None
        layout = self._layout(source, labels or bool(source.only_label or source.without_label))
        known: tuple[str, ...] = ()
        if labels and not source.hub and files != self._files_for(source, "train"):
            train = self.read(source, "train", flags=flags)
            known = tuple(train.classes if train else ())
        rules = (source.only_label, source.without_label, source.min_train_words * (part == "train"))
        changed = max(file.stat().st_ctime_ns for file in files.files)
        return _read(files, changed, layout, source.label_names, flags, known, bool(source.bundled), *rules)

    def required(self, source: Source, part: str, *, labels: bool = True) -> Corpus:
        corpus = self.read(source, part, labels=labels)
        assert corpus is not None  # Every source has train and test rows.
        return corpus

    def beside(self, source: Source, in_dist: Corpus, otherwise: str) -> Corpus:
        """Calibration rows or traffic, with any labels: the source's validation split, else the part `otherwise`."""
        library = self._with_any_labels(self.layout.label_column or in_dist.label_column)
        labels = bool(source.ood_label or (source.text_column and self.layout.label_column != NONE))
        return library.read(source, "calibration", labels=labels) or library.required(source, otherwise, labels=labels)

    def ood_rows(self, source: Source, part: str) -> Corpus:
        """The rows of a source of OOD texts: those that `ood_label` marks, if it marks any."""
        library = self if self.layout.ood_label is None else self._with_any_labels(self.layout.label_column)
        rows = library.required(source, part, labels=False)
        return replace(rows.out_of_scope() or rows, labels=None, outside=())

    def _with_any_labels(self, usual: str | None) -> "Library":
        ignored = NONE if self.layout.label_column == NONE else None
        return replace(self, layout=self.layout.with_any_labels(ignored, usual))

    def holds_vectors(self, source: Source) -> bool:
        files = self._files_for(source, "train") if source.path else None
        return files is not None and vector_column(files.open(self.layout), self._layout(source, True)) is not None

    def reading(self, **changes: Any) -> "Library":
        """The same library, with those changes to its layout."""
        return replace(self, layout=replace(self.layout, **changes))

    def is_undivided(self, source: Source) -> bool:
        """Whether the source is one table, which must be divided to give both train and test rows."""
        return self._files_for(source, "train") == self._files_for(source, "test")

    def validates_apart(self, source: Source, tested: str) -> bool:
        """Whether the source has a validation split that does not serve as its part `tested`."""
        return self._files_for(source, "calibration") not in (None, self._files_for(source, tested))

    def digest(self, source: Source) -> str:
        """Changes with the content of the source's files, and with how its preset reads them."""
        sets = filter(None, (self._files_for(source, part) for part in ("train", "calibration", "test", "ood_test")))
        content = [_checksum(file, file.stat().st_ctime_ns) for files in sets for file in files.files]
        rules = replace(source, name="", path=None, homepage=None, ood_test=())
        return xxhash.xxh3_64_hexdigest(repr((rules, content)).encode())

    def _layout(self, source: Source, labels: bool) -> Layout:
        if source.text_column:  # A preset knows its columns.
            label_column = source.label_column if labels else None
            return replace(
                self.layout if source.path else Layout(),
                text_column=source.text_column,
                label_column=label_column or NONE,
                translation_column=source.translation_column,
                translates=False,
                ood_label=source.ood_label or self.layout.ood_label,
            )
        if labels:
            return self.layout
        # Other files come from elsewhere than the in-distribution one, whose column names they need not share.
        first = self.layout.vector_column or self.layout.text_column
        named = [name for name in (first, self.layout.translation_column) if first and name]
        other = replace(self.layout, text_column=None, vector_column=None).for_texts(named)
        return replace(other, label_column=self.layout.label_column) if self.layout.partly_labelled else other

    def _files_for(self, source: Source, part: str) -> FileSet | None:
        # A validation split is optional, so it is looked for wherever the train split is.
        required = "train" if part == "calibration" else part
        files = self._splits(source, source.split(required))
        if required in source.splits and source.split(required) not in files:
            raise LatentOODError(f"The data set {source.name!r} has no split {source.split(required)!r}.")
        train, validation, test = (files.get(source.split(name) or "") for name in SPLIT_NAMES)
        tested = test or validation or train
        assigned = {
            "train": train or validation or test,
            "test": tested,
            "ood_test": files.get(source.split("ood_test") or "") or tested,
            "calibration": validation if train else None,
        }
        return assigned[part]

    def _splits(self, source: Source, wanted: str | None) -> dict[str, FileSet]:
        if source.bundled:
            return self._listing(Path(__file__).parent / "demo" / source.bundled)
        if source.path:
            path = Path(source.path).expanduser()
            if not path.exists() and not matches_of(path):
                raise LatentOODError(f"The data set {source.name!r} is missing: {path} does not exist.")
            return self._listing(path)
        local = self.data_dir and self.data_dir / (source.folder or source.name)
        if local and source.text_column and local.is_dir():
            files = self._listing(local)
            if wanted in files or not source.hub:
                return files
        if not source.hub:
            raise LatentOODError(
                f"The data set {source.name!r} is not on the hub, nor in data_dir. Get it from {source.homepage} "
                "and pass the file as in_dist=."
            )
        folder = HubSet(source.hub, source.hub_config, source.hub_files).folder(self.cache_root)
        # A hub set may have splits of any name, which a preset's `splits` can choose.
        by_name = {file.stem: FileSet.of([file], "") for file in sorted(folder.glob("*.parquet"))}
        usual = {split: by_name[name] for split, names in SPLIT_NAMES.items() for name in names if name in by_name}
        if not usual and len(by_name) > 1 and wanted not in by_name:
            raise LatentOODError(
                f"The data set {source.hub!r} has the splits {listed(list(by_name))}. Say which are train and test "
                "under splits: in a preset of your own."
            )
        if not usual and len(by_name) == 1:
            usual = {"train": by_name.popitem()[1]}
        return {
            split: replace(files, where=f"hub:{source.hub}/{files.files[0].stem}")
            for split, files in (by_name | usual).items()
        }

    def _listing(self, path: Path) -> dict[str, FileSet]:
        if path not in self._listings:
            self._listings[path] = splits_of(path, self.layout)
        return self._listings[path]


@lru_cache(maxsize=256)
def _checksum(file: Path, _changed: int) -> str:
    return checksum(file)


@lru_cache(maxsize=16)  # The jobs of a sweep read the same files.
def _read(
    files: FileSet,
    _changed: int,
    layout: Layout,
    label_names: tuple[str, ...],
    flags: tuple[str, ...],
    known: tuple[str, ...],
    is_demo: bool,
    only_label: str | None,
    without_label: str | None,
    min_words: int,
) -> Corpus:
    table = files.open(layout)
    if len(files.files) == 1:
        table = replace(table, where=files.where)
    corpus = replace(from_table(table, layout, label_names, flags, known), is_demo=is_demo)
    if only_label or without_label:
        corpus = corpus.of_classes({only_label} if only_label else set(corpus.classes) - {without_label})
    if min_words:
        corpus = corpus.where(len(parts(text)[0].split()) >= min_words for text in corpus.texts)
    corpus = corpus.without_blanks()
    if not corpus:
        raise LatentOODError(f"{corpus.origin} has no texts that are not blank.")
    corpus.log_reading()
    return corpus
