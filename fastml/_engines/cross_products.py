"""The weighted products of all pairs of columns of ``[X - origin, Y - origin, 1]``."""

import operator

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.matrix import row_length
from fastml._engines.memory import require_memory
from fastml._kernels.cross_products import (
    VECTOR_REGISTERS,
    Scratch,
    dense_products,
    sparse_products,
)
from fastml._kernels.rows import Array, Csr
from fastml._runtime.pool import reduce_blocks
from fastml._runtime.progress import Progress
from fastml._runtime.simd import aligned_zeros, register_lanes

_PANEL_BYTES = 24_000  # stays in the first cache, and is no multiple of a page
_PRODUCTS_PER_CALL = 2**31


def require_room(width: int) -> None:
    require_memory(4 * 8 * width**2, f"The cross-products of {width - 1} columns")


def _fewest_rows(n_rows: int) -> int:
    """Rows for a block to be worth the matrix that it fills, in a count that threads share well."""
    blocks = 2 ** max((n_rows // 3000).bit_length() - 1, n_rows >= 600)
    return -(-n_rows // blocks)


def of_dense(
    X: Array, Y: Array, weights: Array, rows: Array, origin: Array, precision: DTypeLike
) -> Array:
    """Products over `rows`. Sums of a few hundred rows are in `precision`, the rest in float64."""
    width, by_column = len(origin) + 1, not X.flags.c_contiguous
    require_room(width)
    itemsize, panel = np.dtype(precision).itemsize, 3 * VECTOR_REGISTERS * register_lanes(precision)
    n_panels, n_quads = -(-width // panel), -(-width // 4)
    # A narrow chunk is kept short, so that the next one fits in the second cache beside it.
    depth = min(_PANEL_BYTES // (panel * itemsize * (2 if width <= 256 else 1)), len(rows))
    span = depth * (1 + _PRODUCTS_PER_CALL // (depth * width**2))

    def block(start: int, stop: int) -> Array:
        totals = aligned_zeros((4 * n_quads, n_panels * panel), np.float64)
        scratch = Scratch(
            aligned_zeros((n_panels, depth, panel), precision),
            np.empty(depth),
            np.empty((n_quads, depth, 4), precision),
            np.empty((n_quads, depth), np.int32),
            np.zeros(n_quads, np.intp),
        )
        for first in range(start, stop, span):
            last = min(first + span, stop)
            dense_products(
                X.T if by_column else X, by_column, Y, weights, rows, origin, scratch, totals,
                first, last,
            )  # fmt: skip
            progress.advance(last - first)
        return totals

    cost = 5 + width / 2 + width**2 * itemsize / 400
    with Progress("Cross-products", len(rows), "row") as progress:
        lower = reduce_blocks(block, operator.iadd, len(rows), cost, _fewest_rows(len(rows)))
    lower = lower[:width, :width]
    return np.where(np.tri(width, dtype=bool), lower, lower.T)


def of_sparse(X: Csr, Y: Array, weights: Array, origin: Array) -> Array:
    """Every column whose origin is not zero costs as much as a full one."""
    width, (n_rows, d) = len(origin) + 1, X.shape
    require_room(width)
    shifted = np.concatenate([np.arange(d, width - 1), np.flatnonzero(origin[:d])])
    slot = np.full(width, -1)
    slot[shifted] = np.arange(len(shifted))

    def block(start: int, stop: int) -> Array:
        totals, columns, row = np.zeros((width, width)), np.resize(shifted, width), np.empty(width)
        sparse_products(
            X, Y, weights, origin, slot, columns, row, len(shifted), totals, start, stop
        )
        return totals

    cost = 20 + (row_length(X) + len(shifted)) ** 2
    halves = reduce_blocks(block, operator.iadd, n_rows, cost, int(10 * width**2 / cost) + 1)
    products: Array = halves + halves.T
    np.fill_diagonal(products, halves.diagonal())
    return products
