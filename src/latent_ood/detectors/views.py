"""The views that `Fusion` weighs: each gives every text one number that grows as it leaves the reference."""

from typing import Self

import torch
from torch import Tensor

from latent_ood.component import Component
from latent_ood.detectors.base import CHUNK_ROWS, finite
from latent_ood.detectors.covariance import TiedGaussians
from latent_ood.detectors.neighbours import blocks, top, unit
from latent_ood.detectors.wasserstein import WassToUniform
from latent_ood.kernels import gram, inner, stacked_inner
from latent_ood.latents import Latents

_NEIGHBOURS = 5
_LANDMARKS = 2048


class Views(Component):
    """Fitted on `rows` of the reference. `names_` says what each column of the result is."""

    def fit(self, reference: Latents, rows: Tensor, classes: Tensor, with_classes: bool) -> Self:
        device, layers = classes.device, reference.cls.shape[1]
        gaussians = [
            TiedGaussians().fit(finite(states[rows, layer].to(device).float()), classes)
            # The first token's embedding is the same in every text, so it has no view.
            for states, first in ((reference.cls, 1), (reference.mean, 0))
            for layer in range(first, layers)
        ]
        self.centres_ = torch.stack([fitted.centre_ for fitted in gaussians])[:, None]
        self.whitenings_ = torch.stack([fitted.whitening_ for fitted in gaussians])
        self.means_ = torch.stack([fitted.means_ for fitted in gaussians])
        self.mean_norms_ = self.means_.square().sum(2)[:, None]
        self.names_ = [f"cls {layer}" for layer in range(1, layers)] + [f"mean {layer}" for layer in range(layers)]

        spaces = [_spaces(reference.mean[chunk].to(device)) for chunk in rows.split(CHUNK_ROWS)]
        self.wording_, self.last_ = (torch.cat(parts) for parts in zip(*spaces, strict=True))
        joint = _joined(self.wording_, self.last_)
        self.names_ += ["neighbours, last", "neighbours, joint"]

        self.relative_ = TiedGaussians().fit(joint, classes, relative=True) if with_classes else None
        if with_classes:
            self._fit_ridge(joint, classes)
            self.names_ += ["relative Mahalanobis", "kernel ridge"]
        self.translations_ = reference.log_probability is not None
        if self.translations_:
            self.names_ += ["attention", "log-probability"]
        return self

    def __call__(self, latents: Latents) -> Tensor:
        """[texts, views]."""
        states = torch.cat([latents.cls[:, 1:], latents.mean], dim=1).float().transpose(0, 1)
        whitened = stacked_inner(states - self.centres_, self.whitenings_)
        to_nearest = (self.mean_norms_ - 2 * stacked_inner(whitened, self.means_)).amin(2)
        gaussians = (whitened.norm(dim=2).square() + to_nearest).clamp(min=1e-3).log()

        wording, last = _spaces(latents.mean)
        columns, joint = self._neighbours(wording, last), _joined(wording, last)
        if self.relative_ is not None:
            columns.append(self.relative_.relative_distances(self.relative_.whiten(joint)).amin(1))
            columns.append(-inner(_kernel(joint, self.landmarks_), self.ridge_).amax(1))
        if self.translations_:
            columns += [WassToUniform()._score(latents).float(), -latents.require("log_probability")]
        return torch.cat([gaussians.T, torch.stack(columns, dim=1)], dim=1)

    def effective_rank(self) -> float:
        """(tr Σ)² / tr Σ² of the last layer's unit vectors: about how many directions they vary in."""
        sample = self.last_[:: 1 + len(self.last_) // 4096]
        spread = gram([sample - sample.mean(0)])
        return float(spread.trace() ** 2 / spread.square().sum().clamp(min=1e-30))

    def _neighbours(self, wording: Tensor, last: Tensor) -> list[Tensor]:
        """A cosine in the joint space is the mean of its two halves', so both views share one pass."""
        on_last, on_both = [], []
        for block in blocks(last, self.last_):
            cosines = inner(last, self.last_[block])
            values, places = top(cosines, _NEIGHBOURS)
            on_last.append(values)
            others = self.wording_[block]
            if len(last) == 1:
                # One text waits on memory, not arithmetic. A cosine is at most 1, so most rows cannot win.
                reached = values[0, 0] + wording[0] @ others[places[0, 0]]
                hopeful = (cosines[0] >= reached - 1.001).nonzero()[:, 0]
                if 4 * len(hopeful) < len(others):
                    cosines, others = cosines[:, hopeful], others.index_select(0, hopeful)
            on_both.append((cosines + inner(wording, others)).amax(1))
        nearest = top(torch.cat(on_last, dim=1), _NEIGHBOURS)[0].mean(1)
        return [(1 - nearest).clamp(min=1e-4).log(), 1 - torch.stack(on_both).amax(0) / 2]

    def _fit_ridge(self, joint: Tensor, classes: Tensor) -> None:
        """Nyström kernel ridge regression onto one-hot classes. Far from the reference, every output is 0."""
        count = min(len(joint), _LANDMARKS)
        self.landmarks_ = joint[torch.linspace(0, len(joint) - 1, count).round().long()]
        # In float32, the Gram matrix of near-equal landmarks holds more rounding error than the ridge can absorb.
        landmarks = self.landmarks_.double()
        normal = 0.1 * _kernel(landmarks, landmarks)
        targets = normal.new_zeros(int(classes.max()) + 1, count)
        for chunk, ids in zip(joint.split(CHUNK_ROWS), classes.split(CHUNK_ROWS), strict=True):
            kernel = _kernel(chunk.double(), landmarks)
            normal += gram([kernel])
            targets.index_add_(0, ids, kernel)
        normal.diagonal().add_(1e-3 + 1e-6 * normal.diagonal().mean())
        self.ridge_ = torch.linalg.solve(normal, targets.T).T.float().contiguous()


def _kernel(joint: Tensor, landmarks: Tensor) -> Tensor:
    return inner(joint, landmarks).sub_(1).mul_(2).exp_()


def _spaces(mean: Tensor) -> tuple[Tensor, Tensor]:
    """Unit vectors of the lower half of the layers, which holds the wording, and of the last layer."""
    layers = unit(mean.float())
    return unit(layers[:, : (layers.shape[1] + 1) // 2].sum(1)), layers[:, -1].contiguous()


def _joined(wording: Tensor, last: Tensor) -> Tensor:
    return torch.cat([wording, last], dim=1).mul_(0.5**0.5)
