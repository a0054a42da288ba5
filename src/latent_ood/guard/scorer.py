"""A whole guard as one module of tensor operations."""

from torch import Tensor, nn

from latent_ood.backbone.batching import Batch
from latent_ood.calibration.detector import CalibratedDetector
from latent_ood.core.errors import LatentOODError
from latent_ood.core.latents import Latents
from latent_ood.encoders import Encoder, TransformerEncoder


class Scorer(nn.Module):
    """From token ids [texts, tokens] and their attention mask, or from vectors [rows, width], to a `Judgement`.

    It checks nothing and branches on no value, so `torch.export` accepts it.
    """

    def __init__(self, encoder: Encoder, calibrated: CalibratedDetector) -> None:
        super().__init__()
        if encoder.translates:
            raise LatentOODError("A guard on a translation model generates text, so it is no pure tensor function.")
        self.transformer = encoder.module if isinstance(encoder, TransformerEncoder) else None
        self.calibrated = calibrated

    def forward(self, rows: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The score, the p-value, whether each row is rejected, and its place in `Guard.classes` or -1."""
        if self.transformer is None:
            latents = Latents.of_vectors(rows)
        else:
            lengths = (rows.new_ones(rows.shape) if attention_mask is None else attention_mask).sum(1)
            latents = self.transformer.latents(Batch(rows=lengths, ids=rows, lengths=lengths, truncated=lengths < 0))
        score, p_value, is_ood, label = self.calibrated(latents)
        return score, p_value, is_ood, label
