"""Least squares, ridge, leave-one-out errors and Bayesian ridge, as the textbook states them."""

import numpy as np

from fastml.reference.moments import Array, mean


def _centred(X: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    roots = np.sqrt(weights)
    return roots[:, None] * (X - mean(X, weights)), roots * (y - mean(y, weights))


def ridge(
    X: Array, y: Array, weights: Array, alpha: float = 0.0, intercept: bool = True
) -> tuple[Array, float]:
    """The shortest best coefficients, and the intercept. A penalty is one more row per column."""
    roots, d = np.sqrt(weights), X.shape[1]
    Z, target = _centred(X, y, weights) if intercept else (roots[:, None] * X, roots * y)
    stacked = np.vstack([Z, np.sqrt(alpha) * np.eye(d)])
    coef = np.linalg.pinv(stacked, rtol=1e-11) @ np.concatenate([target, np.zeros(d)])
    return coef, float(mean(y - X @ coef, weights)) if intercept else 0.0


def leave_one_out_errors(
    X: Array, y: Array, weights: Array, alpha: float, intercept: bool = True
) -> Array:
    """Each row's error under the ridge that was fitted to all the others."""
    errors = np.empty(len(X))
    for i in range(len(X)):
        others = np.arange(len(X)) != i
        coef, constant = ridge(X[others], y[others], weights[others], alpha, intercept)
        errors[i] = y[i] - X[i] @ coef - constant
    return errors


def bayesian_ridge(
    X: Array, y: Array, weights: Array, updates: int, prior: float = 1e-6
) -> tuple[Array, Array, float, float]:
    """The posterior mean and covariance, and the precisions of noise and coefficients (MacKay).

    `prior` is the shape and the rate of the gamma priors on both precisions.
    """
    (Z, target), d = _centred(X, y, weights), X.shape[1]
    noise, precision = weights.sum() / (target @ target), 1.0

    def posterior() -> tuple[Array, Array]:
        covariance = np.linalg.inv(noise * Z.T @ Z + precision * np.eye(d))
        return noise * covariance @ Z.T @ target, covariance

    for _ in range(updates):
        coef, covariance = posterior()
        determined, errors = d - precision * np.trace(covariance), target - Z @ coef
        precision = (determined + 2 * prior) / (coef @ coef + 2 * prior)
        noise = (weights.sum() - determined + 2 * prior) / (errors @ errors + 2 * prior)
    return *posterior(), noise, precision
