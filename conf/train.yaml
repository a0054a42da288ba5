defaults:
  - common
  - sources
  - _self_
  - backbone: bert
  - trainer: default
  - logger: wandb
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

in_dist: imdb
output: ${hydra:runtime.output_dir}/model
overwrite: false
max_train: null
max_test: 5000
epochs: 3
batch_size: 32
learning_rate: 5.0e-5
head_learning_rate: 1.0e-3
weight_decay: 0.01
warmup: 0.1  # share of the steps
patience: 2  # epochs without a better validation accuracy

hydra:
  help:
    header: "latent-ood train: fine-tune a backbone as a classifier.\n"
