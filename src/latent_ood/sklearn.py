"""A guard with scikit-learn's conventions for outlier detectors. It needs the extra `latent-ood[sklearn]`."""

import math
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from latent_ood.backbone.settings import Backbone
from latent_ood.calibration.conformal import checked_rate, rows_needed
from latent_ood.core.texts import identity
from latent_ood.data.corpus import from_python
from latent_ood.data.layout import Layout
from latent_ood.detectors import Detector
from latent_ood.encoders import Embed
from latent_ood.guard import Guard

# Two to fit on, and one to leave out.
_FEWEST_ROWS = 3
_ROUNDING = 1e-9


class GuardEstimator(OutlierMixin, BaseEstimator):
    """Tells inliers (+1) from outliers (-1) among texts, or among the rows of an array.

    Args:
        backbone: As for `Guard.fit`. It is not used on an array.
        detector: A preset's name, or a `Detector`.
        false_rejection_rate: The share of inliers that may be called outliers.
        ood_train: OOD examples, for detectors that learn from them, in the form that this step gets its rows.
        unseen: True if the backbone, though fine-tuned elsewhere, saw none of the texts.
        max_train: The most rows to fit on, or None for all.
        random_state: The seed.
        device: Such as "cpu" or "cuda:1". By default a GPU if there is one.
        cache_dir: Keeps the texts' latents, so that cross-validation runs the model on each only once to fit.

    Attributes:
        guard_: The fitted `Guard`, which gives whole verdicts and can be saved.
        offset_: `decision_function` is `score_samples` less this.
    """

    def __init__(
        self,
        *,
        backbone: str | Path | Backbone | Embed | None = None,
        detector: Detector | str = "fusion",
        false_rejection_rate: float = 0.05,
        ood_train: Any = None,
        unseen: bool = False,
        max_train: int | None = 20_000,
        random_state: int | np.random.RandomState | None = 0,
        device: str | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        self.backbone, self.detector, self.false_rejection_rate = backbone, detector, false_rejection_rate
        self.unseen, self.max_train, self.random_state = unseen, max_train, random_state
        self.ood_train, self.device, self.cache_dir = ood_train, device, cache_dir

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on inliers. `y` holds their classes, if they have any; it never marks outliers."""
        rows = self._rows(X, fitting=True)
        settings = self.get_params(deep=False) | {"false_rejection_rate": self._feasible_rate(rows)}
        if isinstance(rows, np.ndarray):
            settings["backbone"] = None
        seed = settings.pop("random_state")
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        labels = None if y is None else np.asarray(y, dtype=object).ravel()
        self.guard_ = Guard.fit(rows, labels, seed=0 if seed is None else seed, no_label="none", **settings)
        # The row that set the threshold is accepted, however its score is rounded in another batch.
        threshold = self.guard_.calibrated.threshold
        self.offset_ = -threshold - _ROUNDING * abs(threshold)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus each row's `ood_score`: the higher, the more like the inliers. A blank text gets minus infinity."""
        check_is_fitted(self)
        scores = [verdict.ood_score for verdict in self.guard_(self._rows(X, fitting=False))]
        return -np.array([math.inf if score is None else score for score in scores])

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:  # The mixin's would drop `y`.
        return self.fit(X, y).predict(X)

    def _rows(self, X: Any, fitting: bool) -> Any:
        """Texts as a list, and anything else as a checked array."""
        cells = np.asarray(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        one_column = cells.ndim == 1 or (cells.ndim == 2 and cells.shape[1] == 1)
        if one_column and cells.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in cells.flat):
            return cells.ravel().tolist()
        return validate_data(
            self, X, reset=fitting, dtype=np.float32, ensure_min_samples=_FEWEST_ROWS if fitting else 1
        )

    def _feasible_rate(self, rows: Any) -> float:
        """scikit-learn's estimators fit on any few rows, and warn of a setting that those cannot support."""
        rate, distinct = (
            checked_rate(self.false_rejection_rate),
            len(set(map(identity, from_python(rows, Layout()).texts))),
        )
        if distinct < _FEWEST_ROWS or distinct >= rows_needed(rate):
            return rate
        feasible = math.ceil(1000 / (distinct + 1)) / 1000
        warnings.warn(
            f"{distinct} distinct rows support a false_rejection_rate of {feasible}, not {rate}.", stacklevel=3
        )
        return feasible
