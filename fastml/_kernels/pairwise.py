"""The register tile: a few rows against one panel, to be reduced before any result is stored.

A panel holds as many rows as two registers have lanes, feature by feature, in an array of shape
(panels, features, width). For dot products, twelve accumulators keep both FMA units busy on every
target. Other steps need a register for each intermediate result, so their tiles have fewer rows.
"""

from typing import Any

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    convert,
    fma,
    lane,
    lanes,
    load_as,
    load_first,
    minimum,
    peek,
    poke,
    store,
    total,
    transpose,
    zeros,
)
from fastml._runtime.simd_tile import fold_tile
from fastml._runtime.vector import Vector

TILE_ROWS, SHORT_TILE_ROWS = 6, 4
PANEL_REGISTERS = 2
CHUNK_BYTES = 2**17  # of panels, which stay in the L2 cache while many rows pass over them


@inline
def dot_tile(A: Array, first: int, panels: Array, panel: int, start: Any) -> Any:
    """``start[r] + A[first + r] @ panels[panel]`` for six rows r, as six vectors."""
    return fold_tile(fma, start, A, first, TILE_ROWS, panels, panel, 0, A.shape[1], ())


@inline
def store_first(out: Array, offset: int, vector: Vector, count: int) -> None:
    """`store` for the end of a row: lanes from `count` on are not written."""
    if count >= lanes(vector):
        store(out, offset, vector)
    else:
        for r in range(count):
            poke(out, offset + r, lane(vector, r))


@inline
def pack_panel(
    X: Array, rows: Array, first: int, stop: int, origin: Array, scale: float, panels: Array,
    panel: int,
) -> Vector:  # fmt: skip
    """Fill a panel with ``(X[rows[first:]] - origin) * scale``, and return its squared norms.

    The arithmetic is in the type of `origin`, before any cast down. From `stop` on, the last row
    is repeated.
    """
    depth, side = X.shape[1], lanes(panels)
    width, whole = PANEL_REGISTERS * side, depth - depth % side
    like, base = convert(zeros(panels, 1), origin), panel * depth * PANEL_REGISTERS * side
    for r in range(width):
        source = peek(rows, minimum(first + r, stop - 1)) * depth
        square = base + (r & (side - 1)) * width + (r & side)
        for f in range(0, whole, side):
            centred = load_as(like, X, source + f) - load_as(like, origin, f)
            store(panels, square + f * width, centred * scale)
        for f in range(whole, depth):
            poke(panels, base + f * width + r, (peek(X, source + f) - peek(origin, f)) * scale)
    for square in range(PANEL_REGISTERS * whole // side):
        transpose(panels, base + (square >> 1) * side * width + (square & 1) * side, width)
    norms = zeros(panels, PANEL_REGISTERS)
    for f in range(depth):
        column = load_as(norms, panels, base + f * width)
        norms = fma(column, column, norms)
    return norms


@kernel
def pack_panels(
    X: Array, rows: Array, origin: Array, scale: float, panels: Array, norms: Array, start: int,
    stop: int,
) -> None:  # fmt: skip
    """`pack_panel` for the panels from start to stop; `norms` is flat and padded like them."""
    width = panels.shape[2]
    for panel in range(start, stop):
        first = panel * width
        store(norms, first, pack_panel(X, rows, first, len(rows), origin, scale, panels, panel))


@inline
def squared_distance(A: Array, i: int, B: Array, j: int, precision: Any) -> float:
    """|A[i] - B[j]|² from differences, which no offset can disturb.

    The sums are in the element type of `precision`, an array or a class such as np.float64.
    """
    depth, sums = A.shape[1], zeros(precision, 2)
    whole = depth - depth % lanes(sums)
    for f in range(0, whole, lanes(sums)):
        difference = load_as(sums, A, i * depth + f) - load_as(sums, B, j * depth + f)
        sums = fma(difference, difference, sums)
    if whole < depth:
        ending = load_first(sums, A, i * depth + whole, depth - whole)
        difference = ending - load_first(sums, B, j * depth + whole, depth - whole)
        sums = fma(difference, difference, sums)
    return np.float64(total(sums))
