"""What the package is timed against: the loops and formulas that people write, and pytorch-ood."""

import importlib.util
import sys
from unittest.mock import MagicMock

import numpy as np
import torch
import transformers

from latent_ood.compute.devices import best_device


class PlainTransformers:
    def __init__(self, name, kind="AutoModelForSequenceClassification"):
        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = getattr(transformers, kind).from_pretrained(name).to(best_device()).eval()

    @torch.inference_mode()
    def states(self, texts, batch_size, by_length):
        """Every layer's CLS and mean state, [texts, layers + 1, 2, width]."""
        order = list(range(len(texts)))
        if by_length:
            order = np.argsort([-len(ids) for ids in self.tokenizer(texts, truncation=True).input_ids]).tolist()
        pooled = []
        for start in range(0, len(order), batch_size):
            batch = self.tokenized([texts[at] for at in order[start : start + batch_size]])
            weights = (batch.attention_mask / batch.attention_mask.sum(1, keepdim=True))[:, None]
            layers = self.model(**batch, output_hidden_states=True).hidden_states
            pooled.append(torch.stack([torch.cat([layer[:, :1], weights @ layer], 1) for layer in layers], 1).cpu())
        return torch.cat(pooled)[np.argsort(order)]

    def tokenized(self, texts):
        return self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.model.device)


def pytorch_ood():
    """Its detectors, or None. Install it with `pip install --no-deps pytorch-ood`."""
    if importlib.util.find_spec("pytorch_ood") is None:
        return None
    # It imports its image data sets and models at once, which need torchvision. These detectors use none of them.
    sys.modules.update({f"pytorch_ood.{part}": MagicMock() for part in ("dataset", "model", "loss")})
    return importlib.import_module("pytorch_ood.detector")


def numpy_irw(reference, labels, test, predicted, directions=1000):
    """The depth with sorted projections, which is far faster than its formula taken literally."""
    axes = np.random.default_rng(0).standard_normal((directions, reference.shape[1]), dtype=np.float32)
    depth = np.empty(len(test))
    for label in np.unique(labels):
        known, new = np.sort(axes @ reference[labels == label].T), axes @ test[predicted == label].T
        shares = np.stack([np.searchsorted(*pair) for pair in zip(known, new, strict=True)]) / known.shape[1]
        depth[predicted == label] = np.minimum(shares, 1 - shares).mean(0)
    return -depth


def numpy_wass_to_data(references, tests, k=4):
    scores = []
    for test in tests:
        costs = []
        for reference in [row for row in references if abs(len(row) - len(test)) <= 0.1 * len(test)][:1000]:
            gap = np.zeros(max(len(test), len(reference)))
            gap[: len(test)] = test
            gap[: len(reference)] -= reference
            costs.append(np.abs(gap.cumsum()).sum())
        scores.append(np.mean(sorted(costs)[:k]))
    return np.array(scores)
