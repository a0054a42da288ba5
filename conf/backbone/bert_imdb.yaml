defaults:
  - base
  - _self_

name: fabriceyhc/bert-base-uncased-imdb
