defaults:
  - common
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs: ???
output: null  # null: the folder of the runs

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood report: tables and figures from finished runs.\n"
