"""Expectation-maximisation for a mixture of Gaussians. Every covariance is held as a matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def log_density(x: Array, mean: Array, covariance: Array) -> float:
    """The log density of one row; features that are NaN are marginalised."""
    seen = ~np.isnan(x)
    gap, own = (x - mean)[seen], covariance[np.ix_(seen, seen)]
    return float(gap @ np.linalg.solve(own, gap) + np.linalg.slogdet(2 * np.pi * own)[1]) / -2


def log_densities(X: Array, means: Array, covariances: Array) -> Array:
    return np.array(
        [[log_density(x, *normal) for normal in zip(means, covariances, strict=True)] for x in X]
    )


def expect(X: Array, weights: Array, means: Array, covariances: Array) -> tuple[Array, Array]:
    """Each row's log density, and its responsibilities."""
    joint = np.log(weights) + log_densities(X, means, covariances)
    totals = np.logaddexp.reduce(joint, axis=1)
    return totals, np.exp(joint - totals[:, None])


def maximise(
    X: Array, responsibilities: Array, covariance_type: str, reg_covar: float
) -> tuple[Array, Array, Array]:
    """The weights, means and covariances that are likeliest given the responsibilities."""
    mass, identity = responsibilities.sum(0), np.eye(X.shape[1])
    means = responsibilities.T @ X / mass[:, None]
    covariances = np.array(
        [
            (X - mean).T * shares @ (X - mean) / shares.sum()
            for mean, shares in zip(means, responsibilities.T, strict=True)
        ]
    )
    if covariance_type == "tied":
        covariances[:] = np.average(covariances, axis=0, weights=mass)
    elif covariance_type == "diag":
        covariances *= identity
    elif covariance_type == "spherical":
        covariances = np.array([matrix.diagonal().mean() * identity for matrix in covariances])
    return mass / mass.sum(), means, covariances + reg_covar * identity
