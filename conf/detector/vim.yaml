_target_: latent_ood.detectors.ViM
dimensions: null  # null: half the width
