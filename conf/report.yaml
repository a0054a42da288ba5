defaults:
  - common
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs: ???
output: null  # null: the folder of the runs
objective: null  # the metric of the main table; null: the runs' own
baseline: null  # the method that paired tests compare with; null: the best

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood report: tables and figures from finished runs.\n"
