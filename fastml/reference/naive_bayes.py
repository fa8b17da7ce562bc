"""Naive Bayes: log P(x, class) for each query and class, straight from the training rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Given the rows of one class, their weights and a query: log P(query | class).
Likelihood = Callable[[Array, Array, Array], float]


def joint_log_probabilities(
    X: Array, y: Array, weights: Array, queries: Array, likelihood: Likelihood
) -> Array:
    def joint(query: Array, own: Array) -> float:
        return math.log(weights[own].sum() / weights.sum()) + likelihood(
            X[own], weights[own], query
        )

    return np.array([[joint(query, y == label) for label in np.unique(y)] for query in queries])


def gaussian(rows: Array, weights: Array, query: Array, epsilon: float) -> float:
    mean = np.average(rows, axis=0, weights=weights)
    variance = np.average((rows - mean) ** 2, axis=0, weights=weights) + epsilon
    return float(np.sum((query - mean) ** 2 / variance + np.log(2 * np.pi * variance))) / -2


def multinomial(rows: Array, weights: Array, query: Array, alpha: float) -> float:
    """Without the multinomial coefficient, which is the same for all classes."""
    counts = weights @ rows + alpha
    return float(query @ np.log(counts / counts.sum()))


def categorical(rows: Array, weights: Array, query: Array, alpha: float, sizes: Array) -> float:
    matching = weights @ (rows == query)
    return float(np.log((matching + alpha) / (weights.sum() + alpha * sizes)).sum())


def bernoulli(rows: Array, weights: Array, query: Array, alpha: float, threshold: float) -> float:
    return categorical(rows > threshold, weights, query > threshold, alpha, np.array(2))
