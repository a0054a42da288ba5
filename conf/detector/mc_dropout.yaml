_target_: latent_ood.detectors.MCDropout
passes: 10
seed: ${seed}
