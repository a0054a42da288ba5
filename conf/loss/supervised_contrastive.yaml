_target_: latent_ood.backbone.losses.SupervisedContrastive
temperature: 0.1
weight: 1.0  # beside cross-entropy on cosines
