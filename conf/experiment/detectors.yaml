# @package _global_
# Sweeps every detector that a classifier supports.
ood_train: auto  # sst2, or wmt16 if that is in_dist

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      detector: >-
        fusion, mahalanobis, normalized_mahalanobis, relative_mahalanobis, avg_avg, knn, irw, l2, lilo, vim,
        msp, energy, max_logit, entropy, wass_to_uniform, wass_to_data, wass_combo, length, tfidf
