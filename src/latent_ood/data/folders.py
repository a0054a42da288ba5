"""Which files of a folder make up each split, and reading several files as one table."""

import glob
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import pyarrow as pa

from latent_ood.core.errors import LatentOODError, first_line, listed
from latent_ood.data.documents import documents_in
from latent_ood.data.layout import LABEL_NAMES, Layout, folded
from latent_ood.data.table import Record, Table
from latent_ood.data.tables import DOCUMENT_SUFFIXES, SUFFIXES, TABLE_SUFFIXES, holds_json, name_of, open_file
from latent_ood.data.text_files import format_of, uncompressed

log = logging.getLogger(__name__)

SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing"),
}
# Hidden files, Spark's markers, Excel's locks, and what describes a data set.
_NOT_DATA = re.compile(r"[._~].*|(readme|licen[cs]e|dataset_infos?|dataset_dict|label_names)(\.\w+)?", re.IGNORECASE)
# A folder with any other name may be a class, such as `license` or `_other`.
_NO_CLASS = re.compile(r"\..*|__\w+|_(temporary|delta_log|spark_metadata)")
# With this many files in the average class folder, they are documents and not lists of examples.
_DOCUMENTS_IN_A_CLASS = 5
_PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n")


@dataclass(frozen=True)
class FileSet:
    """The files of one table. The folders between `root` and a file are its class, or its `column=value`."""

    where: str
    files: tuple[Path, ...]
    root: Path
    are_documents: bool = False
    """Whether each file is one text, whose folder is its class only if every file is in one."""

    @classmethod
    def of(cls, files: Sequence[Path], where: str) -> "FileSet":
        root = Path(os.path.commonpath([file.parent for file in files]))
        are_documents = all(format_of(file) in DOCUMENT_SUFFIXES for file in files)
        return cls(name_of(files[0]) if len(files) == 1 else where, tuple(files), root, are_documents)

    def open(self, layout: Layout) -> Table:
        if len(self.files) == 1 and self.files[0].parent == self.root:
            return open_file(self.files[0], layout)
        if self.are_documents:
            layout = replace(layout, text_per=layout.text_per or "file")
        if len(formats := sorted(set(map(format_of, self.files)))) > 1 and not self.are_documents:
            raise LatentOODError(f"{self.where} mixes {listed(formats)} files. Name one kind, as in '*{formats[0]}'.")
        if formats == [".txt"] and layout.text_per is None:
            layout = replace(layout, text_per=self._text_per(layout))
        by_file = formats == [".txt"] and layout.text_per == "line" and not _are_parts(self.files)
        has_classes = not self.are_documents or all(file.parent != self.root for file in self.files)
        parts = [(open_file(f, layout), self._path_columns(f, by_file) if has_classes else {}) for f in self.files]
        fixed_columns = not holds_json(self.files[0], layout)
        where = f"{self.where} ({len(parts):,} files{', each one text' * (layout.text_per == 'file')})"
        return Table(where, lambda: _joined(parts, fixed_columns), _joined_schema(parts, self.where))

    def _text_per(self, layout: Layout) -> Literal["line", "file"] | None:
        folders = {file.parent for file in self.files}
        if all(file.name.startswith("part") or "-of-" in file.name for file in self.files) and _are_parts(self.files):
            return None
        if self.root not in folders and len(folders) == len(self.files):
            return "line"
        if self.root not in folders and len(self.files) >= _DOCUMENTS_IN_A_CLASS * len(folders):
            return "file"
        whole = (next(open_file(file, replace(layout, text_per="file")).records()) for file in self.files)
        texts = [text.strip() for record in whole for text in record.values()]
        in_paragraphs = sum(bool(_PARAGRAPH_BREAK.search(text)) for text in texts)
        if not any("\n" in text for text in texts) or 2 * in_paragraphs > len(texts) >= _DOCUMENTS_IN_A_CLASS:
            return "file"
        raise LatentOODError(
            f"{self.where} holds {len(self.files)} .txt files. Say what one text is: text_per=file, or "
            "text_per=line, where a file's name is the class of its lines unless label_column=none."
        )

    def _path_columns(self, file: Path, by_file: bool) -> dict[str, str]:
        folders = file.parent.relative_to(self.root).parts
        columns = dict(unquote(folder).split("=", 1) for folder in folders if "=" in folder)
        label = "/".join(folder for folder in folders if "=" not in folder)
        if not folders and by_file:
            label = uncompressed(file).stem
        return columns | ({LABEL_NAMES[0]: label} if label else {})


