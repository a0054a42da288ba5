# @package _global_
defaults:
  - override /aggregation: lilo

detector:
  _target_: latent_ood.detectors.L2
  aggregation: ${aggregation}
  pooling: ${pooling}
  subsample: null  # the paper uses 0.1
  seed: ${seed}
  variant_of: {detector: l2, aggregation: lilo}
