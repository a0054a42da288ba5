_target_: latent_ood.backbone.losses.CosineMargin
scale: 16
margin: 0.35
