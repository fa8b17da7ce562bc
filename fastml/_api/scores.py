"""Accuracy and regression errors: the sums behind the metrics, and behind every `score`."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import base
from sklearn.exceptions import UndefinedMetricWarning

from fastml._api import partitioned_scores
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import require_finite
from fastml._api.lazy import notices_dask
from fastml._api.metric_inputs import check_label_pair, check_numbers, optional_weights
from fastml._api.targets import encode_labels
from fastml._engines.row_sums import sum_pieces, sum_rows, total
from fastml._kernels.rows import Array

_EPSILON = np.finfo(np.float64).eps
_MOST_CANCELLATION, _FEW_ROWS = 100, 100


def hits_and_total(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[float, float]:
    true, predicted = check_label_pair(y_true, y_pred)
    weights = optional_weights(sample_weight, true.shape[0])
    if sp.issparse(true):
        right = np.diff((true != predicted).indptr) == 0
    elif true.ndim == 2:
        right = (true == predicted).all(1)
    else:
        for labels, name in ((true, "y_true"), (predicted, "y_pred")):
            if labels.dtype == object and set(map(type, set(labels))) != {str}:
                encode_labels(labels, name)  # refuses gaps
        right = true == predicted
    if weights is None:
        return float(np.count_nonzero(right)), float(len(right))
    if right.all():  # two orders of summation must not make a perfect score differ from one
        return float(weights.sum()), float(weights.sum())
    return float(sum_rows(right.__getitem__, right.shape, weights)), float(weights.sum())


class Errors:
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
        return self._means(lambda rows, weights: total(terms(rows), weights, squared))

    def _means(self, piece: Callable[[slice, Array | None], Any]) -> Array:
        means = np.atleast_1d(sum_pieces(piece, self.true.shape, self.weights) / self.total)
        if not math.isfinite(means.sum()):
            require_finite(self.true, "y_true")
            require_finite(self.predicted, "y_pred")
        return means

    def _about(self, centre: Array) -> Array:
        """The mean squared error, and the mean and mean square of the targets less `centre`."""

        def piece(rows: slice, weights: Array | None) -> Array:
            shifted = np.subtract(self.true[rows], centre, dtype=np.float64)
            sums = total(shifted, weights), total(shifted, weights, True)
            np.subtract(self.true[rows], self.predicted[rows], out=shifted, dtype=np.float64)
            return np.array([total(shifted, weights, True), *sums])

        return self._means(piece).reshape(3, -1)

    def r_squared(self, force_finite: bool = True) -> tuple[Array, Array]:
        """Each output's score, and its variance."""
        # Counted from a row that has weight, so that a constant target gives exactly zero.
        known = self.true[0 if self.weights is None else self.weights.argmax()]
        residual, shift, squares = self._about(known)
        # Again if that row is an outlier, or for an example whose every digit a reader may check.
        cancels = (squares > _MOST_CANCELLATION * (squares - shift**2)).any()
        if cancels or len(self.true) < _FEW_ROWS:
            _, shift, squares = self._about(known + shift)
        variance = squares - shift**2
        if len(self.true) < 2:
            message = "R^2 score is not well-defined with less than two samples."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
            return np.full_like(variance, math.nan), variance
        if variance.all():
            return 1 - residual / variance, variance
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = 1 - residual / variance
        return np.where(variance > 0, scores, residual == 0) if force_finite else scores, variance


class ClassifierMixin(base.ClassifierMixin):
    """scikit-learn's mixin, scored by fastml."""

    @notices_dask
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label is predicted, as `fastml.metrics.accuracy_score`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
        """
        if is_dask(X):
            return partitioned_scores.score(self, X, y, sample_weight)
        hits, weight = hits_and_total(y, self.predict(X), sample_weight)
        return hits / weight


class RegressorMixin(base.RegressorMixin):
    """scikit-learn's mixin, scored by fastml."""

    @notices_dask
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over outputs, as `fastml.metrics.r2_score`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
        """
        if is_dask(X):
            return partitioned_scores.score(self, X, y, sample_weight)
        scores, _ = Errors(y, self.predict(X), sample_weight).r_squared()
        return float(scores.sum() / len(scores))
