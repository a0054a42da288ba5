# @package _global_
# German-English translations labelled by Guerreiro, Voita and Martins. The good ones among 40% of the rows
# are the reference, and the other 60% are reported. For a file of your own, set in_dist and ood_flags.
defaults:
  - override /backbone: flan_t5
  - override /detector: wass_to_uniform

in_dist: hallucinations
ood_flags: [repetitions, strong-unsupport, full-unsupport]
test_share: 0.6
validation_share: 0.5
meaning_model: labse
max_train: null
max_test: null
