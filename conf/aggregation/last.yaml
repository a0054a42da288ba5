_target_: latent_ood.aggregation.Last
