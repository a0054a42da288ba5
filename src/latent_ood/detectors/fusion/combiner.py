"""From the views' numbers to one score."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from latent_ood.core.component import Component
from latent_ood.detectors.fusion.views import Column

# With fewer held-back rows, a trend in length would be mostly noise.
_ROWS_FOR_LENGTH_TREND = 50
# The trend ends at these quantiles of the lengths seen, so that an unusual length still counts against a text.
_TREND_FROM, _TREND_TO = 0.01, 0.99
# Keeps the slope at zero when all texts have one length.
_SLOPE_RIDGE = 0.01
# A column that varies less than this is constant but for rounding, and is not scaled.
_LEAST_SPREAD = 1e-5


class Combiner(Component, kind="combiner"):
    """Σ_v w_v (s_v − m_v − b_v ℓ) / σ_v, where ℓ is the centred log length. Each tensor has a value for each column."""

    means_: Tensor
    slopes_: Tensor
    scales_: Tensor
    weights_: Tensor
    least_log_length_: float
    most_log_length_: float
    mean_log_length_: float

    def fit(self, held_back: Tensor, lengths: Tensor | None, columns: Sequence[Column]) -> Self:
        """Learn m, b and σ from values [rows, columns] of rows that the views did not see. Weights start equal."""
        held_back = held_back.double()
        self.means_, self.slopes_ = held_back.mean(0), torch.zeros_like(held_back[0])
        self.least_log_length_ = self.most_log_length_ = self.mean_log_length_ = 0.0
        if lengths is not None and len(held_back) >= _ROWS_FOR_LENGTH_TREND:
            logs = lengths.double().log()
            self.least_log_length_, self.most_log_length_ = (float(logs.quantile(q)) for q in (_TREND_FROM, _TREND_TO))
            self.mean_log_length_ = float(self._log_lengths(lengths).mean())
            logs = self._log_lengths(lengths)
            slopes = logs @ (held_back - self.means_) / (logs @ logs + _SLOPE_RIDGE)
            self.slopes_ = slopes.new_tensor(list(map(_removed, slopes.tolist(), columns)))
        self.scales_ = torch.ones_like(self.means_)
        spread = self.standardised(held_back, lengths).std(0)
        spread = spread.new_tensor([column.spread or own for column, own in zip(columns, spread.tolist(), strict=True)])
        self.scales_ = torch.where(spread > _LEAST_SPREAD, 1 / spread, 1)
        self.weights_ = torch.full_like(self.means_, 1 / len(columns))
        return self

    def standardised(self, values: Tensor, lengths: Tensor | None) -> Tensor:
        centred = values - self.means_
        if lengths is not None:
            centred = centred - self._log_lengths(lengths)[:, None] * self.slopes_
        return centred * self.scales_

    def __call__(self, values: Tensor, lengths: Tensor | None) -> Tensor:
        return self.standardised(values, lengths) @ self.weights_

    def _log_lengths(self, lengths: Tensor) -> Tensor:
        return lengths.double().log().clamp(self.least_log_length_, self.most_log_length_) - self.mean_log_length_


def _removed(slope: float, column: Column) -> float:
    return 0 if column.short_discount is None else slope if slope > 0 else slope * column.short_discount
