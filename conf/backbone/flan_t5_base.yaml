defaults:
  - base
  - _self_

name: google/flan-t5-base
prefix: "translate German to English: "
# Chosen on the rows of the hallucination corpus that are not reported.
attention_layer: 6
count_prompt: false
