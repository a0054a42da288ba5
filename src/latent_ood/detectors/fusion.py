"""Many views of a text, standardised on held-back rows and summed."""

import torch
from torch import Tensor

from latent_ood.detectors.base import CHUNK_ROWS, Detector
from latent_ood.detectors.classes import Classes
from latent_ood.detectors.views import Views
from latent_ood.errors import whole
from latent_ood.latents import Latents

_FOLDS, _FOLD_ROWS, _ENOUGH_HELD_BACK = 5, 1000, 250
_ROWS_FOR_LENGTH_TREND = 50


class Fusion(Detector):
    """Σ_v w_v (s_v(x) − m_v(length)) / σ_v, over three families of views s_v.

    - Gaussians: log Mahalanobis on every layer and pooling. They notice another domain.
    - Neighbours: distances to the nearest reference rows. They notice another subject.
    - Classes: relative Mahalanobis and a kernel ridge classifier. They notice a new class among known ones.

    m_v and σ_v come from rows that a first fit did not see; m_v follows log length, since a short text's
    pooled state is noisier. The weights follow from the reference: neighbours count as far as the last layer
    keeps many directions, and classes as far as it does or there are many. OOD examples, if given, decide a
    third of each weight. A row costs O(layers · d² + reference rows · d).
    """

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = whole("seed", seed, least=0)

    @property
    def uses_ood(self) -> bool:
        return True

    def weights(self) -> dict[str, float]:
        return dict(zip(self.views_.names_, self.weights_.tolist(), strict=True))

    def _fit(self, reference: Latents, labels: Tensor | None, ood: Latents | None) -> None:
        count = len(reference)
        classes = Classes().fit(reference.logits, labels).of_reference(reference.logits, labels, count).cpu()
        class_count = int(classes.max()) + 1

        def views(rows: Tensor) -> Views:
            renumbered = classes[rows].unique(return_inverse=True)[1].to(self.device)
            return Views().fit(reference, rows, renumbered, with_classes=class_count > 2)

        order = torch.randperm(count, generator=torch.Generator().manual_seed(self.seed))
        size = min(_FOLD_ROWS, -(-count // _FOLDS))
        folds = order.split(size)[: -(-_ENOUGH_HELD_BACK // size)]
        held = torch.cat([views(order[~torch.isin(order, fold)])(reference[fold].to(self.device)) for fold in folds])
        self.views_ = views(order)
        lengths = None if reference.lengths is None else reference.lengths[torch.cat(folds)].to(self.device)
        self._fit_standards(held.double(), lengths)
        standard = self._standardised(held, lengths)
        self.weights_ = self._prior_weights(standard, class_count)
        if ood:
            examples = ood[:: 1 + len(ood) // CHUNK_ROWS].to(self.device)
            outside = self._standardised(self.views_(examples), examples.lengths)
            self.weights_ = _with_examples(self.weights_, standard, outside)

    def _score(self, latents: Latents) -> Tensor:
        return self._standardised(self.views_(latents), latents.lengths) @ self.weights_

    def _fit_standards(self, held: Tensor, lengths: Tensor | None) -> None:
        self.means_, self.slopes_ = held.mean(0), torch.zeros_like(held[0])
        self.shortest_ = self.longest_ = self.usual_ = 0.0
        if lengths is not None and len(held) >= _ROWS_FOR_LENGTH_TREND:
            logs = lengths.double().log()
            # The trend is not carried past the lengths seen, so an unusual length still counts against a text.
            self.shortest_, self.longest_ = float(logs.quantile(0.01)), float(logs.quantile(0.99))
            self.usual_ = float(logs.clamp(self.shortest_, self.longest_).mean())
            logs = self._log_lengths(lengths)
            self.slopes_ = (
                logs @ (held - self.means_) / (logs @ logs + 0.01) * self._among("cls", "mean", "neighbours, last")
            )
        self.scales_ = torch.ones_like(self.means_)
        spread = self._standardised(held, lengths).std(0)
        self.scales_ = torch.where(spread > 1e-5, 1 / spread, 1)

    def _log_lengths(self, lengths: Tensor) -> Tensor:
        return lengths.double().log().clamp(self.shortest_, self.longest_) - self.usual_

    def _standardised(self, values: Tensor, lengths: Tensor | None) -> Tensor:
        centred = values - self.means_
        if lengths is not None:
            centred -= self._log_lengths(lengths)[:, None] * self.slopes_
        return centred * self.scales_

    def _among(self, *starts: str) -> Tensor:
        return self.means_.new_tensor([name.startswith(starts) for name in self.views_.names_])

    def _prior_weights(self, standard: Tensor, class_count: int) -> Tensor:
        """The constants were set on development rows of several corpora, where the optimum is flat."""
        rank = self.views_.effective_rank()
        rich = rank / (rank + 20)
        # A few classes say much about a new one, unless fine-tuning has collapsed the space onto them.
        many = max((class_count - 2) / (class_count + 1), 0.85 * rich) if class_count > 2 else 0
        gaussians = (1 - 0.7 * rich) * (1 - 0.75 * many)
        classes = (1 - gaussians) * 0.45 * many
        neighbours = 1 - gaussians - classes
        # Averaging the layers narrows their spread, which is undone so that the family counts in full.
        layers = self._among("cls", "mean")
        weights = 0.8 * gaussians * layers / (standard @ layers).std().clamp(min=1)
        weights[int(layers.sum()) - 1] += 0.2 * gaussians
        weights += neighbours * (0.6 * self._among("neighbours, last") + 0.4 * self._among("neighbours, joint"))
        weights += classes / 2 * self._among("relative", "kernel")
        if self.views_.translations_:  # The states are the source's alone, and say nothing of a translation.
            weights = 0.2 * weights + 0.7 * self._among("attention") + 0.1 * self._among("log-probability")
        return weights / weights.sum()


def _with_examples(prior: Tensor, inside: Tensor, outside: Tensor) -> Tensor:
    """Move a third of the way to the non-negative discriminant between held-back rows and OOD examples."""
    from scipy.optimize import nnls

    # Examples that are already far out have nothing more to teach.
    shift = outside.clamp(-4, 4).mean(0).cpu()
    factor = torch.linalg.cholesky(inside.T.cov().cpu() + torch.eye(len(shift)))
    target = torch.linalg.solve_triangular(factor, shift[:, None], upper=False)[:, 0]
    learnt = torch.from_numpy(nnls(factor.T.numpy(), target.numpy())[0]).to(prior)
    return prior if not learnt.any() else (2 * prior + learnt / learnt.sum()) / 3
