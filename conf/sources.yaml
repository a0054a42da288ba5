# What the commands that learn from a corpus share.
defaults:
  - reading
  - _self_

label_column: null  # none: ignore the labels
no_label: null  # the label of rows that have none: a value, blank, or none; null: -1, where that is safe
ood_label: null  # the label that marks out-of-scope rows, in any table
known_classes: null  # a fraction, a list, or "model" for those that train.py used
test_share: 0.2  # of a source that has only one table
data_dir: ${oc.env:LATENT_OOD_DATA,null}
cache_dir: ${oc.env:LATENT_OOD_CACHE,null}
seed: 0

hydra:
  help:
    footer: |
      == Groups (group=option; a dataset is named in in_dist, ood_train or ood_test) ==

      $APP_CONFIG_GROUPS
      Add -m to sweep over comma-separated values. --hydra-help lists Hydra's own flags.
