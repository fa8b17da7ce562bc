"""Laying out rows for the register tile, and filling a matrix with a value for each pair."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from fastml._engines.matrix import dense_rows, from_scipy, frozen
from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, pack_panels
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import checkpoint, map_blocks, run_tasks
from fastml._runtime.simd import aligned_zeros, register_lanes

BLOCK_VALUES = 2**16  # of a result, which stay in the L2 cache from one step to the next
COLUMN_STEP = 32  # whole panels on any processor
_WORTH_MIRRORING = 3  # nanoseconds for one value
Finish = Callable[[Array], Any]  # changes a C-contiguous block in place


def as_type(X: Matrix, dtype: DTypeLike) -> Any:
    return X._replace(data=frozen(X.data, dtype)) if isinstance(X, Csr) else frozen(X, dtype)


def as_csr(X: Matrix) -> Any:
    """X as float64 CSR, the one type that the sparse kernels compile for."""
    return as_type(X if isinstance(X, Csr) else from_scipy(sp.csr_array(X)), np.float64)


def sample_rows(X: Matrix, count: int) -> Array:
    """A dense copy of at most `count` evenly spaced rows."""
    return dense_rows(X, slice(None, None, 1 + (X.shape[0] - 1) // count))


def median_row(X: Matrix) -> Array:
    """An origin among the rows: a sample's medians, so that an outlier spoils only itself."""
    sample = sample_rows(X, 64)
    sample.sort(axis=0)
    return frozen(sample[len(sample) // 2].copy())


def panel_width(dtype: DTypeLike) -> int:
    return PANEL_REGISTERS * register_lanes(dtype)


def tile_rows(count: int) -> int:
    """`count` rounded up to whole tiles."""
    return -(-count // TILE_ROWS) * TILE_ROWS


def pack(
    X: Array, origin: Array, scale: float, dtype: DTypeLike, rows: Array | None = None
) -> tuple[Array, Array]:
    """Panels of ``(X[rows] - origin) * scale``, and their rows' squared norms.

    The last row is repeated to fill the last panel.
    """
    chosen = frozen(np.arange(len(X)) if rows is None else rows, np.int32)
    width, centre = panel_width(dtype), frozen(origin, np.float64)
    panels = aligned_zeros((-(-len(chosen) // width), X.shape[1], width), dtype)
    norms = aligned_zeros((len(panels) * width,), dtype)
    map_blocks(
        lambda start, stop: pack_panels(
            X, chosen, centre, float(scale), panels, norms, start, stop
        ),
        len(panels),
        row_cost=width * X.shape[1],
    )
    return frozen(panels), frozen(norms)


def fill_pairs(
    out: Array, measure: Callable[[int, int, Array], None], dtype: DTypeLike, row_cost: float,
    step: int, symmetric: bool,
) -> Array:  # fmt: skip
    """Fill `out` on all threads, by ``measure(first row, first column, block of dtype)``.

    A block runs to the last column. Where `symmetric` and dear, it starts on the diagonal, at a
    multiple of `COLUMN_STEP`; else at column 0, with a multiple of `step` rows if there are many.
    """
    n_rows, n = out.shape
    mirrored = symmetric and row_cost > _WORTH_MIRRORING * n and n > 6 * COLUMN_STEP
    if mirrored:
        step = COLUMN_STEP * min(n // (10 * COLUMN_STEP) + 1, 6)
    height = step if mirrored else step * max(BLOCK_VALUES // (step * n), 1)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, height):
            checkpoint()
            last, left = min(first + height, stop), first if mirrored else 0
            block = target = out[first:last, left:]
            if left or dtype != out.dtype:
                block = np.empty(target.shape, dtype)
            measure(first, left, block)
            if block is not target:
                target[:] = block
            if mirrored:
                out[last:, first:last] = block[:, last - first :].T

    if mirrored:
        run_tasks(lambda first: fill(first, min(first + step, n)), range(0, n, step))
    else:
        map_blocks(fill, n_rows, row_cost, min(step, -(-n_rows // 2)))
    return out
