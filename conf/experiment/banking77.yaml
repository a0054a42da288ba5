# @package _global_
# Near OOD: half of the classes are held out.
defaults:
  - override /backbone: minilm

in_dist: banking77
known_classes: 0.5
ood_test: []
max_train: null
max_test: null
