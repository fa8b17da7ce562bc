"""Probabilities from SVM decision values."""

import math

import numpy as np
from scipy.special import expit

from fastml._kernels.rows import Array

_NEAREST_TO_CERTAIN = 1e-7


def fit_sigmoid(values: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """A and B of ``P(positive) = 1 / (1 + exp(A value + B))``.

    Platt's smoothed targets, and the damped Newton method of Lin, Lin and Weng (2007).
    """
    weights = weights / weights.mean()
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    scale = float(np.abs(values).max()) or 1.0
    design = np.stack([values / scale, np.ones(len(values))])

    def loss(parameters: Array) -> float:
        z = parameters @ design
        return float(weights @ (np.logaddexp(0, z) - (1 - targets) * z))

    parameters = np.array([0.0, math.log((n_negative + 1) / (n_positive + 1))])
    current = loss(parameters)
    for _ in range(100):
        p = expit(-(parameters @ design))
        gradient = design @ (weights * (targets - p))
        hessian = (design * (weights * p * (1 - p))) @ design.T + 1e-10 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        while (promised := gradient @ step) > 1e-10 * current:
            if (trial := loss(parameters - step)) < current - 1e-4 * promised:
                break
            step /= 2
        else:
            break
        parameters, current = parameters - step, trial
    return float(parameters[0]) / scale, float(parameters[1])


def couple(decisions: Array, slopes: Array, shifts: Array, n_classes: int) -> Array:
    """Class probabilities from one-vs-one decisions: Wu, Lin and Weng's (2004) second method."""
    wins = np.clip(
        expit(-(decisions * slopes + shifts)), _NEAREST_TO_CERTAIN, 1 - _NEAREST_TO_CERTAIN
    )
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(n_classes, 1)
    beats = np.zeros((len(wins), n_classes, n_classes))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    # Minimising pᵀQp at a sum of one gives p proportional to (Q + 11ᵀ)⁻¹1, even if Q is singular.
    system, diagonal = 1 - beats * beats.transpose(0, 2, 1), np.arange(n_classes)
    system[:, diagonal, diagonal] += np.einsum("nji,nji->ni", beats, beats)
    shares = np.maximum(np.linalg.solve(system, np.ones(n_classes)), np.finfo(float).tiny)
    return shares / shares.sum(axis=1, keepdims=True)
