defaults:
  - base
  - _self_

name: distilbert/distilgpt2
