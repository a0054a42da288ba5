_target_: latent_ood.detectors.Mahalanobis
aggregation: ${aggregation}
pooling: ${pooling}
covariance: tied  # per_class: as in the paper
shrinkage: auto  # Ledoit-Wolf; or 0 to 1
seed: ${seed}
