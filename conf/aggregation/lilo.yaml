_target_: latent_ood.aggregation.Lilo
objective: derived  # printed: G as the paper prints it; l1: distances in the ℓ1 norm
