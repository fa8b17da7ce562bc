"""Applying a fitted linear map, whose one pass over X is also the check that X is finite."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._api.base import Estimator
from fastml._api.editable import derived_from_values
from fastml._api.inputs import require_finite
from fastml._engines.projection import Projection
from fastml._kernels.rows import Array, Matrix


def project(
    estimator: Estimator, X: Matrix, key: str, sources: tuple[Any, ...],
    build: Callable[[np.dtype[Any]], Projection],
) -> Array:  # fmt: skip
    """The projection is built again when one of the `sources` changes."""
    dtype = X.dtype
    projection = derived_from_values(estimator, key + dtype.char, sources, lambda: build(dtype))
    projected, finite = projection.apply(X)
    if not finite:
        require_finite(X)
    return projected
