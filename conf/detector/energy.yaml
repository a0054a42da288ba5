_target_: latent_ood.detectors.Energy
temperature: 1.0
