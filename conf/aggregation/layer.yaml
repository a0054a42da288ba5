_target_: latent_ood.aggregation.Layer
layer: 1  # from 1; -1 is the last
