defaults:
  - common
  - sources
  - _self_
  - backbone: auto
  - aggregation: mean
  - detector: fusion
  - trainer: default
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

in_dist: ???
output: guard
overwrite: false
bundle_model: true  # false: a model from the hub is named in the guard, and not copied into it
false_rejection_rate: 0.05
traffic: null  # live texts: with labels, without, or some of each
calibration: null  # rows set apart for the threshold; null: the traffic, else the validation split, else in_dist
unseen: false  # true: the backbone, though trained elsewhere, never saw in_dist
ood_train: null
ood_flags: []
read: whole  # all of a text, without markup, greetings and slips; start: its first tokens as they are
pooling: cls
meaning_model: null  # for fusion on translations: a multilingual sentence encoder, such as labse
device: null  # such as cpu or cuda:1; null: a GPU if there is one
max_train: 20000

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood fit: fit, calibrate and save a guard.\n"
