"""Every detector in conf/detector/, built as the command line builds it."""

from hydra import compose, initialize_config_dir

from latent_ood.cli import objects
from latent_ood.core.conf import CONF

DETECTORS = sorted(file.stem for file in (CONF / "detector").glob("*.yaml"))


def composed(command, *overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose(command, list(overrides))


def detector(name, *overrides):
    return objects.detector(composed("evaluate", f"detector={name}", *overrides))
