_target_: latent_ood.detectors.WassToData
signal: attention  # pooler: as in the authors' code
k: 4
window: 0.1
max_references: 1000
seed: ${seed}
