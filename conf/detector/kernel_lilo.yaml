# @package _global_
defaults:
  - override /aggregation: kernel_lilo

detector:
  _target_: latent_ood.detectors.L2
  aggregation: ${aggregation}
  pooling: ${pooling}
  subsample: null
  seed: ${seed}
  variant_of: {detector: l2, aggregation: kernel_lilo}
