# @package _global_
defaults:
  - override /aggregation: last

pooling: mean
detector:
  _target_: latent_ood.detectors.RelativeMahalanobis
  aggregation: ${aggregation}
  pooling: ${pooling}
  shrinkage: auto  # Ledoit-Wolf; or 0 to 1
  seed: ${seed}
