defaults:
  - common
  - guarding
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

label_column: null  # none: every row is in scope, whatever its label
ood_label: null  # the label that marks out-of-scope rows
no_label: null
overwrite: false
bundle_model: true  # false: a model from the hub is named in the guard, and not copied into it

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood calibrate: set a guard's threshold from new in-distribution rows, without a refit.\n"
