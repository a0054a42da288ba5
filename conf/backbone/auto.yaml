# minilm, or multilingual_minilm if a fifth of the reference is not in English.
defaults:
  - base
  - _self_

name: auto
