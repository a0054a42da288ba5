"""What is kept of the windows in which texts were read."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Windows:
    spaces: Tensor
    """[windows, 2, width]: unit vectors of each window's wording and of its last layer, text after text."""
    norms: Tensor
    """[windows]: the last layer's length. A sentence encoder gives a vague text a short vector."""
    counts: Tensor
    """[texts]: how many windows each has."""
    tokens: Tensor
    """[texts]: how many tokens."""

    @property
    def owners(self) -> Tensor:
        """[windows]: the number of each one's text."""
        return torch.repeat_interleave(self.counts)

    def __getitem__(self, texts: Tensor) -> "Windows":
        counts = self.counts[texts]
        shifts = self.counts.cumsum(0)[texts] - counts.cumsum(0)
        places = torch.arange(int(counts.sum()), device=counts.device) + shifts.repeat_interleave(counts)
        return Windows(self.spaces[places], self.norms[places], counts, self.tokens[texts])

    def to(self, device: torch.device | str) -> "Windows":
        return Windows(*(value.to(device) for value in vars(self).values()))

    @staticmethod
    def concatenate(parts: Sequence["Windows"]) -> "Windows":
        return Windows(*(torch.cat([getattr(part, name) for part in parts]) for name in vars(parts[0])))
