"""The elastic net by cyclic coordinate descent, and its cross-validation, as in the textbook."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def objective(
    X: Array, y: Array, weights: Array, coef: Array, intercept: float, alpha: float, l1_ratio: float
) -> float:
    loss = np.average((y - X @ coef - intercept) ** 2, weights=weights) / 2
    return float(loss + alpha * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2))


def elastic_net(
    X: Array,
    y: Array,
    weights: Array,
    alpha: float,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    positive: bool = False,
    max_sweeps: int = 1000,
) -> tuple[Array, float]:
    """The coefficients and the intercept."""
    weights = weights / weights.sum()
    x_mean, y_mean = (weights @ X) * fit_intercept, (weights @ y) * fit_intercept
    X, residual, coef = X - x_mean, y - y_mean, np.zeros(X.shape[1])
    for _ in range(max_sweeps):
        before = coef.copy()
        for j, column in enumerate(X.T):
            residual = residual + coef[j] * column
            pull = weights @ (column * residual)
            excess = max((pull if positive else abs(pull)) - alpha * l1_ratio, 0)
            curvature = weights @ column**2 + alpha * (1 - l1_ratio)
            coef[j] = np.sign(pull) * excess / curvature if excess else 0
            residual = residual - coef[j] * column
        if np.abs(coef - before).max() <= 1e-11 * np.abs(coef).max():
            break
    return coef, float(y_mean - x_mean @ coef)


def multi_task_objective(X: Array, Y: Array, weights: Array, coef: Array, alpha: float) -> float:
    loss = np.average(((Y - X @ coef.T) ** 2).sum(axis=1), weights=weights) / 2
    return float(loss + alpha * np.linalg.norm(coef, axis=0).sum())


def multi_task_lasso(
    X: Array, Y: Array, weights: Array, alpha: float, max_sweeps: int = 1000
) -> Array:
    """Coefficients, targets by features, whose penalty is the length of each feature's column."""
    weights = weights / weights.sum()
    residual, coef = Y, np.zeros((Y.shape[1], X.shape[1]))
    for _ in range(max_sweeps):
        before = coef.copy()
        for j, column in enumerate(X.T):
            residual = residual + np.outer(column, coef[:, j])
            pull = (weights * column) @ residual
            length = np.linalg.norm(pull)
            curvature = weights @ column**2
            coef[:, j] = pull * (1 - alpha / length) / curvature if length > alpha else 0
            residual = residual - np.outer(column, coef[:, j])
        if np.abs(coef - before).max() <= 1e-11 * np.abs(coef).max():
            break
    return coef


def held_out_errors(
    X: Array,
    y: Array,
    weights: Array,
    alphas: Sequence[float],
    folds: Iterable[tuple[Array, Array]],
) -> Array:
    """The lasso's mean squared errors, with a row for each alpha and a column for each fold."""
    errors = []
    for train, test in folds:
        fits = [elastic_net(X[train], y[train], weights[train], alpha) for alpha in alphas]
        squares = [(y[test] - X[test] @ coef - intercept) ** 2 for coef, intercept in fits]
        errors.append(np.average(squares, axis=1, weights=weights[test]))
    return np.transpose(errors)
