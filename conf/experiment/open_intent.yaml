# @package _global_
# The open-intent protocol: a share of the classes is known, and all other test rows are one open class.
defaults:
  - override /backbone: mpnet
  - override /detector: fusion

in_dist: open_banking
known_classes: 0.5
ood_test: []
max_train: null
max_test: null
layer_scan: false
objective: open_accuracy
