# @package _global_
# The model-written sample that ships in the package. It downloads no data set.
defaults:
  - override /backbone: distilbert_sst2

in_dist: demo_film_reviews
ood_train: demo_captions
