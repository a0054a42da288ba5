_target_: latent_ood.detectors.WassCombo
signal: attention  # pooler: as in the authors' code
percentile: 98
k: 4
window: 0.1
max_references: 1000
seed: ${seed}
