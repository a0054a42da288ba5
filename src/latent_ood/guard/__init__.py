"""A backbone, a detector and a calibrated threshold, to put in front of a classifier."""

from latent_ood.guard.guard import Guard, Verdict

__all__ = ["Guard", "Verdict"]
