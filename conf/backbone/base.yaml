# The settings of every backbone. `backbone=base backbone.name=...` takes any hub id or folder.
name: ???
revision: null
max_length: null  # null: as the model was trained; else 512, or its limit if that is lower
depth: null  # null: every layer
precision: float32
token_budget: null  # null: what suits the device
prefix: null  # null: the prompt that the model was trained with, if any
encoder_only: false
attention_layer: -1
count_prompt: true
count_end: true
source_language: null  # for a multilingual translation model, in its own codes
target_language: null
trust_remote_code: false
