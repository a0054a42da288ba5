"""From texts to `Latents`: loading a model, batching, pooling, and fine-tuning."""
