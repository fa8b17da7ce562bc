"""Matrices of dot products, and the kernel functions that are made from them or from distances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._engines.matrix import from_scipy, frozen, row_range, to_scipy
from fastml._engines.pairwise import BLOCK_VALUES, as_csr, pack
from fastml._kernels.pairwise import TILE_ROWS
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._kernels.similarities import dense_products, exponentials, sparse_overlaps
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import map_blocks

Finish = Callable[[Array], Any]  # changes a C-contiguous block in place
_WIDE = 128  # features from which BLAS is as quick as the tile
_WORTH_PACKING = 24  # rows of X


class SparseColumns:
    """An inverted index of Y: for each feature in use, the rows that hold it."""

    def __init__(self, Y: Csr) -> None:
        self.columns = from_scipy(to_scipy(Y).T.tocsr())
        lengths = np.diff(self.columns.indptr).astype(np.float64)
        self.row_cost = 2 * Y.shape[0] + float(lengths @ lengths) / Y.shape[0]

    def overlaps(self, rows: Any, p: float, out: Array) -> None:
        sparse_overlaps(rows, self.columns, p, out)


def product_matrix(X: Matrix, Y: Matrix, finish: Finish | None = None) -> Array:
    """``X @ Y.T`` as a dense array. `finish` changes each block while it is in cache."""
    (n, depth), out = Y.shape, np.empty((X.shape[0], Y.shape[0]), np.result_type(X.dtype, Y.dtype))
    step, cost = max(BLOCK_VALUES // n, 1), n * (0.5 + depth * out.itemsize / 200)
    if sparse := isinstance(X, Csr) or isinstance(Y, Csr):
        rows: Any = as_csr(X)
        index = SparseColumns(as_csr(Y))
        cost = index.row_cost
    elif tiled := depth < _WIDE and len(out) >= _WORTH_PACKING:
        rows, panels = frozen(X, out.dtype), pack(Y, np.zeros(depth), 1.0, out.dtype)[0]
        step = 8 * TILE_ROWS * (1 + step // (8 * TILE_ROWS)) if finish else len(out)
    else:
        rows, columns, step = frozen(X, out.dtype), frozen(Y, out.dtype).T, max(step, 512)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            block = target = out[first : min(first + step, stop)]
            part = row_range(rows, first, first + len(block))
            if sparse:
                block = target if out.dtype == np.float64 else np.empty(target.shape)
                index.overlaps(part, 2.0, block)
            elif tiled:
                dense_products(part, panels, block)
            else:
                with serial_blas:
                    np.matmul(part, columns, out=block)
            if finish is not None:
                finish(block)
            if block is not target:
                target[:] = block

    map_blocks(fill, len(out), cost + 2 * n * (finish is not None), TILE_ROWS)
    return out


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
