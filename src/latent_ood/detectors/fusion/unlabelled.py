"""Which texts of unlabelled traffic are out of scope beyond reasonable doubt.

A high score alone is not enough, since real queries are less tidy than the examples. A text is taken only as part of
a topic: a tight group of high-scoring traffic, with few reference rows among it.
"""

import torch
from torch import Tensor

from latent_ood.core.latents import Latents
from latent_ood.detectors.base import CHUNK_ROWS
from latent_ood.detectors.fusion.kernel_view import ClassKernel
from latent_ood.detectors.neighbours import most_similar

_NEIGHBOURS, _MOST_NEIGHBOURS = 5, 25
# A text starts at even odds at this quantile of the held-back scores, and the odds rise e-fold in this many σ.
_EVEN_ODDS_AT, _STEP = 0.8, 0.3
# In each round a text's suspicion becomes its neighbours' mean, but for this share of its own first one.
_ROUNDS, _OWN_SHARE = 3, 0.2
_SUSPICIOUS = 0.55
# A topic is at least as tight as this quantile of the reference.
_TIGHT_AS = 0.45


def outside_topics(kernel: ClassKernel, reference: Latents, traffic: Latents, scores: Tensor, usual: Tensor) -> Tensor:
    """Whether each row of `traffic`, with its `scores`, is in such a topic. `usual` are held-back rows' scores."""
    chunks = (chunk for rows in (traffic, reference) for chunk in rows.chunks(CHUNK_ROWS))
    points = torch.cat([kernel.points(chunk.to(scores.device)) for chunk in chunks])
    known = points[len(traffic) :]
    # More traffic is denser everywhere, so it takes more neighbours to span as much. Each row finds itself first.
    count = min(round(_NEIGHBOURS * max(len(traffic) / len(known), 1)), _MOST_NEIGHBOURS)
    cosines, neighbours = (part[:, 1:] for part in most_similar(points[: len(traffic)], points, count + 1))
    tightness = most_similar(known[:: 1 + len(known) // CHUNK_ROWS], known, _NEIGHBOURS + 1)[0][:, 1:].mean(1)
    own = suspicion = ((scores - usual.quantile(_EVEN_ODDS_AT)) / (_STEP * usual.std())).sigmoid()
    for _ in range(_ROUNDS):
        around = torch.nn.functional.pad(suspicion, (0, len(known)))[neighbours].mean(1)
        suspicion = around.lerp(own, _OWN_SHARE)
    return (suspicion > _SUSPICIOUS) & (cosines.mean(1) > tightness.quantile(_TIGHT_AS))
