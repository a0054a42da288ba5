defaults:
  - common
  - guarding
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

overwrite: false

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood calibrate: set a guard's threshold from new in-distribution rows, without a refit.\n"
