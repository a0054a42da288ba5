# What the commands that open a saved guard share.
defaults:
  - reading
  - _self_

guard: ???
input: ???
output: ???
false_rejection_rate: null  # null: the guard's own
device: null  # such as cpu or cuda:1; null: a GPU if there is one
backbone:
  name: null  # where the guard's model is now, if it has moved
  trust_remote_code: false
trusted_classes: []  # import paths of your own detector's classes
