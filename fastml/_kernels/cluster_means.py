"""Lloyd's update step, on a float64 table with a row of running totals for each cluster.

A row holds the weighted sum of the members about a fixed origin, then the columns named here.
"""

import numpy as np

from fastml._kernels.rows import (
    Array,
    Matrix,
    column_at,
    is_dense,
    prefetch_row,
    row_span,
    to_index,
    values,
)
from fastml._runtime.jit import kernel
from fastml._runtime.simd import (
    fma,
    lanes,
    load_as,
    load_first,
    lowest_bit,
    mask_bits,
    minimum,
    peek,
    poke,
    store,
    total,
    zeros,
)

# MEMBERS counts rows of positive weight. What has left a cluster bounds the rounding that it left.
MEMBERS, WEIGHT, SQUARES, WEIGHT_GONE, SQUARES_GONE = range(-5, 0)
EXTRA_COLUMNS = 5 + 8  # with room for a vector that overhangs the sums
_CANCELLED = 1e-8  # a total this far below what has left it is mostly rounding


@kernel
def transfer_rows(
    X: Matrix, weights: Array, origin: Array, counted: Array, labels: Array, totals: Array,
    start: int, stop: int, first_cluster: int, stop_cluster: int,
) -> int:  # fmt: skip
    """Move rows from the cluster they were `counted` in, if any, to that of their label.

    Only the given clusters change, and each sees its rows in order. If those are all clusters,
    `counted` is brought up to date. Returns the number of rows that move. `origin` is zero for CSR.
    """
    stored, depth, stride = values(X), X.shape[1], totals.shape[1]
    like, zero, n_moved = zeros(labels, 1), zeros(totals, 1), 0
    for first in range(start, stop, 64):
        moved = 0
        for i in range(first, minimum(first + 64, stop), lanes(like)):
            differ = load_first(like, labels, i, stop - i) != load_first(like, counted, i, stop - i)
            moved |= mask_bits(differ) << i - first
        upcoming = moved
        while upcoming:
            prefetch_row(X, first + lowest_bit(upcoming), 8)
            upcoming &= upcoming - 1
        while moved:
            i = first + lowest_bit(moved)
            moved &= moved - 1
            begin, end = row_span(X, i)
            for sign in range(-1, 2, 2):
                j = to_index(peek(labels if sign > 0 else counted, i))
                if not (first_cluster <= j < stop_cluster and peek(weights, i) > 0):
                    continue
                weight, at, squares = sign * peek(weights, i), j * stride, 0.0
                if is_dense(X):
                    partial = zero
                    for f in range(0, depth, lanes(zero)):
                        x = load_first(zero, stored, begin + f, depth - f)
                        x -= load_first(zero, origin, f, depth - f)
                        store(totals, at + f, fma(x, weight, load_as(zero, totals, at + f)))
                        partial = fma(x, x, partial)
                    squares = total(partial)
                else:
                    for position in range(begin, end):
                        value = np.float64(peek(stored, position))
                        cell = at + column_at(X, begin, position)
                        poke(totals, cell, peek(totals, cell) + weight * value)
                        squares += value * value
                gone = minimum(weight, 0.0)
                amounts = np.float64(sign), weight, weight * squares, -gone, -gone * squares
                for column in range(MEMBERS, 0):
                    cell = at + stride + column
                    poke(totals, cell, peek(totals, cell) + amounts[column - MEMBERS])
            if stop_cluster - first_cluster == len(totals):
                poke(counted, i, peek(labels, i))
            n_moved += 1
    return n_moved


@kernel
def audit(totals: Array) -> tuple[bool, bool]:
    """Whether any cluster is empty, and whether any total is mostly rounding."""
    empty = cancelled = False
    for end in range(totals.shape[1], totals.size + 1, totals.shape[1]):
        empty |= peek(totals, end + MEMBERS) == 0
        cancelled |= peek(totals, end + WEIGHT) < _CANCELLED * peek(totals, end + WEIGHT_GONE)
        cancelled |= peek(totals, end + SQUARES) < _CANCELLED * peek(totals, end + SQUARES_GONE)
    return empty, cancelled


@kernel(math="reordered")
def move_centres(
    totals: Array,
    origin: Array,
    on_sphere: bool,
    points: Array,
    moves: Array,
    start: int,
    stop: int,
) -> None:
    """Put each centre that has members at their mean, and record its squared move."""
    depth, stride = points.shape[1], totals.shape[1]
    for j in range(start, stop):
        shrink, length, move = 1 / peek(totals, (j + 1) * stride + WEIGHT), 0.0, 0.0
        for f in range(depth if on_sphere else 0):
            mean = peek(origin, f) + peek(totals, j * stride + f) * shrink
            length += mean * mean
        stretch = 1 / np.sqrt(length) if on_sphere else 1.0
        if peek(totals, (j + 1) * stride + MEMBERS) > 0 and stretch < np.inf:
            for f in range(depth):
                mean = peek(origin, f) + peek(totals, j * stride + f) * shrink
                before = np.float64(peek(points, j * depth + f))
                poke(points, j * depth + f, mean * stretch)
                step = peek(points, j * depth + f) - before
                move += step * step
        poke(moves, j, move)
