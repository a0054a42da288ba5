"""Tell when a text is out of distribution for a transformer, from its hidden states."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latent_ood.backbone.module import LatentModule
    from latent_ood.backbone.settings import Backbone
    from latent_ood.core.errors import LatentOODError
    from latent_ood.core.latents import Latents
    from latent_ood.guard import Guard, Verdict

__all__ = ["Backbone", "Guard", "LatentModule", "LatentOODError", "Latents", "Verdict"]

# Imported on first use, so that `--help` does not wait for torch, nor a guard for Lightning.
_HOMES = {
    "Backbone": "backbone.settings",
    "Guard": "guard",
    "LatentModule": "backbone.module",
    "LatentOODError": "core.errors",
    "Latents": "core.latents",
    "Verdict": "guard",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
