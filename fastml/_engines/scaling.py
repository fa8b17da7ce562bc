"""Shifting and scaling columns in one pass, in the layout and type of the input."""

from functools import partial
from typing import Any

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.scatter import EPS
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._kernels.scaling import rescale_columns, rescale_rows
from fastml._runtime.pool import map_blocks

_JOINED = 16


def standard_deviations(mean: Array, variance: Array) -> Array:
    """Of each column; one where the column varies by no more than its own rounding."""
    spread = np.sqrt(variance)
    return np.where(spread > 2 * EPS * np.abs(mean), spread, 1.0)


def rescale(X: Matrix, before: Array, factor: Array, after: Array) -> tuple[Array, bool]:
    """New stored values ``(X - before) * factor + after``, and whether X holds an infinity."""
    out, (n_rows, d), steps = np.empty_like(values(X)), X.shape, (before, factor, after)

    def run(work: Any, source: Matrix, target: Array, count: int, *steps: Array) -> bool:
        cost = 2 + target.size / max(count, 1) / 2
        return any(map_blocks(partial(work, source, *steps, target), count, cost))

    if isinstance(X, Csr):
        return out, run(rescale_rows, X, out, n_rows, *steps)
    if not X.flags.c_contiguous:
        return out, run(rescale_columns, X.T, out.T, n_rows, *steps)
    # Short rows leave the vectors half empty, so many are joined into one.
    count = n_rows // _JOINED if d < 128 and X.size > 2**14 else 0
    head = count * _JOINED
    infinite = run(rescale_rows, X[head:], out[head:], n_rows - head, *steps)
    if count:
        joined = X[:head].reshape(count, -1), out[:head].reshape(count, -1)
        infinite |= run(rescale_rows, *joined, count, *(frozen(np.tile(v, _JOINED)) for v in steps))
    return out, infinite
