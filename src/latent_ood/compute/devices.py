"""Where tensors live, and what a forked child needs to use the CPU."""

import ctypes
import os
import platform
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch

from latent_ood.core.errors import LatentOODError, first_line

_SOFT_PAUSE = 1


def best_device(trainer: Mapping[str, Any] | None = None) -> torch.device:
    """A GPU if there is one, unless Lightning's settings in `trainer` ask for the CPU."""
    wanted = (trainer or {}).get("accelerator") != "cpu"
    return torch.device("cuda" if wanted and torch.cuda.is_available() else "cpu")


def chosen_device(name: str | torch.device | None, trainer: Mapping[str, Any] | None = None) -> torch.device:
    if name is None:
        return best_device(trainer)
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise LatentOODError(f"device {str(name)!r} cannot be used: {first_line(error)}. Try device=cpu.") from error


def device_for_scores(device: torch.device) -> torch.device:
    """Detectors need float64, which Apple's MPS lacks."""
    return torch.device("cpu") if device.type == "mps" else device


@cache
def survive_forks() -> None:
    """GNU OpenMP hangs in a child that inherits its pool of threads, so from now on the pool ends before a fork.

    Parent and child each start a new one when they next need it.
    """
    if platform.system() == "Linux" and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        os.register_at_fork(before=lambda: pause(_SOFT_PAUSE))
