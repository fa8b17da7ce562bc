"""Covariances and precisions of each covariance type, between users' shapes and the engine's."""

from typing import Any

import numpy as np

from fastml._api.distributions import check_shaped
from fastml._kernels.rows import Array


def spread_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    """The shape in which users give and read covariances and precisions."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def spread_parameters(covariance_type: str, k: int, d: int) -> int:
    triangle = d * (d + 1) // 2
    return {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[covariance_type]


def engine_spread(spread: Array, covariance_type: str, d: int) -> Array:
    """From the users' shape to that of `_engines.gaussian`."""
    if covariance_type == "spherical":
        return np.repeat(spread[:, None], d, axis=1)
    return spread[None] if covariance_type == "tied" else spread


def user_spread(spread: Array, covariance_type: str) -> Array:
    if covariance_type == "spherical":
        return spread[:, 0].copy()
    return spread[0] if covariance_type == "tied" else spread


def check_spread(data: Any, name: str, covariance_type: str, k: int, d: int) -> Array:
    """Positive definite covariances or precisions, in the engine's shape."""
    spread = check_shaped(data, name, spread_shape(covariance_type, k, d))
    spread = engine_spread(spread, covariance_type, d)
    diagonal = spread if spread.ndim == 2 else spread.diagonal(0, 1, 2)
    if diagonal.min() <= 0:
        raise ValueError(f"{name} must be positive definite, but has {diagonal.min()} as variance.")
    if spread.ndim == 3:
        roots = np.sqrt(diagonal)
        if (np.abs(spread - spread.mT) > 1e-5 * roots[:, :, None] * roots[:, None, :]).any():
            raise ValueError(f"{name} must be symmetric.")
        try:
            np.linalg.cholesky(spread)
        except np.linalg.LinAlgError:
            raise ValueError(f"{name} must be positive definite.") from None
    return spread
