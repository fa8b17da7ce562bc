from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from fastml._api import params
from fastml._api.base import fits
from fastml._api.dask_inputs import refuse_dask
from fastml._api.distributions import check_shaped
from fastml._api.wrapping import Wrapper
from fastml._kernels.rows import Array

_CONTAMINATION = params.real(0, 0.5)


def novelty_threshold(log_densities: Any, contamination: float = 0.05) -> float:
    """Return the log density that a share `contamination` of ordinary cases fall below.

    Parameters
    ----------
    log_densities : array of shape (n_samples,)
        Of ordinary cases.
    contamination : float, default=0.05

    Examples
    --------
    >>> from fastml.decision import novelty_threshold
    >>> novelty_threshold([-1, -9, -2, -3], 0.25)
    -3.0
    """
    _CONTAMINATION.check("contamination", contamination, "novelty_threshold")
    refuse_dask(log_densities, "log_densities")
    scores = np.maximum(np.asarray(log_densities, np.float64), np.finfo(np.float64).min)
    scores = check_shaped(scores, "log_densities", (None,))
    rank = int(contamination * len(scores) * (1 + 1e-12))
    return float(np.partition(scores, rank)[rank])


class NoveltyDetector(OutlierMixin, Wrapper):
    """Call a row novel where a density model finds it improbable.

    Parameters
    ----------
    estimator : density model
        Its `score_samples` gives ``log p(x)`` for each row.
    contamination : float, default=0.05
        The share of the rows given to `fit` that count as novel. A flexible model overrates its
        own training rows: to set the share on held-out rows, wrap it in `FrozenEstimator`.
    threshold : float, optional
        A log density below which rows are novel, in place of `contamination`.

    Attributes
    ----------
    estimator_ : the fitted copy
    offset_ : float
        The threshold in use.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.decision import NoveltyDetector
    >>> from fastml.mixture import GaussianMixture
    >>> NoveltyDetector(GaussianMixture()).fit([[1], [2], [3], [4]]).predict([[2.5], [40]])
    array([ 1, -1])
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "estimator": params.has_methods("fit", "score_samples"),
        "contamination": _CONTAMINATION,
        "threshold": params.NONE | params.real(),
    }

    def __init__(
        self, estimator: Any, contamination: float = 0.05, *, threshold: float | None = None
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.threshold = threshold

    @fits
    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Fit a copy of `estimator` to ordinary rows, and set the threshold; y is ignored."""
        self._fit_estimator(X, None, **{"sample_weight": None} | fit_params)
        if self.threshold is None:
            self.offset_ = novelty_threshold(self.score_samples(X), self.contamination)
        else:
            self.offset_ = float(self.threshold)
        return self

    def score_samples(self, X: Any) -> Array:
        """Return the log density at each row."""
        self._require_fitted()
        scores = self.estimator_.score_samples(X)
        if isinstance(scores, tuple) or np.ndim(scores) != 1:
            raise ValueError("estimator's score_samples must give one log density for each row.")
        return np.asarray(scores)

    def decision_function(self, X: Any) -> Array:
        """Return the log density less `offset_`: negative for a novel row."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Return -1 for a novel row, and 1 for an ordinary one."""
        return np.where(self.decision_function(X) < 0, -1, 1)
