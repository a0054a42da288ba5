defaults:
  - common
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

cache_dir: ${oc.env:LATENT_OOD_CACHE,null}
clear: false

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    header: "latent-ood cache: show the cache's size, or clear it.\n"
