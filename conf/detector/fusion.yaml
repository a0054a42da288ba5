_target_: latent_ood.detectors.Fusion
seed: ${seed}
