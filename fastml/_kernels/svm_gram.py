"""Values of an SVM's kernel function, stored or summed as they are computed.

Rows are scaled beforehand so that every kernel is a function of
``row · column + row_bias + column_bias``.
"""

import numpy as np

from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, dot_tile
from fastml._kernels.rows import Array, Csr
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    absolute,
    convert,
    fma,
    lanes,
    load,
    load_as,
    minimum,
    peek,
    poke,
    splat,
    store,
    where,
    zeros,
)
from fastml._runtime.simd_math import exp2_decay

POWER_OF_TWO, POLYNOMIAL, TANH = range(3)
STRIDE_REGISTERS = 4  # enough independent work to hide the latency of a power of two


@kernel(math="reordered")
def scale_rows(
    X: Array, rows: Array, origin: Array, scale: float, norm_factor: float, out: Array, bias: Array
) -> None:
    """``out = (X[rows] - origin) * scale``; each bias grows by `norm_factor` squared norms.

    The norms are those of the rounded values, summed in float64.
    """
    depth = X.shape[1]
    for r in range(len(rows)):
        source, square = peek(rows, r) * depth, 0.0
        for f in range(depth):
            poke(out, r * depth + f, (peek(X, source + f) - peek(origin, f)) * scale)
            value = np.float64(peek(out, r * depth + f))
            square += value * value
        poke(bias, r, peek(bias, r) + norm_factor * square)


@inline
def _activate(strip: Array, length: int, form: int, degree: int) -> None:
    wide = zeros(strip, STRIDE_REGISTERS)
    if form == POWER_OF_TWO:
        for at in range(0, length, lanes(wide)):
            store(strip, at, exp2_decay(load_as(wide, strip, at)))
    elif form == TANH:  # of x / (2 log2(e))
        for at in range(0, length, lanes(strip)):
            value = load(strip, at)
            decay = exp2_decay(0 - absolute(value))
            store(strip, at, where(value < 0, decay - 1, 1 - decay) / (1 + decay))
    elif degree != 1:
        for at in range(0, length, lanes(wide)):
            power, x, left = splat(wide, 1), load_as(wide, strip, at), degree
            while left:
                if left & 1:
                    power *= x
                x *= x
                left >>= 1
            store(strip, at, power)


@kernel
def kernel_tiles(
    A: Array, row_bias: Array, panels: Array, column_bias: Array, form: int, degree: int,
    strip: Array, out: Array, slots: Array, seeded: bool, weights: Array, sums: Array, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Kernel values of the rows of A with the columns from start to stop, a `strip` at a time.

    With `slots`, row r goes to ``out[slots[r]]``, padded to a whole stride; if `seeded`, that
    place holds a further part of the dot products. With `weights`, padded like A, no value is
    stored: ``sums += weights @ values``, where only the six terms of a tile are not float64.
    """
    none, wide = zeros(panels, PANEL_REGISTERS), zeros(panels, STRIDE_REGISTERS)
    count = len(weights) + len(slots)
    for left in range(start, stop, strip.shape[1]):
        size = minimum(strip.shape[1], stop - left)
        pitch = (size + lanes(wide) - 1) // lanes(wide) * lanes(wide)
        for first in range(0, count, TILE_ROWS):
            for j in range(0, pitch, lanes(none)):
                panel = (left + j) // lanes(none)
                dots = dot_tile(A, first, panels, panel, (none, none, none, none, none, none))
                bias = load_as(none, column_bias, left + j)
                store(strip, j, dots[0] + (bias + peek(row_bias, first)))
                store(strip, j + pitch, dots[1] + (bias + peek(row_bias, first + 1)))
                store(strip, j + 2 * pitch, dots[2] + (bias + peek(row_bias, first + 2)))
                store(strip, j + 3 * pitch, dots[3] + (bias + peek(row_bias, first + 3)))
                store(strip, j + 4 * pitch, dots[4] + (bias + peek(row_bias, first + 4)))
                store(strip, j + 5 * pitch, dots[5] + (bias + peek(row_bias, first + 5)))
            live = minimum(TILE_ROWS, count - first)
            for r in range(live if seeded else 0):
                place = peek(slots, first + r) * out.shape[1] + left
                for j in range(0, pitch, lanes(wide)):
                    whole = load_as(wide, strip, r * pitch + j) + load_as(wide, out, place + j)
                    store(strip, r * pitch + j, whole)
            _activate(strip, live * pitch, form, degree)
            for r in range(live if len(slots) else 0):
                place = peek(slots, first + r) * out.shape[1] + left
                for j in range(0, pitch, lanes(wide)):
                    store(out, place + j, load_as(wide, strip, r * pitch + j))
            for j in range(0, pitch if len(weights) else 0, lanes(wide)):
                part = wide
                for r in range(TILE_ROWS):
                    part = fma(peek(weights, first + r), load_as(wide, strip, r * pitch + j), part)
                so_far = load_as(convert(wide, sums), sums, left + j)
                store(sums, left + j, so_far + convert(part, sums))


@kernel
def split_rows(X: Csr, rows: Array, place: Array, frequent: Array, rare_squares: Array) -> None:
    """Spread CSR rows over the zeroed columns that `place` names, and sum the squares left."""
    for r in range(len(rows)):
        i, square = peek(rows, r), 0.0
        for position in range(peek(X.indptr, i), peek(X.indptr, i + 1)):
            value = np.float64(peek(X.data, position))
            column = peek(place, peek(X.indices, position))
            if column >= 0:
                poke(frequent, r * frequent.shape[1] + column, value)
            else:
                square += value * value
        poke(rare_squares, r, square)


@kernel
def gather(
    table: Array, rows: Array, columns: Array, out: Array, slots: Array, places: Array
) -> None:
    """``out[slots[r], places[c]] = table[rows[r], columns[c]]``."""
    for r in range(len(rows)):
        source, target = rows[r] * table.shape[1], slots[r] * out.shape[1]
        for c in range(len(columns)):
            poke(out, target + peek(places, c), peek(table, source + peek(columns, c)))


@kernel(math="exact")
def add_stored_rows(
    table: Array, slots: Array, weights: Array, sums: Array, start: int, stop: int
) -> None:
    """``sums += weights @ table[slots]`` in float64, for the columns from start to stop."""
    length, count = table.shape[1], len(slots)
    for r in range(0, count, 2):  # two rows at a time, which halves the traffic on `sums`
        partner = r + (r + 1 < count)
        a, b = peek(slots, r) * length, peek(slots, partner) * length
        u, v = peek(weights, r), peek(weights, partner) * (partner - r)
        for j in range(start, stop):
            poke(sums, j, peek(sums, j) + u * peek(table, a + j) + v * peek(table, b + j))
