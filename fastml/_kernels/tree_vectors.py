"""Small trees on many rows at once: a row is one byte of a vector, and every split is tested."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    lanes,
    load_as,
    minimum,
    peek,
    poke,
    prefetch,
    store,
    where,
    zeros,
)

REGISTERS = 4  # of rows in a block
CELLS = 512  # in the even grid over a feature's thresholds


class Layout(NamedTuple):
    """Each source, a feature with up to 255 of its thresholds, is turned into columns of int8.

    Numbers give two: how many thresholds lie below the value, less 128, with NaN lowest and with
    NaN highest. Categories give a bit for each split, looked up in `tables`.
    """

    sources: Array  # (feature, first and last threshold, first and last column)
    thresholds: Array  # each feature's are followed by infinities, for searches that overshoot
    grids: Array  # for each source (origin, cells per unit, halvings that settle any cell)
    cell_ranks: Array  # int8 (sources, CELLS): the thresholds in earlier cells, less 128
    tables: Array  # (columns of categories, 256), the first columns; 255 is missing
    split_columns: Array
    # A row goes right if (byte & mask) > rank. Leaves count from the left.
    splits: Array  # int8 (mask, rank, first leaf on the left, first leaf on the right)
    starts: Array  # of each tree's splits
    # A term is what one tree adds to one column of the result. They are sorted by column.
    term_starts: Array
    term_trees: Array
    values: Array  # (terms, most leaves)


@inline
def _encode(layout: Layout, source: int, values: Array, columns: Array) -> None:
    size, sources = len(values), layout.sources
    first, last = peek(sources, 5 * source + 1), peek(sources, 5 * source + 2)
    column = peek(sources, 5 * source + 3)
    if first == last:
        for row in range(size):
            value = peek(values, row)
            poke(columns, len(columns) - size + row, to_index(value if 0 <= value < 255 else 255.0))
        for own in range(column, peek(sources, 5 * source + 4)):
            for row in range(size):
                code = peek(columns, len(columns) - size + row) & 255
                poke(columns, own * size + row, peek(layout.tables, 256 * own + code))
        return
    origin, scale = peek(layout.grids, 3 * source), peek(layout.grids, 3 * source + 1)
    ranks = column * size
    for row in range(size):
        place = (peek(values, row) - origin) * scale
        place = place if place > 0 else 0.0
        cell = to_index(place if place < CELLS - 1 else CELLS - 1.0)
        poke(columns, ranks + row, peek(layout.cell_ranks, CELLS * source + cell))
    for shift in range(to_index(peek(layout.grids, 3 * source + 2)) - 1, -1, -1):
        probe = first + 127 + (1 << shift)
        for row in range(size):
            rank = peek(columns, ranks + row)
            above = peek(values, row) > peek(layout.thresholds, probe + rank)
            poke(columns, ranks + row, rank + (np.int64(above) << shift))
    like = zeros(values, 4)
    for row in range(0, size, lanes(like)):
        x, below = load_as(like, values, row), load_as(zeros(np.int64, 4), columns, ranks + row)
        store(columns, ranks + size + row, where(x != x, 127, below))


@inline
def _find_leaves(layout: Layout, tree: int, columns: Array, leaves: Array) -> None:
    """Each row holds the first leaf below its node. Preorder meets that node before its children,
    and any other split either has another first leaf or was passed on the left already."""
    leaf, splits = zeros(columns, REGISTERS), layout.splits
    for at in range(peek(layout.starts, tree), peek(layout.starts, tree + 1)):
        byte = load_as(leaf, columns, peek(layout.split_columns, at) * lanes(leaf))
        right = (byte & peek(splits, 4 * at)) > peek(splits, 4 * at + 1)
        leaf = where(right & (leaf == peek(splits, 4 * at + 2)), peek(splits, 4 * at + 3), leaf)
    store(leaves, tree * lanes(leaf), leaf)


@inline
def _add_leaves(layout: Layout, column: int, leaves: Array, sums: Array) -> None:
    values, size = layout.values, len(sums)
    first, last = peek(layout.term_starts, column), peek(layout.term_starts, column + 1)
    for row in range(0, size, 8):
        a, b, c, d = peek(sums, row), peek(sums, row + 1), peek(sums, row + 2), peek(sums, row + 3)
        e, f = peek(sums, row + 4), peek(sums, row + 5)
        g, h = peek(sums, row + 6), peek(sums, row + 7)
        for term in range(first, last):
            at, own = peek(layout.term_trees, term) * size + row, term * values.shape[1]
            a += peek(values, own + peek(leaves, at))
            b += peek(values, own + peek(leaves, at + 1))
            c += peek(values, own + peek(leaves, at + 2))
            d += peek(values, own + peek(leaves, at + 3))
            e += peek(values, own + peek(leaves, at + 4))
            f += peek(values, own + peek(leaves, at + 5))
            g += peek(values, own + peek(leaves, at + 6))
            h += peek(values, own + peek(leaves, at + 7))
        for k, total in enumerate((a, b, c, d, e, f, g, h)):
            poke(sums, row + k, total)


@kernel(math="exact")
def add_trees(
    layout: Layout, cells: Array, down: int, across: int, out: Array, values: Array,
    columns: Array, leaves: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Add the trees to `out`, in order. X is flat, with steps `down` and
    `across`. The scratch space holds a block of rows: one float64, and a byte for each column and
    one more, and for each tree."""
    size, n_trees, n_outputs = len(values), len(layout.starts) - 1, out.shape[1]
    lines = size * down // (8 * n_trees) + 1
    for first in range(start, stop, size):
        n = minimum(size, stop - first)
        for source in range(len(layout.sources)):
            at = first * down + peek(layout.sources, 5 * source) * across
            for row in range(n):
                poke(values, row, peek(cells, at + row * down))
            _encode(layout, source, values, columns)
        for tree in range(n_trees):
            for line in range(tree * lines, (tree + 1) * lines):
                prefetch(cells, (first + size) * down + 8 * line)
            _find_leaves(layout, tree, columns, leaves)
        for k in range(n_outputs):
            for row in range(n):
                poke(values, row, peek(out, (first + row) * n_outputs + k))
            _add_leaves(layout, k, leaves, values)
            for row in range(n):
                poke(out, (first + row) * n_outputs + k, peek(values, row))
