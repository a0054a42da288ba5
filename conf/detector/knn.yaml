# @package _global_
defaults:
  - override /aggregation: last

pooling: mean
detector:
  _target_: latent_ood.detectors.KNN
  aggregation: ${aggregation}
  pooling: ${pooling}
  k: 1
  seed: ${seed}
