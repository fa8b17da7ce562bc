"""Z'Z for ``Z = sqrt(weights) * [X - origin, Y - origin, 1]``, which holds the sums as well.

Empty `weights` mean ones. Dense rows are staged a chunk at a time in panels three vectors wide,
of shape (panels, rows, width). A register tile multiplies four columns by one panel, and visits
only the rows where one of the four is not zero.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.rows import Array, Csr, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    convert,
    fma,
    lanes,
    load_as,
    mask_bits,
    peek,
    poke,
    prefetch,
    store,
    zeros,
)
from fastml._runtime.simd_quad import quad
from fastml._runtime.vector import REGISTER_BITS

VECTOR_REGISTERS = 2 if REGISTER_BITS == 128 else 1  # so that a vector holds four columns


class Scratch(NamedTuple):
    panels: Array  # zeros
    roots: Array  # (rows,) float64
    quads: Array  # (quads, rows, 4): the rows of four columns that are not all zero
    places: Array  # (quads, rows) int32: where each of those rows starts in a panel
    counts: Array  # (quads,)


@inline
def _stage_columns(
    source: Array, row_step: int, column_step: int, first: int, stop: int, shift: int,
    rows: Array, at: int, count: int, origin: Array, roots: Array, panels: Array,
) -> None:  # fmt: skip
    """Stage some columns of `source` value by value, `shift` places to the right."""
    _, depth, width = panels.shape
    for j in range(first, stop):
        centre = peek(origin, j + shift)
        place = (j + shift) // width * depth * width + (j + shift) % width
        for r in range(count):
            value = peek(source, peek(rows, at + r) * row_step + j * column_step)
            poke(panels, place + r * width, (value - centre) * peek(roots, r))


@inline
def _stage_vectors(
    X: Array, whole: int, rows: Array, at: int, count: int, origin: Array, roots: Array,
    panels: Array,
) -> None:  # fmt: skip
    """Stage the first `whole` columns of a row-major matrix, which fill whole vectors."""
    (_, depth, width), like = panels.shape, zeros(panels, VECTOR_REGISTERS)
    for r in range(count):
        row, root, place, lane = peek(rows, at + r) * X.shape[1], peek(roots, r), r * width, 0
        for j in range(0, whole, lanes(like)):
            deviations = load_as(like, X, row + j) - load_as(like, origin, j)
            store(panels, place + lane, deviations * root)
            lane += lanes(like)
            if lane == width:
                place, lane = place + depth * width, 0


@inline
def _list_quads(panels: Array, count: int, quads: Array, places: Array, counts: Array) -> None:
    _, depth, width = panels.shape
    for q in range(len(counts)):
        source, end = 4 * q // width * depth * width + 4 * q % width, q * depth
        for r in range(count):
            four = load_as(quad(panels), panels, source + r * width)
            store(quads, 4 * end, four)
            poke(places, end, r * width)
            end += mask_bits(four != 0) != 0
        poke(counts, q, end - q * depth)


@inline
def _add_tile(
    panels: Array, panel: int, quads: Array, places: Array, q: int, count: int, totals: Array,
    X: Array, ahead: int, pace: int,
) -> None:  # fmt: skip
    """Add one tile to `totals`, and meanwhile start reading X from `ahead`."""
    (_, depth, width), stride = panels.shape, totals.shape[1]
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = zeros(panels, VECTOR_REGISTERS)
    side, corner, base = lanes(a0), 4 * q * stride + panel * width, panel * depth * width
    for r in range(4):
        for j in range(0, 3 * side + 1, 8):
            prefetch(totals, corner + r * stride + j)
    for t in range(q * depth, q * depth + count):
        row = base + peek(places, t)
        prefetch(X, ahead)
        ahead += pace
        u, v = load_as(a0, panels, row), load_as(a0, panels, row + side)
        w = load_as(a0, panels, row + 2 * side)
        x = peek(quads, 4 * t)
        a0, a1, a2 = fma(x, u, a0), fma(x, v, a1), fma(x, w, a2)
        x = peek(quads, 4 * t + 1)
        b0, b1, b2 = fma(x, u, b0), fma(x, v, b1), fma(x, w, b2)
        x = peek(quads, 4 * t + 2)
        c0, c1, c2 = fma(x, u, c0), fma(x, v, c1), fma(x, w, c2)
        x = peek(quads, 4 * t + 3)
        d0, d1, d2 = fma(x, u, d0), fma(x, v, d1), fma(x, w, d2)
    tile = (a0, a1, a2, b0, b1, b2, c0, c1, c2, d0, d1, d2)
    for r in range(4):
        for j in range(3):
            cell, wide = corner + r * stride + j * side, convert(tile[3 * r + j], totals)
            store(totals, cell, load_as(wide, totals, cell) + wide)


@kernel
def dense_products(
    X: Array, by_column: bool, Y: Array, weights: Array, rows: Array, origin: Array,
    scratch: Scratch, totals: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Add ``rows[start:stop]`` to the lower triangle of float64 `totals`, padded like the panels.

    With `by_column`, X is the transpose of the data. One chunk is summed in the panels' type.
    """
    panels, roots, quads, places, counts = scratch
    n_panels, depth, width = panels.shape
    d, n_targets = len(X) if by_column else X.shape[1], Y.shape[1]
    row_step, column_step = (1, X.shape[1]) if by_column else (d, 1)
    whole = 0 if by_column else d - d % (width // 3)
    ones = (d + n_targets) // width * depth * width + (d + n_targets) % width
    # The values to fetch in each step of a tile, so that the next chunk arrives during this one.
    pace = 0 if by_column else 1 + 8 // n_panels
    for at in range(start, stop, depth):
        count = min(depth, stop - at)
        for r in range(count):
            root = np.sqrt(peek(weights, peek(rows, at + r))) if len(weights) else 1.0
            poke(roots, r, root)
            poke(panels, ones + r * width, root)
        _stage_vectors(X, whole, rows, at, count, origin, roots, panels)
        _stage_columns(
            X, row_step, column_step, whole, d, to_index(0), rows, at, count, origin, roots, panels
        )
        _stage_columns(
            Y, n_targets, to_index(1), to_index(0), n_targets, d, rows, at, count, origin, roots,
            panels,
        )  # fmt: skip
        _list_quads(panels, count, quads, places, counts)
        ahead = peek(rows, min(at + depth, stop - 1)) * row_step
        enough = ahead + depth * d
        for panel in range(n_panels):
            for q in range(panel * width // 4, len(counts)):
                steps, fetch = peek(counts, q), pace if ahead < enough else 0
                if steps:
                    _add_tile(panels, panel, quads, places, q, steps, totals, X, ahead, fetch)
                    ahead += steps * fetch


@kernel
def sparse_products(
    X: Csr, Y: Array, weights: Array, origin: Array, slot: Array, columns: Array, row: Array,
    n_shifted: int, totals: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Add each row's outer product, with every pair of columns on just one side of the diagonal.

    The first `n_shifted` of `columns` are those of Y and then those whose origin is not zero;
    `slot` gives a column's place among them, or -1. The rest of it and `row` are scratch.
    """
    width, n_targets = len(totals), Y.shape[1]
    ones = (width - 1) * width
    for i in range(start, stop):
        weight, count = peek(weights, i) if len(weights) else 1.0, n_shifted
        for p in range(n_shifted):
            value = peek(Y, i * n_targets + p) if p < n_targets else 0.0
            poke(row, p, value - peek(origin, peek(columns, p)))
        for position in range(peek(X.indptr, i), peek(X.indptr, i + 1)):
            column = to_index(peek(X.indices, position))
            p = peek(slot, column)
            if p < 0:
                p, count = count, count + 1
                poke(columns, p, column)
            poke(row, p, peek(X.data, position) - peek(origin, column))
        for p in range(count):
            column, scaled = peek(columns, p), weight * peek(row, p)
            poke(totals, ones + column, peek(totals, ones + column) + scaled)
            for q in range(p + 1):
                cell = column * width + peek(columns, q)
                poke(totals, cell, peek(totals, cell) + scaled * peek(row, q))
