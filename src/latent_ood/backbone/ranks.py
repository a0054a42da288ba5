"""Which of the processes that share one job this is."""

import os
from collections.abc import Mapping
from typing import Any


def is_started_by_a_cluster(trainer: Mapping[str, Any] | None) -> bool:
    """Whether Lightning's settings say that srun or torchrun starts the job's processes."""
    strategy = str((trainer or {}).get("strategy", "auto"))
    return (strategy != "auto" or (trainer or {}).get("num_nodes", 1) != 1) and not any(
        own in strategy for own in ("spawn", "fork", "notebook")
    )


def is_helper_rank(trainer: Mapping[str, Any] | None) -> bool:
    """Whether this process was started only to share the model's work with the first one."""
    rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or os.environ.get("LOCAL_RANK") or 0
    return is_started_by_a_cluster(trainer) and int(rank) > 0


class HelperRankDone(Exception):
    """This process has done its share of the model's work. The first rank does the rest of the job alone."""


def end_if_helper_rank(trainer: Mapping[str, Any] | None) -> None:
    if is_helper_rank(trainer):
        raise HelperRankDone
