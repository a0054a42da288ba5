"""The kinds of output that commands write."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Kind:
    name: str
    """Names its receipt and its lock."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """A glob for each of its files, and a regular expression that the file's content matches."""
    anchors: Mapping[str, bytes] = field(default_factory=dict)
    """Release 0.1 wrote no receipts. Its `files` count as ours beside one of these, with content that matches."""
    fills_folder: bool = False
    """Whether the folder is the output, and so may hold nothing else."""
    is_one_whole: bool = False
    """Whether files of an earlier output go, if the new one has none of their name."""


_MODEL_FILES = (
    *("config.json", "*_config.json", "*token*.json", "vocab.*", "merges.txt", "bpe.codes", "*.model", "*.spm"),
    *("model*.safetensors*", "pytorch_model*.bin*"),
)

GUARD = Kind(
    "guard",
    {
        "guard.json": rb'"checksum"',
        "guard.safetensors": b"",
        **{f"backbone/{name}": b"" for name in (*_MODEL_FILES, "*.py")},
    },
    anchors={"guard.json": rb'^{\s+"format": 1,'},
    fills_folder=True,
)
MODEL = Kind(
    "model",
    {"training_record.json": rb'^{"format": \d+, "classes"', **dict.fromkeys(_MODEL_FILES, b"")},
    anchors={"training_record.json": rb'"patience": \d+}}$'},
    fills_folder=True,
)
RESULTS = Kind(
    "results",
    {
        "run.json": rb'"format": \d+,\s+"scores"',
        "scores.parquet": rb'"name": "is_ood"',
        "results.csv": rb"^detector,aggregation,pooling,ood_train,ood_test,",
    },
    anchors={"run.json": rb'"latent-ood": "0\.1\.', "multirun.yaml": rb"latent_ood\.cli\.sweeps\.Watcher"},
)
REPORT = Kind(
    "report",
    {
        "report.html": rb"<title>OOD detection on ",
        "tables/*.md": rb"^\| (detector|OOD set) \|",
        "tables/*.tex": rb"\\toprule\s+{}(detector|OOD set) &",
        "figures/*.svg": rb'width="331.2pt" height="230.4pt"',
        "figures/*.pdf": rb"/MediaBox \[ 0 0 331.2 230.4 \]",
    },
    anchors={"report.html": rb"'unsafe-inline'\">\s+<title>OOD detection on "},
    is_one_whole=True,
)
FAILURE = Kind("failure", {"failure.json": b""}, anchors={"failure.json": rb'^{"sweep"'})
# Hydra writes these itself, so they have no receipt and are only checked.
_OURS = rb"latent[-_]ood"
HYDRA_RUN = Kind(
    "hydra",
    {f".hydra/{name}.yaml": b"" for name in ("hydra", "config", "overrides")},
    anchors={".hydra/hydra.yaml": _OURS},
)
HYDRA_SWEEP = Kind("hydra", {"multirun.yaml": b""}, anchors={"multirun.yaml": _OURS})
