_target_: latent_ood.detectors.Length
ood_is: shorter
