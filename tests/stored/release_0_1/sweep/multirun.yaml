hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: sweep
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: 'latent-ood evaluate: fit one detector and measure it.

      '
    footer: '== Groups (group=option; a dataset is named in in_dist, ood_train or
      ood_test) ==


      $APP_CONFIG_GROUPS

      Add -m to sweep over comma-separated values. --hydra-help lists Hydra''s own
      flags.

      '
    template: '${hydra.help.header}

      == Settings (key=value) ==


      $CONFIG

      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    sweep:
      _target_: latent_ood.cli.sweeps.Watcher
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.sweep.dir=sweep
    - hydra.mode=MULTIRUN
    task:
    - in_dist=tickets.csv
    - backbone.name=model
    - ood_test=weather.csv
    - logger=none
    - layer_scan=false
    - max_test=20
  job:
    name: launch
    chdir: false
    override_dirname: backbone.name=model,in_dist=tickets.csv,layer_scan=false,logger=none,max_test=20,ood_test=weather.csv
    id: ???
    num: ???
    config_name: evaluate
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /project
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /latent-ood/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      experiment: null
      logger: none
      trainer: default
      detector: mahalanobis
      aggregation: mean
      backbone: bert_imdb
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
text_column: null
translation_column: null
encoding: utf-8-sig
separator: null
label_column: null
known_classes: null
test_share: 0.2
data_dir: ${oc.env:LATENT_OOD_DATA,null}
cache_dir: ${oc.env:LATENT_OOD_CACHE,null}
seed: 0
in_dist: tickets.csv
ood_train: null
ood_test: weather.csv
ood_flags: []
pooling: cls
max_train: 2000
max_test: 20
layer_scan: false
objective: auroc
backbone:
  name: model
  revision: null
  max_length: null
  depth: null
  precision: float32
  token_budget: null
  prefix: ''
  encoder_only: false
  attention_layer: -1
  count_prompt: true
  count_end: true
  trust_remote_code: false
aggregation:
  _target_: latent_ood.aggregation.Mean
detector:
  _target_: latent_ood.detectors.Mahalanobis
  aggregation: ${aggregation}
  pooling: ${pooling}
  covariance: tied
  shrinkage: auto
  seed: ${seed}
trainer:
  accelerator: auto
  devices: 1
logger:
  mode: disabled
