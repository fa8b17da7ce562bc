"""Checks for estimators whose one pass over X is also their check that X is finite."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._api.base import Estimator
from fastml._api.inputs import check_weights, check_X, require_finite
from fastml._engines.moments import Moments
from fastml._engines.projection import Projection
from fastml._kernels.rows import Array, Matrix


def optional_weights(weights: Any, n_rows: int) -> Array | None:
    return None if weights is None else check_weights(weights, n_rows)


def check_moments(found: Moments, X: Matrix, allow_nan: bool = False) -> None:
    """Refuse NaN, infinity, and values whose squares leave the range of float64."""
    squares = found.squares
    if not found.is_finite:
        require_finite(X, allow_nan=allow_nan)
        lost, size = ~np.isfinite(squares), "large"
    elif squares.min() > 1e-290:
        return
    else:
        spread = np.abs(found.offset)
        lost, size = (
            (squares <= 1e-290) & ((squares > 0) | ((spread > 0) & (spread < 1e-145))),
            "small",
        )
    if lost.any():
        column = int(np.nonzero(lost)[-1][0])
        place = f"Column {column} of X" if column < X.shape[1] else "y"
        raise ValueError(f"{place} holds values too {size} to square in float64; rescale it.")


def project(
    estimator: Estimator,
    X: Any,
    names: tuple[str, ...],
    build: Callable[[np.dtype[Any]], Projection],
) -> Array:
    """Check X and apply a projection, which is built again when one of the attributes changes."""
    X = check_X(estimator, X, reset=False, finite=False, keep_fortran=True)
    sources = tuple(getattr(estimator, name) for name in names)
    projected, finite = estimator._derived(X.dtype.char, sources, lambda: build(X.dtype)).apply(X)
    if not finite:
        require_finite(X)
    return projected
