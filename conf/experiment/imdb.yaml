# @package _global_
# Far OOD: another domain.
defaults:
  - override /backbone: distilbert_sst2

in_dist: imdb
max_train: 1500
max_test: 500
