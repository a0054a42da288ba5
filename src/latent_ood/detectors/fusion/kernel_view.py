"""The views that share one kernel over a text's meaning, wording and spelling. They also name its class."""

from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from latent_ood.compute.products import gram, inner
from latent_ood.core.latents import Latents
from latent_ood.detectors.base import CHUNK_ROWS
from latent_ood.detectors.fusion.landmarks import landmarks_of, patches
from latent_ood.detectors.fusion.spelling import Spelling
from latent_ood.detectors.fusion.views import Column, Family, Sample, View, spaces
from latent_ood.detectors.neighbours import unit

# Each space's share of the cosine.
_LAST_LAYER, _WORDING, _SPELLING = 0.45, 0.25, 0.3
# The kernel is e⁻² between rows at the reference's mean distance.
_DECAY = 2
_RIDGE = 0.1
# A class with n rows, where the median row's has N, has its output raised by (N / n) to this power.
_BALANCE = 0.2
# Fitting costs O(rows · landmarks²), and a text O(landmarks · width).
_LANDMARKS, _LANDMARKS_OF_EXAMPLES, _MOST_IN_A_PATCH = 2048, 512, 128
# Added to the diagonal, outright and as a share of its mean, so that equal landmarks leave it invertible.
_JITTER, _RELATIVE_JITTER = 1e-3, 1e-6
_LEAST_MEAN_DISTANCE = 1e-3
# The unit of the column for OOD examples, which runs from 0 to 1.
_SPREAD_OF_EXAMPLES = 0.22


