defaults:
  - base
  - _self_

name: FacebookAI/roberta-base
