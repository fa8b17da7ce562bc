"""Shifting and scaling columns in one pass, in the layout and type of the input."""

import numpy as np

from fastml._engines.matrix import row_length
from fastml._engines.scatter import EPS
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._kernels.scaling import rescale_columns, rescale_rows
from fastml._runtime.pool import map_blocks


def standard_deviations(mean: Array, variance: Array) -> Array:
    """Of each column; one where the column varies by no more than its own rounding."""
    spread = np.sqrt(variance)
    return np.where(spread > 2 * EPS * np.abs(mean), spread, 1.0)


def rescale(X: Matrix, before: Array, factor: Array, after: Array) -> tuple[Array, bool]:
    """New stored values ``(X - before) * factor + after``, and whether X holds an infinity."""
    out = np.empty_like(values(X))
    by_row = isinstance(X, Csr) or X.flags.c_contiguous
    work, source, target = (
        (rescale_rows, X, out) if by_row else (rescale_columns, values(X).T, out.T)
    )
    found = map_blocks(
        lambda start, stop: work(source, before, factor, after, target, start, stop),  # type: ignore[arg-type]
        X.shape[0],
        2 + row_length(X),
    )
    return out, any(found)
