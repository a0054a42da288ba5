defaults:
  - common
  - guarding
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

overwrite: false
bundle_model: true  # false: a model from the hub is named in the guard, and not copied into it

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood calibrate: set a guard's threshold from new in-distribution rows, without a refit.\n"
