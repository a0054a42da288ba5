defaults:
  - common
  - sources
  - measuring
  - _self_
  - backbone: mpnet
  - loss: cosine_margin
  - aggregation: mean
  - detector: null
  - trainer: default
  - logger: wandb
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

in_dist: imdb
output: ${hydra:runtime.output_dir}/model
overwrite: false
test_share: null  # null: 0.2, of which a small table gives up to half back to training
max_train: null
max_test: 5000
epochs: 3  # a small file is gone through several times in each
batch_size: 32
learning_rate: null  # null: 5e-5 for a model of width 768, and in inverse proportion for others
head_learning_rate: 1.0e-3
weight_decay: 0.01
warmup: 0.1  # share of the steps
patience: 2  # epochs without a better validation accuracy

hydra:
  help:
    header: "latent-ood train: fine-tune a backbone as a classifier.\n"
