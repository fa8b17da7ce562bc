"""Regression errors, summed in float64 whatever the input's type."""

from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.inputs import check_weights
from fastml._api.scores import Errors
from fastml._kernels.rows import Array

_MULTIOUTPUT = params.one_of("raw_values", "uniform_average") | params.ARRAY_LIKE | params.NONE
_R2_MULTIOUTPUT = _MULTIOUTPUT | params.one_of("variance_weighted")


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
    errors = Errors(y_true, y_pred, sample_weight)
    return _over_outputs(errors.mean(errors.signed, squared=True), multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's `mean_squared_error`, taken before outputs are averaged.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `mean_squared_error`.

    Examples
    --------
    >>> from fastml.metrics import root_mean_squared_error
    >>> root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    errors = Errors(y_true, y_pred, sample_weight)
    return _over_outputs(np.sqrt(errors.mean(errors.signed, squared=True)), multioutput)


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean size of the errors.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `mean_squared_error`.

    Examples
    --------
    >>> from fastml.metrics import mean_absolute_error
    >>> mean_absolute_error([3, -0.5, 2, 7], [2.5, 0.0, 2, 8])
    0.5
    """
    errors = Errors(y_true, y_pred, sample_weight)
    return _over_outputs(errors.mean(errors.absolute), multioutput)


def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |error| / |target|, as a fraction; a target counts as at least 2.2e-16 in size.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `mean_squared_error`.

    Examples
    --------
    >>> from fastml.metrics import mean_absolute_percentage_error
    >>> mean_absolute_percentage_error([2, 4], [1, 4])
    0.25
    """
    errors = Errors(y_true, y_pred, sample_weight)
    return _over_outputs(errors.mean(errors.relative), multioutput)


def r2_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:  # fmt: skip
    """One less the mean squared error over the target's variance.

    For a constant target the score is NaN if the predictions are perfect and -inf if not, or with
    `force_finite` 1 and 0.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `mean_squared_error`. `multioutput` may also be "variance_weighted".
    force_finite : bool, default=True

    Examples
    --------
    >>> from fastml.metrics import r2_score
    >>> r2_score([1, 2, 3], [3, 2, 1])
    -3.0
    """
    params.BOOLEAN.check("force_finite", force_finite, "r2_score")
    scores, variance = Errors(y_true, y_pred, sample_weight).r_squared(force_finite)
    if isinstance(multioutput, str) and multioutput == "variance_weighted" and variance.any():
        with np.errstate(invalid="ignore"):
            return float(np.average(scores, weights=variance))
    return _over_outputs(scores, multioutput, _R2_MULTIOUTPUT)