class ClassKernel(View, kind="class_kernel"):
    """With k(x, z) = exp(γ (cos(x, z) − 1)), and f the kernel ridge regression onto one-hot classes:

    - ridge: −max_c f_c(x), which is high between classes and beyond them;
    - subspace: −max_P √(k_Pᵀ (K_P + λI)⁻¹ k_P), the length of x's projection onto the best patch P of one class;
    - examples: max(0, f_out(x) − level) / (1 − level), where OOD examples are one more class of the regression.
    """

    with_wording_: bool
    spelling_: Spelling | None
    gamma_: float
    landmarks_: Tensor
    """[landmarks, width]"""
    coefficients_: Tensor
    """[classes, landmarks], and a last row for OOD examples if there were any."""
    level_: float | None
    patches_: Tensor
    """[patches, members]: numbers of landmarks, padded with 0."""
    whitenings_: Tensor
    """[patches, members, members], padded with 0."""

    @property
    def columns(self) -> list[Column]:
        own = [
            Column("class ridge", Family.CLASSES, 0.7, short_discount=0.5),
            Column("class subspace", Family.NEIGHBOURS, 0.42, short_discount=0.3),
        ]
        return own + [Column("OOD examples", Family.EXAMPLES, spread=_SPREAD_OF_EXAMPLES, short_discount=None)] * (
            self.level_ is not None
        )

    def fit(self, sample: Sample) -> Self:
        characters, classes = sample.reference.characters, sample.classes
        self.with_wording_, self.spelling_, self.level_ = sample.with_wording, None, None
        if characters is not None:
            characters = characters[sample.rows].to(classes.device)
            self.spelling_ = Spelling().fit(characters)
        rows = self._joined(*sample.spaces, characters)
        self.gamma_ = _DECAY / max(1 - float(rows.mean(0).square().sum()), _LEAST_MEAN_DISTANCE)
        self.landmarks_, owners = landmarks_of(rows, classes, _LANDMARKS)
        if sample.ood:
            examples = torch.cat([self.points(chunk.to(classes.device)) for chunk in sample.ood.chunks(CHUNK_ROWS)])
            outside = classes.new_zeros(len(examples))
            self.landmarks_ = torch.cat([self.landmarks_, landmarks_of(examples, outside, _LANDMARKS_OF_EXAMPLES)[0]])
            rows, classes = torch.cat([rows, examples]), torch.cat([classes, outside + classes.max() + 1])
            self.level_ = sample.level
        among = self._kernel(self.landmarks_).double()
        self._fit_ridge(rows, classes, among)
        sizes = sample.classes.bincount()
        self.coefficients_[: len(sizes)] *= ((sizes[sample.classes].median() / sizes).clamp(min=1) ** _BALANCE)[:, None]
        self._fit_patches(owners, among)
        return self

    def __call__(self, latents: Latents) -> Tensor:
        return self.with_outputs(latents)[0]

    def with_outputs(self, latents: Latents) -> tuple[Tensor, Tensor]:
        """The view's values, and f [texts, classes]."""
        kernel = self._kernel(self.points(latents))
        outputs = inner(kernel, self.coefficients_)
        projections = kernel[:, self.patches_].transpose(0, 1) @ self.whitenings_.mT
        values = [-projections.norm(dim=2).amax(0)]
        if self.level_ is not None:
            values.append((outputs[:, -1] - self.level_).clamp(min=0) / (1 - self.level_))
            outputs = outputs[:, :-1]
        return torch.stack([-outputs.amax(1), *values], dim=1), outputs

    def points(self, latents: Latents) -> Tensor:
        """The unit vectors whose cosines the kernel takes."""
        return self._joined(*spaces(latents.mean), latents.require("characters") if self.spelling_ else None)

    def _joined(self, wording: Tensor, last: Tensor, characters: Tensor | None) -> Tensor:
        parts = [last * _LAST_LAYER**0.5] + [wording * _WORDING**0.5] * self.with_wording_
        if self.spelling_ and characters is not None:
            chunks = [characters] if torch.compiler.is_exporting() else characters.split(CHUNK_ROWS)
            parts.append(torch.cat([self.spelling_(chunk) for chunk in chunks]) * _SPELLING**0.5)
        return unit(torch.cat(parts, dim=1))

    def _kernel(self, points: Tensor) -> Tensor:
        return inner(points, self.landmarks_).sub_(1).mul_(self.gamma_).exp_()

    def _fit_ridge(self, rows: Tensor, classes: Tensor, among: Tensor) -> None:
        """Exact if every row is a landmark, and otherwise Nyström's. Near-equal landmarks need float64."""
        if len(rows) == len(among) and rows.equal(self.landmarks_):
            normal, targets = among.clone(), torch.nn.functional.one_hot(classes).T.double()
            normal.diagonal().add_(_RIDGE)
        else:
            normal, targets = _RIDGE * among, among.new_zeros(int(classes.max()) + 1, len(among))
            for chunk, own in zip(rows.split(CHUNK_ROWS), classes.split(CHUNK_ROWS), strict=True):
                kernel = self._kernel(chunk).double()
                normal += gram([kernel])
                targets.index_add_(0, own, kernel)
            normal.diagonal().add_(_JITTER + _RELATIVE_JITTER * normal.diagonal().mean())
        self.coefficients_ = torch.linalg.solve(normal, targets.T).T.to(rows.dtype).contiguous()

    def _fit_patches(self, owners: Tensor, among: Tensor) -> None:
        sizes = owners.bincount()
        most = min(_MOST_IN_A_PATCH, 2 * len(owners) // len(sizes))  # Padding to the largest then costs little.
        members = owners.argsort(stable=True).split(sizes.tolist())
        groups = [patch for own in members for patch in patches(self.landmarks_, own, most)]
        self.patches_ = pad_sequence(groups, batch_first=True)
        real = pad_sequence([torch.ones_like(group) for group in groups], batch_first=True)
        both = real[:, :, None] * real[:, None]
        identity = torch.eye(real.shape[1], dtype=among.dtype, device=among.device)
        blocks = among[self.patches_[:, :, None], self.patches_[:, None]] * both + _RIDGE * identity
        whitenings = torch.linalg.solve_triangular(torch.linalg.cholesky(blocks), identity, upper=False)
        self.whitenings_ = (whitenings * both).to(self.landmarks_.dtype).contiguous()
