# @package _global_
# Stops after two layers and keeps fewer tokens. It suits a change of domain, not new intents.
defaults:
  - override /detector: fusion

backbone:
  depth: 2
  max_length: 160
