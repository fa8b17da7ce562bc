"""Minkowski distances of order p: the float64 value of one pair, and blocks of many pairs.

Blocks come from differences, or from products that are rechecked where digits cancel. So no offset
costs accuracy.
"""

from typing import Any

import numpy as np
from numba.core import types

from fastml._kernels.pairwise import PANEL_REGISTERS, squared_distance
from fastml._kernels.rows import Array, Csr, Matrix, column_at, row_span, to_index, values
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    absolute,
    fma,
    lanes,
    load_as,
    lowest_bit,
    mask_bits,
    maximum,
    peek,
    poke,
    sqrt,
    store,
    zeros,
)
from fastml._runtime.simd_math import exp, log
from fastml._runtime.vector import Vector

COSINE = -1.0  # stands for p: cosine distance between rows of length one or zero
GAP_ROWS = 4
CHUNK_BYTES = 2**17  # of panels, which stay in the L2 cache while many rows pass over them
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
            result += gap * gap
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
def _gap_tile(A: Array, first: int, last: int, panels: Array, panel: int, p: float) -> Any:
    """`add_gaps` over all features for four rows, the last perhaps repeated, and one panel."""
    s0 = s1 = s2 = s3 = zeros(panels, PANEL_REGISTERS)
    depth, width = A.shape[1], lanes(s0)
    r1, r2, r3 = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    for f in range(depth):
        b = load_as(s0, panels, (panel * depth + f) * width)
        s0 = add_gaps(s0, peek(A, first * depth + f) - b, p)
        s1 = add_gaps(s1, peek(A, r1 * depth + f) - b, p)
        s2 = add_gaps(s2, peek(A, r2 * depth + f) - b, p)
        s3 = add_gaps(s3, peek(A, r3 * depth + f) - b, p)
    return s0, s1, s2, s3


@kernel
def dense_distances(
    A: Array, B: Array, panels: Array, p: float, squared: bool, spare: Array, out: Array
) -> None:
    """All distances from A to B, whose rows are also in `panels`. `squared` needs p = 2."""
    n, width = len(B), panels.shape[2]
    chunk = 1 + CHUNK_BYTES // (A.shape[1] * width * panels.itemsize)
    tiny, huge = (1e-30, 1e30) if panels.itemsize == 4 else (1e-280, 1e280)
    for first_panel in range(0, len(panels), chunk):
        for first in range(0, len(A), GAP_ROWS):
            last = min(first + GAP_ROWS, len(A)) - 1
            for panel in range(first_panel, min(first_panel + chunk, len(panels))):
                # Constants, so that the common orders get loops without branches.
                if p == 2:
                    tile = _gap_tile(A, first, last, panels, panel, 2.0)
                elif p == 1:
                    tile = _gap_tile(A, first, last, panels, panel, 1.0)
                else:
                    tile = _gap_tile(A, first, last, panels, panel, p)
                column, count = panel * width, min(width, n - panel * width)
                for i in range(first, last + 1):
                    powers = tile[0]
                    tile = tile[1], tile[2], tile[3], powers
                    result = powers if squared else root(powers, p)
                    if count == width:
                        store(out, i * n + column, result)
                    else:
                        store(spare, 0, result)
                        for r in range(count):
                            poke(out, i * n + column + r, peek(spare, r))
                    doubtful = ~mask_bits((powers > tiny) & (powers < huge)) & ((1 << count) - 1)
                    while doubtful:
                        j = column + lowest_bit(doubtful)
                        doubtful &= doubtful - 1
                        exact = row_distance(A, i, B, j, p)
                        poke(out, i * n + j, exact * exact if squared else exact)


@kernel
def sparse_overlaps(A: Csr, columns: Csr, p: float, out: Array) -> None:
    """Half of |a|**p + |b|**p - |a - b|**p summed over features, for p = 1 or 2 (where it is a·b).

    `columns` is the transpose of B, so only features that both rows hold cost time.
    """
    n = out.shape[1]
    for i in range(len(out)):
        for j in range(n):
            poke(out, i * n + j, 0.0)
        for position in range(peek(A.indptr, i), peek(A.indptr, i + 1)):
            a, feature = peek(A.data, position), peek(A.indices, position)
            low, high = (0.0, a) if a > 0 else (a, 0.0)
            for entry in range(peek(columns.indptr, feature), peek(columns.indptr, feature + 1)):
                b, at = peek(columns.data, entry), i * n + peek(columns.indices, entry)
                poke(out, at, peek(out, at) + (a * b if p == 2 else abs(min(max(b, low), high))))


@kernel
def finish_overlaps(
    A: Matrix, B: Matrix, a_powers: Array, b_powers: Array, p: float, squared: bool, out: Array
) -> None:
    """Turn dot products or `sparse_overlaps` into distances; NaN or lost digits mean a recheck."""
    n = out.shape[1]
    tiny, huge, least = (1e-30, 1e30, 2.0**-5) if out.itemsize == 4 else (1e-280, 1e280, 2.0**-14)
    for i in range(len(out)):
        own = a_powers[i]
        for j in range(n):
            both = own + peek(b_powers, j)
            powers = both - peek(out, i * n + j) - peek(out, i * n + j)
            trusted = (powers > both * least + tiny) & (both < huge)
            result = powers if squared or p == 1 else np.sqrt(powers)
            poke(out, i * n + j, result if trusted else -1.0)
        for j in range(n):
            if peek(out, i * n + j) < 0:
                exact = row_distance(A, to_index(i), B, to_index(j), p)
                poke(out, i * n + j, exact * exact if squared else exact)
