"""Laying out rows for the register tile."""

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.matrix import frozen
from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, pack_panels
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes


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
