"""Checks of priors, probability tables, counts and covariances that a user supplies."""

from typing import Any

import numpy as np

from fastml._api.dask_inputs import refuse_dask
from fastml._api.inputs import place_of, require_finite
from fastml._kernels.rows import Array, Matrix, values

_SUM_TOLERANCE = 1e-5


def check_shaped(data: Any, name: str, shape: tuple[int | None, ...] | None = None) -> Array:
    """Finite float64 numbers. None in `shape` stands for any positive length."""
    refuse_dask(data, name)
    try:
        array = np.asarray(data, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if shape is not None and (
        array.ndim != len(shape)
        or any(want not in (None, got) for got, want in zip(array.shape, shape, strict=True))
    ):
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise ValueError(f"{name} has shape {array.shape}, but it should have shape ({wanted}).")
    if not array.size:
        raise ValueError(f"{name} is empty.")
    if not np.isfinite(array).all():
        require_finite(np.atleast_1d(array), name)
    return array


def refuse_first(X: Matrix, bad: Array, name: str, problem: str) -> None:
    """Raise for the first stored value of X that is marked as `bad`, if there is one."""
    if not bad.any():
        return
    first = int(bad.argmax())
    raise ValueError(f"{problem}: {name} holds {values(X).flat[first]} at {place_of(X, first)}.")


def require_non_negative(X: Matrix, name: str = "X") -> None:
    if values(X).min(initial=0) < 0:
        refuse_first(X, values(X) < 0, name, "Negative values in data are not allowed")


def check_distribution(data: Any, name: str, shape: tuple[int | None, ...] | None = None) -> Array:
    """Probabilities that sum to 1 along the last axis, rescaled to do so as exactly as can be."""
    table = np.atleast_1d(check_shaped(data, name, shape))
    require_non_negative(table, name)
    sums = table @ np.ones(table.shape[-1])
    if (errors := np.abs(sums - 1)).max() > _SUM_TOLERANCE:
        first = int(np.argmax(errors > _SUM_TOLERANCE))
        which = "it" if table.ndim == 1 else f"row {first}"
        raise ValueError(f"{name} must sum to 1, but {which} sums to {sums.flat[first]:.8g}.")
    normalised: Array = table / sums[..., None]
    return normalised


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
