# @package _global_
# Far OOD: another domain.
defaults:
  - override /backbone: distilbert_sst2

in_dist: sst2
max_train: 4000
max_test: 1000
