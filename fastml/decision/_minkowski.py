from typing import Any, ClassVar, Self

import numpy as np

from fastml._api import params
from fastml._api.base import fits
from fastml._api.distributions import check_shaped
from fastml._api.scores import RegressorMixin
from fastml._api.targets import check_targets
from fastml._api.wrapping import PROBABILISTIC, Wrapper
from fastml._engines.minkowski import minimise
from fastml._kernels.rows import Array
from fastml.decision._rules import check_posteriors

MAX_LEVELS = 4096
_POWER = params.real(0)


def minkowski_estimate(values: Any, posteriors: Any = None, q: float = 2) -> Any:
    """Return the y that minimises the expectation of ``|y - value| ** q``.

    That is the mean at q=2, the median at q=1, and the mode at q=0, its limit.

    Parameters
    ----------
    values : array of shape (n_values,)
        What the target may be: levels, a grid, or a sample. They may repeat.
    posteriors : array of shape (n_values,) or (n_cases, n_values), optional
        The probability of each value; by default equal.
    q : float, default=2

    Examples
    --------
    >>> from fastml.decision import minkowski_estimate
    >>> [float(minkowski_estimate([0, 1, 10], [0.4, 0.35, 0.25], q)) for q in (2, 1, 0.01)]
    [2.85, 1.0, 0.0]
    """
    _POWER.check("q", q, "minkowski_estimate")
    values = check_shaped(values, "values", (None,))
    equal = np.full(len(values), 1 / len(values))
    table = equal if posteriors is None else check_posteriors(posteriors)
    if table.shape[-1] != len(values):
        raise ValueError(f"posteriors has shape {table.shape}, but there are {len(values)} values.")
    order = values.argsort(kind="stable")
    levels, firsts = np.unique(values[order], return_index=True)
    merged = np.add.reduceat(np.atleast_2d(table)[:, order], firsts, axis=1)
    return minimise(levels, merged, q).reshape(table.shape[:-1])[()]


class MinkowskiRegressor(RegressorMixin, Wrapper):
    """Predict a target of few levels, such as a rating, from a classifier's posterior over them.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        Each distinct value of y, of at most 4,096, is one of its classes.
    q : float, default=2
        The prediction minimises the expected ``|error| ** q``. It can be changed without a new fit.

    Attributes
    ----------
    estimator_ : the fitted copy
    values_ : ndarray
        The target's value for each of its classes.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.decision import MinkowskiRegressor
    >>> from fastml.naive_bayes import MultinomialNB
    >>> model = MinkowskiRegressor(MultinomialNB()).fit([[3, 0], [0, 3]], [1, 5])
    >>> model.predict([[1, 0]]), model.set_params(q=1).predict([[1, 0]])
    (array([1.8]), array([1.]))
    """

    _rules: ClassVar[dict[str, params.Rule]] = {"estimator": PROBABILISTIC, "q": _POWER}

    def __init__(self, estimator: Any, q: float = 2) -> None:
        self.estimator = estimator
        self.q = q

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a copy of `estimator`: to y itself if that is whole numbers, else to its ranks."""
        targets = check_targets(y, None)
        levels, ranks = np.unique(targets, return_inverse=True)
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"y has {len(levels)} distinct values; the limit is {MAX_LEVELS}. Round it."
            )
        whole = not (levels % 1).any() and np.abs(levels).max(initial=0) < 2**53
        self._fit_estimator(X, targets.astype(int) if whole else ranks, sample_weight, **fit_params)
        classes = np.asarray(self.estimator_.classes_)
        self.values_ = classes.astype(np.float64) if whole else levels[classes]
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's `minkowski_estimate`."""
        posteriors = self._posteriors(X)
        return minkowski_estimate(self.values_, posteriors, self.q)
