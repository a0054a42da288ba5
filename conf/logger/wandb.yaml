mode: offline  # online needs `wandb login`
project: latent-ood
entity: null
