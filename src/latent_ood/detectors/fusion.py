from latent_ood.detectors.base import Detector


class Fusion(Detector):
    pass
