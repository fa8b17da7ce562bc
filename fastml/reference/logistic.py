"""Logistic and softmax regression by accelerated proximal gradient descent (FISTA)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def log_probabilities(X: Array, coef: Array, intercept: Array) -> Array:
    """With one row of coefficients, the first of two classes has the score 0."""
    scores = X @ coef.T + intercept
    if len(coef) == 1:
        scores = np.column_stack([np.zeros(len(X)), scores])
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


def objective(
    X: Array, y: Array, weights: Array, coef: Array, intercept: Array, C: float, l1_ratio: float
) -> float:
    losses = -log_probabilities(X, coef, intercept)[np.arange(len(y)), y]
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
    return float(weights @ losses + penalty / C)


def logistic_regression(
    X: Array,
    y: Array,
    weights: Array,
    C: float = 1.0,
    l1_ratio: float = 0.0,
    fit_intercept: bool = True,
    max_steps: int = 5000,
) -> tuple[Array, Array]:
    """The coefficients and intercepts, for classes numbered from 0."""
    n_classes = y.max() + 1
    n_outputs = 1 if n_classes == 2 else n_classes
    A = np.column_stack([X, np.full(len(X), float(fit_intercept))])
    # The loss curves by at most half as much as least squares does.
    rate = 2 / np.linalg.norm(A * np.sqrt(weights)[:, None], 2) ** 2
    theta = ahead = np.zeros((n_outputs, A.shape[1]))
    age = 0
    for _ in range(max_steps):
        errors = np.exp(log_probabilities(A, ahead, np.zeros(n_outputs))) - np.eye(n_classes)[y]
        new = ahead - rate * (weights * errors.T[-n_outputs:]) @ A
        size = np.maximum(np.abs(new[:, :-1]) - rate * l1_ratio / C, 0)
        new[:, :-1] = np.sign(new[:, :-1]) * size / (1 + rate * (1 - l1_ratio) / C)
        if np.abs(new - ahead).max() <= 1e-11:
            break
        age = 0 if np.vdot(ahead - new, new - theta) > 0 else age + 1  # restart on overshooting
        theta, ahead = new, new + age / (age + 3) * (new - theta)
    return theta[:, :-1], theta[:, -1]
