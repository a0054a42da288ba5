_target_: latent_ood.aggregation.KernelLilo
gamma: 1.0  # larger is less linear
landmarks: 32
