# @package _global_
# Near OOD: half of the classes are held out.
defaults:
  - override /backbone: minilm

in_dist: newsgroups
known_classes: 0.5
ood_test: []
max_train: 4000
max_test: 1000
