"""Checks of priors, probability tables and counts that a user supplies."""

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
