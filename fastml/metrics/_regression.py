"""Regression errors, summed in float64 whatever the input's type."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._api import params
from fastml._api.inputs import check_weights, require_finite
from fastml._engines.row_sums import sum_rows
from fastml._kernels.rows import Array
from fastml.metrics._inputs import check_numbers, optional_weights

_MULTIOUTPUT = params.one_of("raw_values", "uniform_average") | params.ARRAY_LIKE | params.NONE
_R2_MULTIOUTPUT = _MULTIOUTPUT | params.one_of("variance_weighted")
_EPSILON = np.finfo(np.float64).eps


class _Errors:
    """Checked targets and predictions. NaN is noticed in the sums, which saves two passes."""

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        self.true = check_numbers(y_true, "y_true", finite=False)
        self.predicted = check_numbers(y_pred, "y_pred", len(self.true), finite=False)
        if self.true.shape != self.predicted.shape:
            raise ValueError(
                f"y_true and y_pred have different numbers of outputs: shapes {self.true.shape} "
                f"and {self.predicted.shape}."
            )
        self.weights = optional_weights(sample_weight, len(self.true))
        self.total = len(self.true) if self.weights is None else self.weights.sum()

    def signed(self, rows: slice) -> Array:
        return np.asarray(np.subtract(self.true[rows], self.predicted[rows], dtype=np.float64))

    def absolute(self, rows: slice) -> Array:
        errors = self.signed(rows)
        return np.asarray(np.abs(errors, out=errors))

    def relative(self, rows: slice) -> Array:
        errors, sizes = self.absolute(rows), np.abs(self.true[rows])
        errors /= sizes if sizes.min() >= _EPSILON else np.maximum(sizes, _EPSILON)
        return errors

    def mean(self, terms: Callable[[slice], Array], squared: bool = False) -> Array:
        """One mean for each output."""
        means = np.atleast_1d(sum_rows(terms, self.true.shape, self.weights, squared) / self.total)
        if not math.isfinite(means.sum()):
            require_finite(self.true, "y_true")
            require_finite(self.predicted, "y_pred")
        return means

    def variance(self) -> Array:
        # Counted from a row that has weight, so that a constant target gives exactly zero.
        known = self.true[0 if self.weights is None else self.weights.argmax()]
        shift = self.mean(lambda rows: np.subtract(self.true[rows], known, dtype=np.float64))
        centre = known + shift
        squares = self.mean(lambda rows: self.true[rows] - centre, squared=True)
        return np.asarray(squares - (centre - known - shift) ** 2)


def _over_outputs(scores: Array, multioutput: Any, rule: params.Rule = _MULTIOUTPUT) -> Any:
    rule.check("multioutput", multioutput, "a regression metric")
    if multioutput is None or isinstance(multioutput, str):
        return scores if multioutput == "raw_values" else float(scores.sum() / len(scores))
    if len(scores) == 1:
        raise ValueError("Weights in multioutput are useful only with several outputs.")
    return float(np.average(scores, weights=check_weights(multioutput, len(scores), "multioutput")))


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of the squared errors.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,) or (n_samples, n_outputs)
    sample_weight : array of shape (n_samples,) or None
    multioutput : "uniform_average", "raw_values" or array of shape (n_outputs,)
        The mean over outputs, one value for each, or their mean with these weights.

    Examples
    --------
    >>> from fastml.metrics import mean_squared_error
    >>> mean_squared_error([3, -0.5, 2, 7], [2.5, 0.0, 2, 8])
    0.375
    """
    errors = _Errors(y_true, y_pred, sample_weight)
    return _over_outputs(errors.mean(errors.signed, squared=True), multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's `mean_squared_error`, taken before outputs are averaged.

    Examples
    --------
    >>> from fastml.metrics import root_mean_squared_error
    >>> root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    errors = _Errors(y_true, y_pred, sample_weight)
    return _over_outputs(np.sqrt(errors.mean(errors.signed, squared=True)), multioutput)


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean size of the errors. Parameters are those of `mean_squared_error`.

    Examples
    --------
    >>> from fastml.metrics import mean_absolute_error
    >>> mean_absolute_error([3, -0.5, 2, 7], [2.5, 0.0, 2, 8])
    0.5
    """
    errors = _Errors(y_true, y_pred, sample_weight)
    return _over_outputs(errors.mean(errors.absolute), multioutput)


def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |error| / |target|, as a fraction; a target counts as at least 2.2e-16 in size.

    Parameters are those of `mean_squared_error`.

    Examples
    --------
    >>> from fastml.metrics import mean_absolute_percentage_error
    >>> mean_absolute_percentage_error([2, 4], [1, 4])
    0.25
    """
    errors = _Errors(y_true, y_pred, sample_weight)
    return _over_outputs(errors.mean(errors.relative), multioutput)


def r2_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:  # fmt: skip
    """One less the mean squared error over the target's variance.

    Parameters are those of `mean_squared_error`; `multioutput` may also be "variance_weighted".
    For a constant target the score is NaN if the predictions are perfect and -inf if not, or with
    `force_finite` 1 and 0.

    Examples
    --------
    >>> from fastml.metrics import r2_score
    >>> r2_score([1, 2, 3], [3, 2, 1])
    -3.0
    """
    params.BOOLEAN.check("force_finite", force_finite, "r2_score")
    errors = _Errors(y_true, y_pred, sample_weight)
    residual, variance = errors.mean(errors.signed, squared=True), errors.variance()
    if len(errors.true) < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return math.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = 1 - residual / variance
        if force_finite:
            scores = np.where(variance > 0, scores, residual == 0)
        if isinstance(multioutput, str) and multioutput == "variance_weighted" and variance.any():
            return float(np.average(scores, weights=variance))
    return _over_outputs(scores, multioutput, _R2_MULTIOUTPUT)
