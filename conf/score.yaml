defaults:
  - common
  - guarding
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

nearest: 0  # how many nearest reference rows to list for each rejected text
column_prefix: ""  # put before the names of the added columns

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood score: a verdict for every row of a file.\n"