def open_table(path: Path, layout: Layout) -> Table:
    """A file, a folder or a pattern that holds one table."""
    splits = splits_of(path, layout)
    if len(splits) > 1:
        raise LatentOODError(f"{path} holds the splits {listed(list(splits))}. Name the file or folder of one.")
    return next(iter(splits.values())).open(layout)


def matches_of(pattern: Path) -> list[Path]:
    """The files that a pattern such as `logs/*.csv` stands for."""
    found = map(Path, glob.glob(str(pattern), recursive=True)) if "*" in str(pattern) else ()  # noqa: PTH207
    return sorted(file for file in found if file.is_file() and format_of(file) in SUFFIXES)


def splits_of(path: Path, layout: Layout) -> dict[str, FileSet]:
    """The files of each split. Files that name no split are "train"."""
    if not path.is_dir():
        return {"train": FileSet.of([path] if path.exists() else matches_of(path) or [path], str(path))}
    if documents := documents_in(path, layout.text_per == "file"):
        return {"train": FileSet(str(path), tuple(documents), path, are_documents=True)}
    entries = list(_entries(path))
    if not entries:
        raise LatentOODError(f"{path} holds no file of a kind that can be read: {', '.join(SUFFIXES)}.")
    by_split = defaultdict(list)
    for entry in entries:
        by_split[_split_named_by(entry)].append(entry)
    others = by_split.pop("", [])
    if not by_split and len(others) == 1 and others[0].is_dir() and "=" not in others[0].name:
        return splits_of(others[0], layout)
    for split in by_split.keys() - {"train"}:  # Such as test_predictions.csv beside test.csv.
        if exact := list(filter(_is_plainly_a_split, by_split[split])):
            others += [entry for entry in by_split[split] if entry not in exact]
            by_split[split] = exact
    named = [entry for group in by_split.values() for entry in group]
    rivals = [entry for entry in others if _kind(entry) in map(_kind, named)]
    settled = "train" in by_split and len(by_split) > 1 and all(map(_is_plainly_a_split, named))
    if not by_split or (rivals and not settled and layout.text_per):
        return {"train": _one_table(path, entries)}
    if rivals and not settled:
        raise LatentOODError(
            f"In {path}, {named[0].name} may be a split, or one of several like {rivals[0].name}. Name the file to "
            f"read, or read them all with {_all_of(path, rivals[0])}."
        )
    if others:
        log.warning("In %s, these name no split and are left out: %s.", path, listed([e.name for e in others]))
    return {split: _one_table(path, group) for split, group in by_split.items()}


def _one_table(folder: Path, entries: list[Path]) -> FileSet:
    if len(entries) == 1 and entries[0].is_dir() and "=" not in entries[0].name:
        return _one_table(entries[0], list(_entries(entries[0])))
    files = [entry for entry in entries if not entry.is_dir()]
    inner = [file for entry in entries if entry.is_dir() for file in _files_under(entry)]
    if files and inner:
        raise LatentOODError(
            f"{folder} holds both files, such as {files[0].name}, and folders of them. Name those to read, as in "
            f"'{folder}/*/*{format_of(inner[0])}'."
        )
    if nested := next(filter(_is_plainly_a_split, inner), None):
        raise LatentOODError(f"{folder} holds several data sets. Name one, such as {nested.parent}.")
    loose_texts = all(format_of(file) == ".txt" for file in files) and not all(map(_split_named_by, files))
    if not loose_texts and not _are_parts(files):
        raise LatentOODError(
            f"{folder} has both {files[0].name} and {files[-1].name}, which are not numbered parts of one table. "
            f"Name one, or read them all with '{folder}/*{format_of(files[0])}'. If each is a class, put each in a "
            "folder of that name."
        )
    return FileSet(name_of(files[0]) if len(files) == 1 else str(folder), tuple(files or inner), folder)


