"""Data sets from the Hugging Face hub, kept as Parquet so that only the first run asks the network."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.storage.cache import section_folder
from latent_ood.storage.files import atomic, checksum, exclusive, writing_cache


@dataclass(frozen=True)
class HubSet:
    repository: str
    """A hub id, or a folder laid out as a hub repository."""
    config: str | None = None
    files: Mapping[str, str] | None = None
    """A pattern for each split wanted, where building every split would take too long."""

    def folder(self, cache_root: Path) -> Path:
        """A folder of `<split>.parquet`."""
        local = Path(self.repository).is_dir()
        content = [checksum(file) for file in sorted(Path(self.repository).rglob("*")) if local and file.is_file()]
        key = json.dumps([self.repository, self.config, self.files and dict(self.files), content])
        folder = section_folder(cache_root, "datasets", key)
        if not folder.exists():
            with writing_cache(folder), exclusive(folder.parent / "lock"):
                if not folder.exists():
                    self._store(self._download(local), folder)
        return folder

    @staticmethod
    def _store(splits: Any, folder: Path) -> None:
        with atomic(folder) as scratch, _quiet_datasets():
            scratch.mkdir()
            for split, rows in splits.items():
                rows.to_parquet(scratch / f"{split}.parquet")

    def _download(self, local: bool) -> Any:
        try:
            if not local:
                from huggingface_hub import HfApi

                # Fails within seconds where `datasets` would retry for minutes.
                HfApi().dataset_info(self.repository, timeout=10)
            with _quiet_datasets() as datasets:
                files = self.files and dict(self.files)
                return datasets.load_dataset(
                    self.repository, self.config, data_files=files, verification_mode="no_checks"
                )
        except Exception as error:  # The hub's client and `datasets` raise those of several libraries.
            if self.config is None and (configs := re.search(r"available configs: \['(.*?)'.*\]", str(error))):
                raise LatentOODError(
                    f"The data set {self.repository!r} has several parts. Choose among its {configs[0]}, as in "
                    f"{self.repository}:{configs[1]}."
                ) from error
            raise LatentOODError(
                f"The data set {self.repository!r} cannot be downloaded ({first_line(error)}). Give a file, or "
                "point data_dir= at a folder of <name>/<split>.parquet, or try experiment=demo, which needs none. "
                "A model that cannot be downloaded either is replaced with backbone=."
            ) from error


@contextmanager
def _quiet_datasets() -> Iterator[Any]:
    import datasets

    shown = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield datasets
    finally:
        if shown:
            datasets.enable_progress_bars()
