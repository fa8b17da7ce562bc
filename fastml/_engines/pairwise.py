"""Laying out rows for the register tile, and for the inverted index."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from fastml._engines.matrix import dense_rows, from_scipy, frozen
from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, pack_panels
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes

BLOCK_VALUES = 2**16  # of a result, which stay in the L2 cache from one step to the next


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
