"""Bayes' rule for normal classes, and Fisher's directions."""

import numpy as np

from fastml.reference.moments import Array, covariance


def _classes(X: Array, y: Array, shrinkage: float) -> tuple[Array, Array, Array]:
    """Each class's share of the rows, mean and shrunk covariance."""
    groups, sphere = [X[y == label] for label in np.unique(y)], np.eye(X.shape[1]) / X.shape[1]
    plain = [covariance(group, np.ones(len(group))) for group in groups]
    return (
        np.array([len(group) / len(X) for group in groups]),
        np.array([group.mean(axis=0) for group in groups]),
        np.array([(1 - shrinkage) * C + shrinkage * np.trace(C) * sphere for C in plain]),
    )


def posteriors(X: Array, y: Array, queries: Array, shared: bool, shrinkage: float = 0.0) -> Array:
    """Queries x classes. A `shared` covariance is the linear discriminant, else the quadratic."""
    priors, means, covariances = _classes(X, y, shrinkage)
    logs = np.empty((len(queries), len(priors)))
    for k, (prior, mean) in enumerate(zip(priors, means, strict=True)):
        C = np.tensordot(priors, covariances, 1) if shared else covariances[k]
        for i, x in enumerate(queries):
            distance = (x - mean) @ np.linalg.solve(C, x - mean)
            logs[i, k] = np.log(prior) - (distance + np.linalg.slogdet(C)[1]) / 2
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def fisher_directions(X: Array, y: Array) -> Array:
    """Columns that maximise the variance between classes, with variance one within them."""
    priors, means, covariances = _classes(X, y, 0.0)
    whitening = np.linalg.inv(np.linalg.cholesky(np.tensordot(priors, covariances, 1))).T
    _, vectors = np.linalg.eigh(whitening.T @ covariance(means, priors) @ whitening)
    return (whitening @ vectors)[:, ::-1][:, : len(priors) - 1]
