# Needs ood_train.
_target_: latent_ood.backbone.losses.OutlierExposure
weight: 0.5  # beside cross-entropy on cosines
