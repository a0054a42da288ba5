_target_: latent_ood.backbone.losses.CrossEntropy
