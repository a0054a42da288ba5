_target_: latent_ood.aggregation.Exponential
alpha: 0.236  # auto: chosen on held-back rows against ood_train
