"""Values of an SVM's kernel function, stored or summed as they are computed.

Rows are scaled beforehand so that every kernel is a function of
``row · column + row_bias + column_bias``.
"""

import numpy as np

from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, dot_tile
from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    absolute,
    fma,
    lanes,
    load_as,
    peek,
    poke,
    splat,
    store,
    where,
    zeros,
)
from fastml._runtime.simd_exp2 import exp2_decay
from fastml._runtime.vector import Vector

POWER_OF_TWO, POLYNOMIAL, TANH = range(3)
STRIDE_REGISTERS = 4  # enough independent work to hide the latency of a power of two
_ROWS_PER_SHORT_SUM = 2 * TILE_ROWS


@kernel
def lay_out(
    X: Array, rows: Array, origin: Array, scale: float, width: int, out: Array, bias: Array,
    norm_factor: float, start: int, stop: int,
) -> None:  # fmt: skip
    """``(X[rows] - origin) * scale`` into panels of `width` rows; width 1 is row-major.

    Both layouts hold the same bits, so kernel values are symmetric. Each row's bias grows by
    `norm_factor` times its squared norm, summed in float64.
    """
    depth = X.shape[1]
    for r in range(start, stop):
        source, target = peek(rows, r) * depth, (r - r % width) * depth + r % width
        square = 0.0
        for f in range(depth):
            poke(out, target + f * width, (peek(X, source + f) - peek(origin, f)) * scale)
            value = np.float64(peek(out, target + f * width))
            square += value * value
        poke(bias, r, peek(bias, r) + norm_factor * square)


@inline
def _activate(x: Vector, form: int, degree: int) -> Vector:
    if form == POWER_OF_TWO:
        return exp2_decay(x)
    if form == TANH:  # of x / (2 log2(e))
        decay = exp2_decay(0 - absolute(x))
        size = (1 - decay) / (1 + decay)
        return where(x < 0, 0 - size, size)
    power = splat(x, 1)
    while degree:
        if degree & 1:
            power *= x
        x *= x
        degree >>= 1
    return power


@kernel
def kernel_tiles(
    A: Array, row_bias: Array, panels: Array, column_bias: Array, form: int, degree: int,
    strip: Array, out: Array, slots: Array, seeded: bool, weights: Array, sums: Array, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Kernel values of the rows of A with the columns from start to stop.

    With no `weights`, row r goes to ``out[slots[r]]``, padded to a whole stride; if `seeded`,
    that place holds a further part of the dot products. With `weights` no value is stored:
    ``sums += weights @ values``. `strip` holds one tile of rows and their running sum, which
    moves to float64 every few rows.
    """
    none, wide = zeros(panels, PANEL_REGISTERS), zeros(panels, STRIDE_REGISTERS)
    span, summing = strip.shape[1], len(weights) > 0
    count, running = len(weights) + len(slots), TILE_ROWS * span
    for left in range(start, stop, span):
        size = min(span, stop - left)
        for first in range(0, count, TILE_ROWS):
            for j in range(0, size, lanes(none)):
                panel = (left + j) // lanes(none)
                dots = dot_tile(A, first, panels, panel, (none, none, none, none, none, none))
                store(strip, j, dots[0])
                store(strip, j + span, dots[1])
                store(strip, j + 2 * span, dots[2])
                store(strip, j + 3 * span, dots[3])
                store(strip, j + 4 * span, dots[4])
                store(strip, j + 5 * span, dots[5])
            last = min(first + TILE_ROWS, count)
            for r in range(first, last):
                bias, dot = peek(row_bias, r), (r - first) * span
                if summing:
                    weight = splat(wide, peek(weights, r))
                    for j in range(0, size, lanes(wide)):
                        x = load_as(wide, column_bias, left + j) + bias
                        value = _activate(x + load_as(wide, strip, dot + j), form, degree)
                        so_far = load_as(wide, strip, running + j)
                        store(strip, running + j, fma(weight, value, so_far))
                else:
                    place = peek(slots, r) * out.shape[1] + left
                    for j in range(0, size, lanes(wide)):
                        x = load_as(wide, column_bias, left + j) + bias
                        if seeded:
                            x += load_as(wide, out, place + j)
                        value = _activate(x + load_as(wide, strip, dot + j), form, degree)
                        store(out, place + j, value)
            if summing and (last == count or last % _ROWS_PER_SHORT_SUM == 0):
                for j in range(size):
                    poke(sums, left + j, peek(sums, left + j) + peek(strip, running + j))
                    poke(strip, running + j, 0)


@kernel
def split_rows(
    data: Array, indices: Array, indptr: Array, rows: Array, place: Array, frequent: Array,
    rare_squares: Array,
) -> None:  # fmt: skip
    """Spread CSR rows over the zeroed columns that `place` names, and sum the squares left."""
    for r in range(len(rows)):
        square = 0.0
        for position in range(peek(indptr, rows[r]), peek(indptr, rows[r] + 1)):
            value, column = np.float64(peek(data, position)), peek(place, peek(indices, position))
            if column >= 0:
                poke(frequent, r * frequent.shape[1] + column, value)
            else:
                square += value * value
        rare_squares[r] = square


@kernel
def inverted_products(
    data: Array, indices: Array, indptr: Array, rows: Array, posted_values: Array,
    posted_rows: Array, posting_starts: Array, out: Array, slots: Array, length: int,
) -> None:  # fmt: skip
    """``out[slots[r], :length]`` = the dot products of CSR row ``rows[r]`` with a CSC matrix."""
    for r in range(len(rows)):
        place = slots[r] * out.shape[1]
        for j in range(length):
            poke(out, place + j, 0)
        for position in range(peek(indptr, rows[r]), peek(indptr, rows[r] + 1)):
            value, feature = peek(data, position), to_index(peek(indices, position))
            for p in range(peek(posting_starts, feature), peek(posting_starts, feature + 1)):
                at = place + peek(posted_rows, p)
                poke(out, at, peek(out, at) + value * peek(posted_values, p))


@kernel
def gather(
    table: Array, rows: Array, columns: Array, out: Array, slots: Array, places: Array
) -> None:
    """``out[slots[r], places[c]] = table[rows[r], columns[c]]``."""
    for r in range(len(rows)):
        source, target = rows[r] * table.shape[1], slots[r] * out.shape[1]
        for c in range(len(columns)):
            poke(out, target + peek(places, c), peek(table, source + peek(columns, c)))


@kernel
def add_stored_rows(
    table: Array, slots: Array, weights: Array, sums: Array, start: int, stop: int
) -> None:
    """``sums += weights @ table[slots]`` in float64, for the columns from start to stop."""
    length, paired = table.shape[1], len(slots) & ~1
    for r in range(0, paired, 2):
        a, b, u, v = slots[r] * length, slots[r + 1] * length, weights[r], weights[r + 1]
        for j in range(start, stop):
            poke(sums, j, peek(sums, j) + u * peek(table, a + j) + v * peek(table, b + j))
    for r in range(paired, len(slots)):
        a, u = slots[r] * length, weights[r]
        for j in range(start, stop):
            poke(sums, j, peek(sums, j) + u * peek(table, a + j))
