"""What every other part shares: errors, checks, texts, latents, and the base of stored components."""
