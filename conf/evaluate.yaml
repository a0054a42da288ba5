defaults:
  - common
  - sources
  - measuring
  - _self_
  - backbone: bert_imdb
  - aggregation: mean
  - detector: mahalanobis
  - trainer: default
  - logger: wandb
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

in_dist: imdb
max_train: 2000
max_test: 500

hydra:
  help:
    header: "latent-ood evaluate: fit one detector and measure it.\n"
