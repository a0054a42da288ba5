_target_: latent_ood.detectors.WassToUniform
signal: attention  # pooler: as in the authors' code
