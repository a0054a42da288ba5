"""Embeddings from anywhere: given as they are, or computed by the user's function."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from latent_ood.core.errors import LatentOODError, first_line
from latent_ood.core.latents import Latents
from latent_ood.core.texts import Text, Vector
from latent_ood.detectors.base import NEEDS_BESIDE_LATENTS
from latent_ood.encoders.base import CHUNK_ROWS, Encoder

Embed = Callable[[list[str]], Any]
"""From a list of texts to an array [texts, width]."""


class VectorEncoder(Encoder):
    """`width` is that of the first vectors that it meets, unless it is given."""

    def __init__(self, embed: Embed | None = None, width: int | None = None) -> None:
        self.embed, self.width, self.reads_texts = embed, width, embed is not None
        self.name = "vectors" if embed is None else getattr(embed, "__name__", type(embed).__name__)

    def encode(self, rows: Sequence[Text]) -> Latents:
        parts = [self._vectors(rows[start : start + CHUNK_ROWS]) for start in range(0, len(rows), CHUNK_ROWS)]
        return Latents.of_vectors(torch.from_numpy(np.concatenate(parts)))

    def require(self, needs: Collection[str], who: str) -> None:
        if lacking := sorted(set(needs) - NEEDS_BESIDE_LATENTS - {"cls", "mean"}):
            raise LatentOODError(
                f"{who} needs {lacking[0]}, which plain vectors do not have. Choose detector=fusion, or a distance."
            )

    def _vectors(self, rows: Sequence[Text]) -> np.ndarray:
        given = [row.array for row in rows if isinstance(row, Vector)]
        vectors = given if len(given) == len(rows) else self._embedded(rows)
        self.width = self.width or len(vectors[0])
        if other := next((len(vector) for vector in vectors if len(vector) != self.width), None):
            raise LatentOODError(
                f"A vector has {other} values, where {self.width} are expected. All must come from one model."
            )
        return np.stack(list(vectors))

    def _embedded(self, rows: Sequence[Text]) -> np.ndarray:
        texts = [row for row in rows if isinstance(row, str)]
        if self.embed is None or len(texts) < len(rows):
            raise LatentOODError(
                "Expected vectors, and got texts. Pass their vectors (vector_column= for a table) or, in Python, "
                "the function that makes them: Guard.load(path, backbone=embed)."
            )
        result = self.embed(texts)
        try:
            vectors = np.asarray(result.detach().float().cpu() if torch.is_tensor(result) else result, np.float32)
        except (TypeError, ValueError) as error:
            raise LatentOODError(f"The backbone {self.name} must return an array: {first_line(error)}.") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
            raise LatentOODError(
                f"The backbone {self.name} must return an array [texts, width], and for {len(texts)} texts it "
                f"returned the shape {list(vectors.shape)}."
            )
        if not np.isfinite(vectors).all():
            raise LatentOODError(f"The backbone {self.name} returned values that are not finite.")
        return vectors
