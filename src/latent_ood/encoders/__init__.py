"""What turns rows into `Latents`: a transformer, a user's function, or nothing at all for plain vectors."""

from latent_ood.encoders.base import Encoder
from latent_ood.encoders.transformer import CachedEncoder, TransformerEncoder
from latent_ood.encoders.vectors import Embed, VectorEncoder

__all__ = ["CachedEncoder", "Embed", "Encoder", "TransformerEncoder", "VectorEncoder"]
