"""The kinds of output that commands write."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Kind:
    name: str
    """Names its receipt and its lock."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """A glob for each of its files, and a regular expression that the file's content matches."""
    anchors: tuple[str, ...] = ()
    """With no receipt, as after a copy that left out hidden files, `files` count only beside one of these."""
    fills_folder: bool = False
    """Whether the folder is the output, and so may hold nothing else."""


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
    anchors=("guard.json",),
    fills_folder=True,
)
MODEL = Kind(
    "model",
    {"training_record.json": rb'^{"format": \d+, "classes"', **dict.fromkeys(_MODEL_FILES, b"")},
    anchors=("training_record.json",),
    fills_folder=True,
)
RESULTS = Kind(
    "results",
    {
        "run.json": rb'"format": \d+,\s+"scores"',
        "scores.parquet": rb'"name": "is_ood"',
        "results.csv": rb"^detector,aggregation,pooling,ood_train,ood_test,",
    },
    anchors=("run.json", "multirun.yaml"),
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
    anchors=("report.html",),
)
FAILURE = Kind("failure", {"failure.json": rb'^{"sweep"'}, anchors=("failure.json",))
# Hydra writes these itself, so they are only checked.
HYDRA_RUN, HYDRA_SWEEP = (
    Kind("hydra", {name: rb"latent[-_]ood"}, anchors=(name,)) for name in (".hydra/hydra.yaml", "multirun.yaml")
)
