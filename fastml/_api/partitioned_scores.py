"""An estimator's score on a Dask X, from sums over its blocks."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._api.dask_inputs import as_table, sources_of
from fastml._api.inputs import check_weights
from fastml._api.targets import check_labels, check_targets
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments, merge, moments
from fastml._engines.partitions import fold_sources


def _measure(classify: bool, index: int, predicted: Any, y: Any, weights: Any) -> Moments | None:
    """Of the matches; or of the targets and then the errors."""
    if not (n_rows := len(predicted)) and not len(y):
        return None
    y = (check_labels if classify else check_targets)(y, n_rows, multi_output=True)
    y, predicted = y.reshape(n_rows, -1), predicted.reshape(n_rows, -1)
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model has {predicted.shape[1]}.")
    if classify and (y.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
        raise ValueError("Of y and the model's classes, one holds numbers and the other strings.")
    columns = (y == predicted).all(1, keepdims=True) if classify else np.hstack([y, y - predicted])
    return moments(frozen(columns, np.float64), check_weights(weights, n_rows, allow_zero=True))


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    predicted, classify = model.predict(X), is_classifier(model)
    table = as_table(predicted if predicted.ndim == 2 else predicted[:, None])
    sources = sources_of(table, y=y, sample_weight=sample_weight)
    found = fold_sources(sources, partial(_measure, classify), None, merge, "score")
    if found is None or not found.weight.any():
        raise ValueError("There is no row of positive weight to score.")
    if classify:
        return float(found.mean[0])
    count = len(found.mean) // 2
    errors = found.variance[count:] + found.mean[count:] ** 2
    return math.fsum(
        1 - error / spread if spread else float(error == 0)
        for error, spread in zip(errors, found.variance[:count], strict=True)
    ) / count  # fmt: skip


def _score_block(model: Any, lengths: Any, index: int, X: Any, y: Any, weights: Any) -> Any:
    """The block's share of the score, and of the weight."""
    if not (n_rows := X.shape[0]):
        return None
    if not (mass := check_weights(weights, n_rows, allow_zero=True).sum()):
        return None
    extra = {} if weights is None else {"sample_weight": weights}
    found = model.score(X, lengths[index] if lengths else y, **extra)
    return np.array([found * mass if model._score_over_rows == "mean" else found, mass])


def score_over_rows(
    model: Any, X: Any, lengths: Any, y: Any = None, sample_weight: Any = None
) -> float:
    """A score that sums or averages over rows. `lengths` has each block's sequences, if any."""
    model._require_fitted()
    sources = sources_of(X, y=y, sample_weight=sample_weight)
    measure = partial(_score_block, model, lengths)
    found = fold_sources(sources, measure, None, operator.add, "score")
    if found is None:
        raise ValueError("There is no row of positive weight to score.")
    return float(found[0] / found[1] if model._score_over_rows == "mean" else found[0])
