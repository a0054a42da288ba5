# The settings of every backbone. `backbone=base backbone.name=...` takes any hub id or folder.
name: ???
revision: null
max_length: null  # null: 512, or the model's limit if that is lower
depth: null  # null: every layer
precision: float32
token_budget: null  # null: what suits the device
prefix: ""
encoder_only: false
attention_layer: -1
count_prompt: true
count_end: true
trust_remote_code: false
