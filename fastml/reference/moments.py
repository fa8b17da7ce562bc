"""Weighted means and covariances, in two passes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def mean(X: Array, weights: Array) -> Array:
    return weights @ X / weights.sum()


def covariance(X: Array, weights: Array) -> Array:
    deviations = X - mean(X, weights)
    products = [w * np.outer(row, row) for w, row in zip(weights, deviations, strict=True)]
    return np.sum(products, axis=0) / weights.sum()
