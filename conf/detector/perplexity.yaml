_target_: latent_ood.detectors.Perplexity
