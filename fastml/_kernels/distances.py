"""Minkowski distances of order p: the float64 value of one pair, and blocks of many pairs.

Blocks come from differences, or from products that are rechecked where digits cancel. So no offset
costs accuracy.
"""

from typing import Any

import numpy as np
from numba.core import types

from fastml._kernels.pairwise import (
    CHUNK_BYTES,
    PANEL_REGISTERS,
    SHORT_TILE_ROWS,
    squared_distance,
    store_first,
)
from fastml._kernels.rows import Array, Matrix, column_at, row_span, values
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    absolute,
    fma,
    lanes,
    load_first,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    sqrt,
    zeros,
)
from fastml._runtime.simd_math import exp, log
from fastml._runtime.simd_tile import fold_tile
from fastml._runtime.vector import Vector

COSINE = -1.0  # stands for p: cosine distance between rows of length one or zero
_NO_COLUMN = 2**31


@kernel(math="exact")
def _fold_pairs(A: Matrix, i: int, B: Matrix, j: int, p: float, unit: float) -> float:
    """The sum of (|a - b| / unit)**p; the largest gap for infinite p, and a·b for COSINE."""
    (a_start, a_stop), (b_start, b_stop) = row_span(A, i), row_span(B, j)
    a, b, result = a_start, b_start, 0.0
    while a < a_stop or b < b_stop:
        a_column = column_at(A, a_start, a) if a < a_stop else _NO_COLUMN
        b_column = column_at(B, b_start, b) if b < b_stop else _NO_COLUMN
        x = np.float64(peek(values(A), a)) if a_column <= b_column else 0.0
        y = np.float64(peek(values(B), b)) if b_column <= a_column else 0.0
        a += a_column <= b_column
        b += b_column <= a_column
        gap = abs(x - y) if unit == 1 else abs(x - y) / unit
        if p == 2:
            result += gap * gap if gap == gap else 0.0  # a missing value
        elif p == 1:
            result += gap
        elif p == np.inf:
            result = gap if gap > result else result
        elif p == COSINE:
            result += x * y
        else:
            result += gap**p
    return result


def _squared_gaps(A: Matrix, i: int, B: Matrix, j: int) -> float:
    raise NotImplementedError("Only kernels can call this.")


@specialise(_squared_gaps)
def _(A: Any, i: Any, B: Any, j: Any) -> Any:
    if isinstance(A, types.Array):
        return lambda A, i, B, j: squared_distance(A, i, B, j, np.float64)
    return lambda A, i, B, j: _fold_pairs(A, i, B, j, 2.0, 1.0)


@inline
def row_distance(A: Matrix, i: int, B: Matrix, j: int, p: float) -> float:
    """The distance from A[i] to B[j] in float64. Every search ranks by this one value."""
    powers = _squared_gaps(A, i, B, j) if p == 2 or p == COSINE else _fold_pairs(A, i, B, j, p, 1.0)
    if p == COSINE:
        # The chord is accurate for small angles; the product is exact for right ones.
        if 0 < powers < 0.9:
            return powers / 2
        product = _fold_pairs(A, i, B, j, COSINE, 1.0)
        return 0.0 if powers == 0 and product > 0 else 1 - product
    if p == 1 or p == np.inf:
        return powers
    unit = 1.0
    if not 1e-280 < powers < 1e280:  # the powers may have left float64's range
        unit = _fold_pairs(A, i, B, j, np.inf, 1.0)
        if unit == 0 or unit == np.inf:
            return unit
        powers = _fold_pairs(A, i, B, j, p, unit)
    return float(unit * (np.sqrt(powers) if p == 2 else powers ** (1 / p)))


@inline
def add_gaps(powers: Vector, gaps: Vector, p: float) -> Vector:
    """One more feature in each lane's sum of |gap|**p, or in its largest gap for infinite p."""
    if p == 2:
        return fma(gaps, gaps, powers)
    if p == 1:
        return powers + absolute(gaps)
    if p == np.inf:
        return maximum(powers, absolute(gaps))
    return powers + exp(log(absolute(gaps)) * p)


