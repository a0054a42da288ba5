# @package _global_
# Near OOD: queries outside the 150 intents.
defaults:
  - override /backbone: minilm

in_dist: clinc150
max_train: null
max_test: null
