defaults:
  - base
  - _self_

name: google/flan-t5-small
prefix: "translate German to English: "
# Chosen on the rows of the hallucination corpus that are not reported.
attention_layer: 5
count_prompt: false
