# @package _global_
# Stops after three layers and keeps fewer tokens. It suits a change of domain, not new intents.
defaults:
  - override /detector: fusion

read: start
backbone:
  depth: 3
  max_length: 128
