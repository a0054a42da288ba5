_target_: latent_ood.detectors.L2
aggregation: ${aggregation}
pooling: ${pooling}
subsample: null  # the paper uses 0.1
seed: ${seed}
