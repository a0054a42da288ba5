defaults:
  - common
  - sources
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
ood_train: null
traffic: null  # live texts to learn from: with labels, without, or some of each
ood_test: null  # null: the sets that suit in_dist
ood_flags: []  # 0/1 columns of in_dist that mark its OOD rows
read: start  # the first tokens of a text, as in the paper; whole: texts are read and scored as a guard does
pooling: cls
max_train: 2000
max_test: 500
layer_scan: true  # AUROC by layer and pooling, for the report
objective: auroc  # what a job returns to a Hydra sweeper, as a mean over the OOD sets

hydra:
  help:
    header: "latent-ood evaluate: fit one detector and measure it.\n"
