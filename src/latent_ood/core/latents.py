"""What one pass through a backbone leaves of each text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Literal, Self, get_args

import torch
from torch import Tensor

from latent_ood.core.errors import LatentOODError

Pooling = Literal["cls", "mean"]
POOLINGS = get_args(Pooling)
_FEW_DIMENSIONS = 32
# Fields with a column per token or byte, and the value that pads them.
_PADDING = {"attention": 0, "tokens": -1, "characters": 0, "probed": 0}


def widened(states: Tensor) -> Tensor:
    """In float32 at least."""
    return states.to(torch.promote_types(states.dtype, torch.float32))


@dataclass(frozen=True, eq=False)
class Latents:
    """A row per text. A field that the backbone cannot give is None."""

    cls: Tensor
    """[texts, layers + 1, width], index 0 the embeddings: the first token, or a causal model's last."""
    mean: Tensor
    """[texts, layers + 1, width]: the mean over real tokens."""
    logits: Tensor | None = None
    """[texts, classes], from a trained head."""
    head_input: Tensor | None = None
    """[texts, width]: the input of the head's last linear layer."""
    attention: Tensor | None = None
    """[texts, tokens]: a distribution over the text's tokens, padded with zeros."""
    tokens: Tensor | None = None
    """[texts, tokens]: the ids of those tokens, padded with -1."""
    lengths: Tensor | None = None
    """[texts]: how many of those tokens there are."""
    truncated: Tensor | None = None
    """[texts]: whether tokens were dropped at `max_length`."""
    log_probability: Tensor | None = None
    """[texts]: the mean log-probability of a translation's tokens."""
    characters: Tensor | None = None
    """[texts, bytes]: the start of the text itself (see `characters_of`), padded with zeros."""
    repetition: Tensor | None = None
    """[texts]: the share of a translation's words that are repeats, less its source's."""
    agreement: Tensor | None = None
    """[texts]: the cosine between a translation's meaning and its source's, by a second model."""
    probed: Tensor | None = None
    """[texts, …]: what a `ProbingDetector` found."""

    @staticmethod
    def of_vectors(vectors: Tensor) -> "Latents":
        """Plain embeddings [texts, width], as the states of a model of one layer."""
        # In a few dimensions neighbours differ by less than float32 can tell, and float64 costs little.
        states = vectors.to(torch.float64 if vectors.shape[1] < _FEW_DIMENSIONS else torch.float32)[:, None].expand(
            -1, 2, -1
        )
        return Latents(cls=states, mean=states)

    @property
    def is_plain_vectors(self) -> bool:
        return self.lengths is None and self.cls.shape[1] == 2 and self.cls[:, 0].equal(self.mean[:, 1])

    def __len__(self) -> int:
        return len(self.cls)

    def __getitem__(self, rows: slice | Tensor | Sequence[int]) -> Self:
        return type(self)(**{name: value[rows] for name, value in self.tensors().items()})

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def to(self, device: torch.device | str) -> Self:
        return type(self)(**{name: value.to(device) for name, value in self.tensors().items()})

    def require(self, name: str) -> Tensor:
        value = getattr(self, name)
        if value is None:
            raise LatentOODError(f"These latents have no {name}: their backbone does not give it.")
        return value

    def chunks(self, rows: int) -> Iterator[Self]:
        return (self[start : start + rows] for start in range(0, len(self), rows))

    def is_finite(self) -> bool:
        # A sum is NaN or infinite if any term is, and needs no mask as large as the tensor.
        return all(value.sum().isfinite() for value in self.tensors().values() if value.is_floating_point())

    @staticmethod
    def assemble(count: int, pieces: Iterable[tuple[Tensor, "Latents"]]) -> "Latents":
        """Put pieces, each with the numbers of its rows, into one `Latents` that has every row once."""
        whole: dict[str, Tensor] = {}
        seen = torch.zeros(count, dtype=torch.long)
        for rows, piece in pieces:
            seen.index_add_(0, rows, torch.ones_like(rows))
            _place(whole, count, rows, piece.tensors())
        if not (seen == 1).all():
            raise RuntimeError(f"{int((seen != 1).sum())} of {count} rows are missing or were computed twice.")
        return Latents(**whole)

    @staticmethod
    def concatenate(pieces: Sequence["Latents"]) -> "Latents":
        sizes = [len(piece) for piece in pieces]
        return Latents.assemble(sum(sizes), zip(torch.arange(sum(sizes)).split(sizes), pieces, strict=True))


def _place(whole: dict[str, Tensor], count: int, rows: Tensor, piece: Mapping[str, Tensor]) -> None:
    for name, value in piece.items():
        if name in _PADDING and value.ndim > 1:
            held = whole.setdefault(name, value.new_empty(count, 0, *value.shape[2:]))
            if (more := value.shape[1] - held.shape[1]) > 0:
                whole[name] = torch.nn.functional.pad(held, (0, 0) * (value.ndim - 2) + (0, more), value=_PADDING[name])
            whole[name][rows, : value.shape[1]] = value
        else:
            if name not in whole:
                whole[name] = value.new_empty(count, *value.shape[1:])
            whole[name][rows] = value
