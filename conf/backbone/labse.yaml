defaults:
  - base
  - _self_

name: sentence-transformers/LaBSE
