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
    gather,
    iota,
    lanes,
    load_as,
    load_first,
    mask_bits,
    minimum,
    peek,
    poke,
    prefetch,
    quad,
    store,
    zeros,
)
from fastml._runtime.vector import REGISTER_BITS

VECTOR_REGISTERS = 2 if REGISTER_BITS == 128 else 1  # so that a vector holds four columns


class Scratch(NamedTuple):
    panels: Array  # zeros
    roots: Array  # (rows,) float64
    quads: Array  # (quads, rows, 4): the rows of four columns that are not all zero
    places: Array  # (quads, rows) int32: where each of those rows starts in a panel
    counts: Array  # (quads,) zeros


@inline
def _stage_rows(
    X: Array, rows: Array, at: int, count: int, origin: Array, roots: Array, panels: Array
) -> None:
    (_, depth, width), like, d = panels.shape, zeros(panels, VECTOR_REGISTERS), X.shape[1]
    whole = (d - 1) & -lanes(like)
    centre = load_first(like, origin, whole, d - whole)
    for r in range(count):
        row, root, place, lane = peek(rows, at + r) * d, peek(roots, r), r * width, 0
        for j in range(0, whole, lanes(like)):
            deviations = load_as(like, X, row + j) - load_as(like, origin, j)
            store(panels, place + lane, deviations * root)
            lane += lanes(like)
            if lane == width:
                place, lane = place + depth * width, 0
        store(panels, place + lane, (load_first(like, X, row + whole, d - whole) - centre) * root)


@inline
def _stage_columns(
    X: Array, rows: Array, at: int, count: int, origin: Array, roots: Array, panels: Array
) -> None:
    """`_stage_rows` from the transpose. Lanes beyond the last column repeat it."""
    (_, depth, width), like, d = panels.shape, zeros(panels, VECTOR_REGISTERS), len(X)
    for j in range(0, d, lanes(like)):
        columns = minimum(iota(convert(like, np.intp)) + j, d - 1)
        centre, starts = convert(gather(origin, columns), like), columns * X.shape[1]
        place = j // width * depth * width + j % width
        for r in range(count):
            deviations = convert(gather(X, starts + peek(rows, at + r)), like) - centre
            store(panels, place + r * width, deviations * peek(roots, r))


@inline
def _list_quads(panels: Array, count: int, quads: Array, places: Array, counts: Array) -> None:
    """A list that held a whole chunk is kept: such columns have too few zeros to look for."""
    _, depth, width = panels.shape
    for q in range(len(counts)):
        if peek(counts, q) == count == depth:
            continue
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
    four, own, step = quads, 4 * q * depth, 4
    if count == depth:
        four, own, step = panels, 4 * q // width * depth * width + 4 * q % width, width
    for r in range(4):
        for j in range(0, 3 * side + 1, 8):
            prefetch(totals, corner + r * stride + j)
    for t in range(q * depth, q * depth + count):
        row = base + peek(places, t)
        prefetch(X, ahead)
        ahead += pace
        u, v = load_as(a0, panels, row), load_as(a0, panels, row + side)
        w = load_as(a0, panels, row + 2 * side)
        x = peek(four, own)
        a0, a1, a2 = fma(x, u, a0), fma(x, v, a1), fma(x, w, a2)
        x = peek(four, own + 1)
        b0, b1, b2 = fma(x, u, b0), fma(x, v, b1), fma(x, w, b2)
        x = peek(four, own + 2)
        c0, c1, c2 = fma(x, u, c0), fma(x, v, c1), fma(x, w, c2)
        x = peek(four, own + 3)
        d0, d1, d2 = fma(x, u, d0), fma(x, v, d1), fma(x, w, d2)
        own += step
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
    # The values to fetch in each step of a tile, so that the next chunk arrives during this one.
    pace = 0 if by_column else 1 + 8 // n_panels
    for at in range(start, stop, depth):
        count = min(depth, stop - at)
        for r in range(count):
            poke(roots, r, np.sqrt(peek(weights, peek(rows, at + r))) if len(weights) else 1.0)
        if by_column:
            _stage_columns(X, rows, at, count, origin, roots, panels)
        else:
            _stage_rows(X, rows, at, count, origin, roots, panels)
        for j in range(d, d + n_targets + 1):
            place = j // width * depth * width + j % width
            for r in range(count):
                value = 1.0
                if j < d + n_targets:
                    value = peek(Y, peek(rows, at + r) * n_targets + j - d) - peek(origin, j)
                poke(panels, place + r * width, value * peek(roots, r))
        _list_quads(panels, count, quads, places, counts)
        ahead = peek(rows, min(at + depth, stop - 1)) * d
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
