"""Matrices of dot products, and the kernel functions that are made from them or from distances."""

from typing import Any

import numpy as np

from fastml._engines.matrix import from_scipy, frozen, row_range, to_scipy
from fastml._engines.pairwise import Finish, as_csr, fill_pairs, pack
from fastml._kernels.pairwise import TILE_ROWS
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._kernels.similarities import dense_products, exponentials, sparse_overlaps
from fastml._runtime.blas import serial_blas

PRODUCT_ROWS = 192  # enough to repay BLAS for packing the other matrix
_WIDE = 128  # features from which BLAS is as quick as the tile
_WORTH_PACKING = 24  # rows of X


class SparseColumns:
    """An inverted index of Y: for each feature in use, the rows that hold it."""

    def __init__(self, Y: Csr) -> None:
        self.columns = from_scipy(to_scipy(Y).T.tocsr())
        lengths = np.diff(self.columns.indptr).astype(np.float64)
        self.row_cost = 2 * Y.shape[0] + float(lengths @ lengths) / Y.shape[0]

    def overlaps(self, rows: Any, p: float, out: Array) -> None:
        every = np.arange(len(out))
        sparse_overlaps(rows, every, self.columns, p, out, every, out.shape[1])


def product_matrix(X: Matrix, Y: Matrix, finish: Finish | None = None) -> Array:
    """``X @ Y.T`` as a dense array. `finish` changes each block while it is in cache."""
    (n, depth), dtype = Y.shape, np.result_type(X.dtype, Y.dtype)
    out, cost = np.empty((X.shape[0], n), dtype), n * (0.5 + depth * dtype.itemsize / 200)
    rows: Any
    if sparse := isinstance(X, Csr) or isinstance(Y, Csr):
        rows, index = as_csr(X), SparseColumns(as_csr(Y))
        dtype, step, cost = rows.dtype, 1, index.row_cost
    elif tiled := depth < _WIDE and len(out) >= _WORTH_PACKING:
        rows, step = frozen(X, dtype), 8 * TILE_ROWS
        panels = pack(Y, np.zeros(depth), 1.0, dtype)[0]
    else:
        rows, others, step = frozen(X, dtype), frozen(Y, dtype), PRODUCT_ROWS

    def measure(first: int, left: int, block: Array) -> None:
        part: Any = row_range(rows, first, first + len(block))
        if sparse:
            index.overlaps(part, 2.0, block)
        elif tiled:
            dense_products(part, panels[left // panels.shape[2] :], block)
        else:
            with serial_blas:
                np.matmul(part, others[left:].T, out=block)
        if finish is not None:
            finish(block)

    cost += 2 * n * (finish is not None)
    return fill_pairs(out, measure, dtype, cost, step, X is Y and not sparse)


def decay(slope: float, block: Array) -> None:
    """``exp(slope * block)`` in place."""
    exponentials(block, slope, 0.0, False)


def squash(slope: float, shift: float, block: Array) -> None:
    """``tanh(slope * block + shift)`` in place."""
    exponentials(block, slope, shift, True)


def power(slope: float, shift: float, degree: float, block: Array) -> None:
    """``(slope * block + shift) ** degree`` in place."""
    block *= slope
    block += shift
    if degree != int(degree):
        block **= degree
        return
    bits = f"{int(degree):b}"[1:]
    base = block.copy() if "1" in bits else block
    for bit in bits:  # squaring is far quicker than the general power
        block *= block
        if bit == "1":
            block *= base
