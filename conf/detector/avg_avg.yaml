# @package _global_
pooling: mean
detector:
  _target_: latent_ood.detectors.Mahalanobis
  aggregation: ${aggregation}
  pooling: ${pooling}
  covariance: tied  # per_class: as in the paper
  shrinkage: auto  # Ledoit-Wolf; or 0 to 1
  seed: ${seed}
  variant_of: {detector: mahalanobis, aggregation: mean, pooling: mean}
