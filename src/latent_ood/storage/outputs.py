"""The one way in which a command writes to a place that the user named: it replaces only what it wrote.

A hidden receipt beside each output lists its files with their checksums. A file that the receipt does not list, or
that has changed since, is the user's, and no setting lets it be replaced.
"""

import errno
import glob
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from latent_ood.core.checks import checked
from latent_ood.core.errors import LatentOODError
from latent_ood.storage.files import atomic, checksum, files_under, flush_to_disk, scratch_path, writing
from latent_ood.storage.kinds import Kind


class Output:
    """The files of one `kind` in `folder`. Hold `claimed` while working, and write inside `replacing`."""

    def __init__(self, folder: Path, kind: Kind) -> None:
        self.given, self.folder, self.kind = folder, folder.resolve(), kind
        self._receipt = self.folder / f".{kind.name}.latent-ood"

    @classmethod
    def file(cls, path: Path) -> "Output":
        """A single file, whose name is `kind.name`."""
        path = path.resolve() if path.is_symlink() else path
        return cls(path.parent, Kind(path.name, {glob.escape(path.name): b""}))

    def hidden_path(self, ending: str) -> Path:
        """A place for work in progress. It is inside a folder that exists, whose parent may be read-only."""
        if self.kind.fills_folder and not self.folder.is_dir():
            return self.folder.with_name(f".{self.folder.name}.{ending}")
        return self.folder / f".{self.kind.name}.{ending}"

    @contextmanager
    def claimed(self, overwrite: bool = True) -> Iterator["Output"]:
        """Refuse now, not after a long job, if the place is taken or cannot be written; then keep others out."""
        self.check(overwrite)
        lock_file = self.hidden_path("latent-ood-lock")
        lock = FileLock(lock_file, blocking=False)
        with writing(self.given):
            lock_file.parent.mkdir(parents=True, exist_ok=True)
            lock_file.touch()  # The lock would report a place that cannot be written as one that is taken.
            try:
                lock.acquire()
            except Timeout:
                raise LatentOODError(
                    f"Another job is writing {self._described}. Wait for it, or choose another place."
                ) from None
        try:
            self.check(overwrite)  # The lock's last holder may have just finished.
            yield self
        finally:
            with suppress(OSError):
                lock_file.unlink()
            lock.release()

    def check(self, overwrite: bool = True, names: Iterable[str] | None = None) -> dict[str, str]:
        """Refuse if writing `names` (default: the kind's) would harm the user's files. Return those that are ours."""
        with writing(self.given):
            if self.folder.exists() and not self.folder.is_dir():
                raise LatentOODError(f"{self.given} is a file, and a folder is needed. Choose another place.")
            own = self._own_files()
            if self.kind.fills_folder:
                self._require_nothing_else(own, checked("overwrite", overwrite, bool))
            if names is None:
                fixed = (pattern for pattern in self.kind.files if "*" not in pattern)
                names = [self._name(file) for pattern in fixed for file in self.folder.glob(pattern)]
            for name in names:
                path = self.folder / name
                # An empty file, such as a caller's temporary one, has nothing to lose.
                if name not in own and (path.is_dir() or (path.exists() and path.stat().st_size)):
                    raise LatentOODError(
                        f"{self.given / name} is not an output of latent-ood, or has been changed since, so it is "
                        "not replaced. Move it, or choose another place."
                    )
        return own

    def adopt(self) -> None:
        """Give a receipt to what release 0.1 wrote here, before the file that it is known by is replaced."""
        if (own := self.check()) and not self._receipt.exists():
            with writing(self.given):
                _write_receipt(self._receipt, own.items())

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder to write into. Its files then take their places: all of them, or none."""
        place = self.hidden_path("latent-ood")
        with writing(self.given), scratch_path(place.parent, place.name[1:]) as staged:
            staged.mkdir(parents=True)
            yield staged
            flush_to_disk(staged)
            new = {file.relative_to(staged).as_posix(): checksum(file) for file in files_under(staged)}
            old = self.check(names=new)
            if not self.folder.exists():
                _write_receipt(staged / self._receipt.name, new.items())
                staged.rename(self.folder)
                return
            # Both sets are on the receipt while files move, so that a kill leaves none that seems foreign.
            _write_receipt(self._receipt, [*old.items(), *new.items()])
            earlier = map(self._name, _visible_files(self.folder)) if self.kind.fills_folder else old
            stale = set(earlier) - new.keys() if self.kind.fills_folder or self.kind.is_one_whole else set()
            self._move_in(staged, [name for name in new if new[name] != old.get(name)], stale)
            with suppress(OSError):  # The longer receipt holds too.
                _write_receipt(self._receipt, (item for item in (old | new).items() if item[0] not in stale))

    def _move_in(self, staged: Path, names: list[str], stale: Iterable[str]) -> None:
        """Move file by file, since the folder itself may be a mount point or someone's working directory."""
        previous = staged.with_suffix(".previous")
        moves = [(self.folder / name, previous / name) for name in stale]
        for name in names:
            target = self.folder / name
            if target.exists():
                shutil.copymode(target, staged / name)
                if name != names[-1]:  # The last move completes the change, so it is never undone.
                    moves.append((target, previous / name))
            moves.append((staged / name, target))
        try:
            for source, target in moves:
                _move(source, target)
        except BaseException:
            if moves and moves[-1][0].exists():
                for source, target in reversed(moves[:-1]):
                    if target.exists() and not source.exists():
                        _move(target, source)
            shutil.rmtree(previous, ignore_errors=True)
            raise
        shutil.rmtree(previous, ignore_errors=True)
        for name in stale:
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()

    def _own_files(self) -> dict[str, str]:
        """The checksum of each file here that is still as this product wrote it."""
        try:
            listed = {(name, digest) for name, digest in json.loads(self._receipt.read_bytes())}
        except (FileNotFoundError, ValueError, TypeError):
            return self._recognised_files()
        found = {name: checksum(self.folder / name) for name, _ in listed if (self.folder / name).is_file()}
        return {name: digest for name, digest in found.items() if (name, digest) in listed}

    def _recognised_files(self) -> dict[str, str]:
        def matching(marks: Mapping[str, bytes]) -> list[Path]:
            found = ((file, mark) for pattern, mark in marks.items() for file in self.folder.glob(pattern))
            return [file for file, mark in found if file.is_file() and (not mark or re.search(mark, file.read_bytes()))]

        if not matching(self.kind.anchors):
            return {}
        return {self._name(file): checksum(file) for file in matching(self.kind.files)}

    def _require_nothing_else(self, own: dict[str, str], overwrite: bool) -> None:
        kind = self.kind.name
        for file in _visible_files(self.folder):
            if self._name(file) not in own:
                holds = f"holds more than a {kind}" if own else f"is not a {kind}"
                raise LatentOODError(
                    f"{self.given} {holds} that latent-ood wrote, so it is not replaced: {self._name(file)} is "
                    "another file, or has been changed. Choose a new or empty folder."
                )
        if own and not overwrite:
            raise LatentOODError(f"output {str(self.given)!r} already holds a {kind}. Replace it with overwrite=true.")

    def _name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()

    @property
    def _described(self) -> str:
        return f"the {self.kind.name} in {self.given}" if self.kind.anchors else str(self.given / self.kind.name)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Hidden entries, and the lost+found of a fresh volume, are left as they are and stand in nobody's way."""
    for entry in sorted(folder.glob("[!.]*")):
        if entry.is_symlink() or not entry.is_dir():
            yield entry
        elif entry.name != "lost+found":
            yield from _visible_files(entry)


def _write_receipt(path: Path, files: Iterable[tuple[str, str]]) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(sorted(set(files))), encoding="utf-8")


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        # A file that a container mounts cannot be renamed over, nor can one on another volume.
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        shutil.copyfile(source, target)