def _entries(folder: Path) -> Iterator[Path]:
    """The tables in a folder, and the folders in it that hold any, with part 2 before part 10."""
    for entry in sorted(folder.iterdir(), key=lambda entry: re.sub(r"\d+", lambda n: n[0].zfill(12), entry.name)):
        if entry.is_dir():
            if not _NO_CLASS.fullmatch(entry.name) and any(_entries(entry)):
                yield entry
        elif not _NOT_DATA.fullmatch(entry.name) and _kind(entry) in TABLE_SUFFIXES:
            yield entry


def _files_under(folder: Path) -> list[Path]:
    return [file for entry in _entries(folder) for file in (_files_under(entry) if entry.is_dir() else [entry])]


def _kind(entry: Path) -> str:
    return "/" if entry.is_dir() else format_of(entry)


def _split_named_by(entry: Path) -> str:
    """The split in a name such as train_data.csv, or "". A folder must have the split's name alone."""
    name = uncompressed(entry).stem.lower()
    words = [name] if entry.is_dir() else re.split("[^a-z]+", name)
    found = [split for split, names in SPLIT_NAMES.items() if not set(names).isdisjoint(words)]
    return found[0] if len(found) == 1 else ""


def _is_plainly_a_split(entry: Path) -> bool:
    name = re.sub(r"-\d+-of-\d+.*", "", uncompressed(entry).stem.lower())
    return any(name in names for names in SPLIT_NAMES.values())


def _are_parts(files: Sequence[Path]) -> bool:
    """Whether the names differ, and only in numbers and hexadecimal ids. Versions, as in data_v2, are no parts."""
    ids = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|(?<![_.-]v)(?<!^v)(?<!\d)\d+"
    paths = set(map(uncompressed, files))
    return len(paths) == len(files) and len({re.sub(ids, "0", path.name) for path in paths}) <= 1


def _all_of(folder: Path, example: Path) -> str:
    file = _files_under(example)[0] if example.is_dir() else example
    if format_of(file) == ".txt":
        return "text_per=line or text_per=file"
    return f"'{folder}/{'*/' * example.is_dir()}*{format_of(file)}'"


def _joined(parts: Sequence[tuple[Table, dict[str, str]]], fixed_columns: bool) -> Iterator[Record]:
    first: tuple[str, list[str]] | None = None
    for table, added in parts:
        for row, record in enumerate(table.records()):
            if row == 0:
                first = first or (table.where, list(record))
                spelling = {folded(name): name for name in first[1]}
                if fixed_columns and set(map(folded, record)) != spelling.keys():
                    raise LatentOODError(
                        f"{table.where} has the columns {listed(list(record))}, and {first[0]} has "
                        f"{listed(first[1])}. The parts of one table must agree."
                    )
                if any(folded(name) in LABEL_NAMES for name in record):  # Its own labels outrank its folder's name.
                    added = {name: value for name, value in added.items() if name != LABEL_NAMES[0]}
            if fixed_columns and record.keys() != set(spelling.values()):
                record = {spelling[folded(name)]: value for name, value in record.items()}
            yield record | {name: value for name, value in added.items() if name not in record}


def _joined_schema(parts: Sequence[tuple[Table, dict[str, str]]], where: str) -> pa.Schema | None:
    if parts[0][0].schema is None:
        return None
    try:
        schema = pa.unify_schemas([table.schema for table, _ in parts], promote_options="permissive")
    except pa.ArrowException as error:
        raise LatentOODError(f"The parts of {where} do not agree: {first_line(error)}.") from error
    first = next(_joined(parts, fixed_columns=False), {})
    return pa.schema([*schema, *((name, pa.string()) for name in first if name not in schema.names)], schema.metadata)
