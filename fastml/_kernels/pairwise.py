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
    maximum,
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
) -> None:  # fmt: skip
    """Fill a panel with ``(X[rows[first:]] - origin) * scale``.

    The arithmetic is in the type of `origin`, before any cast down. From `stop` on, the last row
    is repeated.
    """
    depth, side = X.shape[1], lanes(panels)
    width, like = PANEL_REGISTERS * side, convert(zeros(panels, 1), origin)
    for half in range(0, width, side):
        # Squares of features, from the last: it may overlap its neighbour.
        f = maximum(depth - side, 0)
        while f >= 0:
            square, centre = (panel * depth + f) * width + half, load_first(like, origin, f, depth)
            for r in range(side):
                source = peek(rows, minimum(first + half + r, stop - 1)) * depth + f
                if depth >= side:
                    store(panels, square + r * width, (load_as(like, X, source) - centre) * scale)
                else:
                    for g in range(depth):
                        value = (peek(X, source + g) - peek(origin, g)) * scale
                        poke(panels, square + g * width + r, value)
            if depth >= side:
                transpose(panels, square, width)
            f = (f - 1) // side * side


@inline
def panel_norms(panels: Array, panel: int, depth: int) -> Vector:
    """The squared length of each row in a panel."""
    norms = zeros(panels, PANEL_REGISTERS)
    for f in range(panel * depth, (panel + 1) * depth):
        column = load_as(norms, panels, f * lanes(norms))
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
        pack_panel(X, rows, first, len(rows), origin, scale, panels, panel)
        store(norms, first, panel_norms(panels, panel, X.shape[1]))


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
