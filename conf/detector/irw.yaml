_target_: latent_ood.detectors.IRW
aggregation: ${aggregation}
pooling: ${pooling}
directions: 1000
whiten: true
seed: ${seed}
