"""Checks for estimators whose one pass over X is also their check that X is finite."""

from typing import Any

import numpy as np

from fastml._api.inputs import check_weights, require_finite
from fastml._engines.moments import Moments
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