@inline
def root(powers: Vector, p: float) -> Vector:
    """Distances from the sums of `add_gaps`."""
    if p == 2:
        return sqrt(powers)
    return powers if p == 1 or p == np.inf else exp(log(powers) / p)


@inline
def _add_gap(value: float, column: Vector, powers: Vector, p: float) -> Vector:
    return add_gaps(powers, value - column, p)


@inline
def _add_known(value: float, column: Vector, squares: Vector) -> Vector:
    return squares + maximum((value - column) * (value - column), 0)  # 0 for NaN


@kernel
def dense_distances(
    A: Array, B: Array, panels: Array, p: float, square_factor: float, skips_nan: bool, out: Array
) -> None:
    """All distances from A to B, whose rows are also in `panels`; or their squares times a factor.

    A `square_factor` other than 0 needs p = 2, and so does `skips_nan`.
    """
    none, n, depth = zeros(panels, PANEL_REGISTERS), len(B), A.shape[1]
    width, start = lanes(none), (none, none, none, none)
    chunk = 1 + CHUNK_BYTES // (depth * width * panels.itemsize)
    tiny, huge = (1e-30, 1e30) if panels.itemsize == 4 else (1e-280, 1e280)
    for first_panel in range(0, len(panels), chunk):
        for first in range(0, len(A), SHORT_TILE_ROWS):
            rows = minimum(SHORT_TILE_ROWS, len(A) - first)
            for at in range(first_panel, minimum(first_panel + chunk, len(panels))):
                # Constants, so that the common orders get loops without branches.
                if skips_nan:
                    tile = fold_tile(_add_known, start, A, first, rows, panels, at, 0, depth, ())
                elif p == 2:
                    tile = fold_tile(_add_gap, start, A, first, rows, panels, at, 0, depth, (2.0,))
                elif p == 1:
                    tile = fold_tile(_add_gap, start, A, first, rows, panels, at, 0, depth, (1.0,))
                elif p == np.inf:
                    tile = fold_tile(
                        _add_gap, start, A, first, rows, panels, at, 0, depth, (np.inf,)
                    )
                else:
                    tile = fold_tile(_add_gap, start, A, first, rows, panels, at, 0, depth, (p,))
                column, count = at * width, minimum(width, n - at * width)
                for i in range(first, first + rows):
                    powers = tile[0]
                    tile = tile[1], tile[2], tile[3], powers
                    result = powers * square_factor if square_factor else root(powers, p)
                    store_first(out, i * n + column, result, count)
                    doubtful = ~mask_bits((powers > tiny) & (powers < huge)) & ((1 << count) - 1)
                    while doubtful:
                        j = column + lowest_bit(doubtful)
                        doubtful &= doubtful - 1
                        exact = row_distance(A, i, B, j, p)
                        poke(
                            out,
                            i * n + j,
                            exact * exact * square_factor if square_factor else exact,
                        )


@kernel
def finish_overlaps(
    A: Matrix, B: Matrix, a_powers: Array, b_powers: Array, p: float, square_factor: float,
    out: Array,
) -> None:  # fmt: skip
    """Turn dot products or `sparse_overlaps` into distances; NaN or lost digits mean a recheck."""
    like, n = zeros(out, PANEL_REGISTERS), out.shape[1]
    tiny, huge, least = (1e-30, 1e30, 2.0**-5) if out.itemsize == 4 else (1e-280, 1e280, 2.0**-14)
    for i in range(len(out)):
        for column in range(0, n, lanes(like)):
            count = minimum(lanes(like), n - column)
            both = load_first(like, b_powers, column, count) + peek(a_powers, i)
            powers = both - load_first(like, out, i * n + column, count) * 2
            result = powers * square_factor if square_factor else sqrt(powers) if p == 2 else powers
            store_first(out, i * n + column, result, count)
            trusted = (powers > both * least + tiny) & (both < huge)
            doubtful = ~mask_bits(trusted) & ((1 << count) - 1)
            while doubtful:
                j = column + lowest_bit(doubtful)
                doubtful &= doubtful - 1
                exact = row_distance(A, i, B, j, p)
                poke(out, i * n + j, exact * exact * square_factor if square_factor else exact)
