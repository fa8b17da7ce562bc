"""Distances from any rows to the rows of one matrix, a block at a time, under any metric."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.distance_metrics import Metric, foreign_distances, foreign_matrix, to_arcs
from fastml._engines.matrix import row_length, row_range
from fastml._engines.pairwise import BLOCK_VALUES, as_csr, as_type, median_row, pack
from fastml._engines.similarities import Finish, SparseColumns
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.distances import COSINE, dense_distances, finish_overlaps
from fastml._kernels.pairwise import SHORT_TILE_ROWS
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import checkpoint, map_blocks

_WIDE = 48  # features from which Euclidean distances come quicker from dot products
_PRODUCT_ROWS = 192  # enough to repay BLAS for packing the other matrix
COLUMN_STEP = 32  # whole panels on any processor
_PADDING = 32  # lets a kernel load two whole registers at a block's last value


def _stored_powers(X: Csr, p: float) -> Array:
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    with np.errstate(over="ignore"):  # such rows are merged pair by pair
        powers = np.abs(X.data[X.indptr[0] : X.indptr[-1]]) ** p
    return np.bincount(rows, powers, X.shape[0]).astype(np.float64, copy=False)


def _zero_rows(X: Matrix) -> Array:
    """Among rows of length one or zero."""
    return np.flatnonzero((_stored_powers(X, 1) if isinstance(X, Csr) else np.vecdot(X, X)) == 0)


class Distances:
    """Distances to the rows of Y. Other rows go through `conform` first."""

    def __init__(self, Y: Matrix, metric: Metric, dtype: DTypeLike, sparse: bool = False) -> None:
        self.metric, self.sparse, p = metric, sparse or isinstance(Y, Csr), metric.p
        double = self.sparse or p is None or metric.embed is not None
        self.dtype: Any = np.dtype(np.float64 if double else dtype)
        self.Y = Y = self.conform(Y)
        n, self.order = Y.shape[0], 2.0 if p is None or p == COSINE else p
        rounding = (Y.shape[1] + 1000) * float(np.finfo(self.dtype).eps) / min(self.order, 1)
        self.relative_error = max(rounding, 1e-6)  # sparse sums may cancel to that
        self.zero_rows = _zero_rows(Y) if p == COSINE else None
        self.known = (Y == Y).astype(np.float32) if metric.skips_nan else None
        self.row_cost = n * (1 + row_length(Y) / (16 if self.order in (1, 2, np.inf) else 0.2))
        self.wide = (
            p in (2, COSINE) and not (self.sparse or metric.skips_nan) and Y.shape[1] >= _WIDE
        )
        if p is None:
            self.row_cost = n * (3000 if callable(metric.other) else 2 * Y.shape[1])
        elif self.wide:
            self.origin = median_row(Y)
            self.centred, self.powers = self._centre(Y)
            self.row_cost = n * (1 + Y.shape[1] / 64)
        elif not self.sparse:
            self.panels = pack(Y, np.zeros(Y.shape[1]), 1.0, self.dtype)[0]
        elif self.order in (1, 2):
            self.index, self.powers = SparseColumns(Y), _stored_powers(Y, self.order)
            self.row_cost = self.index.row_cost
        else:
            self.powers, self.row_cost = np.zeros(n), n * (10 + 20 * row_length(Y))

    def conform(self, X: Matrix) -> Any:
        X = as_csr(X) if self.sparse else as_type(self.metric.embedded(X), self.dtype)
        return unit_rows(X)[0] if self.metric.p == COSINE else X

    def _centre(self, rows: Array) -> tuple[Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):  # such pairs are rechecked
            centred = rows - self.origin
            return centred, np.einsum("ij,ij->i", centred, centred)

    def from_row(self, start: int) -> "Distances":
        """Only the distances to dense Y[start:], for a multiple of `COLUMN_STEP`."""
        tail = copy(self)
        tail.Y = row_range(self.Y, start, self.Y.shape[0])
        if self.zero_rows is not None:
            tail.zero_rows = self.zero_rows[self.zero_rows >= start] - start
        if self.known is not None:
            tail.known = self.known[start:]
        if self.wide:
            tail.centred, tail.powers = self.centred[start:], self.powers[start:]
        else:
            tail.panels = self.panels[start // self.panels.shape[2] :]
        return tail

    @property
    def row_step(self) -> int:
        """How many rows should share one pass over Y."""
        if self.wide:
            return _PRODUCT_ROWS
        return SHORT_TILE_ROWS * (1 if self.sparse else min(1 + self.Y.shape[1] // 32, 16))

    @property
    def block_rows(self) -> int:
        """How many rows have distances that stay in cache."""
        return int(self.row_step * max(2 * BLOCK_VALUES // (self.row_step * self.Y.shape[0]), 1))

    def fill(self, rows: Any, out: Array) -> None:
        """Write the distances from conformed rows into a C-contiguous array of `dtype`."""
        p, Y, metric = self.order, self.Y, self.metric
        factor = 0.5 if metric.p == COSINE else float(metric.squared)  # half the squared chord
        if metric.p is None:
            foreign_distances(rows, Y, metric, out)
        elif self.wide:
            centred, powers = self._centre(rows)
            with serial_blas, np.errstate(over="ignore", invalid="ignore"):
                np.matmul(centred, self.centred.T, out=out)
            finish_overlaps(rows, Y, powers, self.powers, p, factor, out)
        elif not self.sparse:
            dense_distances(rows, Y, self.panels, p, factor, metric.skips_nan, out)
        elif p in (1, 2):
            self.index.overlaps(rows, p, out)
            finish_overlaps(rows, Y, _stored_powers(rows, p), self.powers, p, factor, out)
        else:
            out.fill(np.nan)
            finish_overlaps(rows, Y, np.zeros(len(out)), self.powers, p, 0.0, out)
        if self.zero_rows is not None:
            out[:, self.zero_rows] = out[_zero_rows(rows)] = 1
        if self.known is not None:
            self._make_up_for_gaps(rows, self.known, out)
        if metric.arcs:
            to_arcs(out)

    def _make_up_for_gaps(self, rows: Array, known: Array, out: Array) -> None:
        """As if the other features differed like those that both rows have; NaN if none."""
        with serial_blas, np.errstate(divide="ignore", invalid="ignore"):
            counts = (rows == rows).astype(np.float32) @ known.T
            shares = np.divide(rows.shape[1], counts, dtype=out.dtype)
            out *= shares if self.metric.squared else np.sqrt(shares, out=shares)

    def blocks(self, X: Matrix, start: int, stop: int) -> Iterator[tuple[int, Array]]:
        """(first row, distances) for conformed X[start:stop], in memory that each block reuses.

        A block's `base` is a flat array with padding at its end.
        """
        n = self.Y.shape[0]
        step = min(self.block_rows, stop - start)
        space = np.empty(step * n + _PADDING, self.dtype)
        for first in range(start, stop, step):
            checkpoint()
            count = min(step, stop - first)
            block = space[: count * n].reshape(count, n)
            self.fill(row_range(X, first, first + count), block)
            yield first, block


def distance_matrix(X: Matrix, Y: Matrix, metric: Metric, finish: Finish | None = None) -> Array:
    """All distances, in float32 if both matrices are. `finish` changes each block in place."""
    out = np.empty((X.shape[0], Y.shape[0]), np.result_type(X.dtype, Y.dtype))
    distances = Distances(Y, metric, out.dtype, isinstance(X, Csr))
    rows = distances.Y if X is Y else distances.conform(X)
    if metric.p is None:
        foreign_matrix(rows, distances.Y, metric, out)
        return out
    in_steps = finish is not None or metric.skips_nan or metric.arcs

    def fill(start: int, stop: int) -> None:
        step = distances.block_rows if in_steps or distances.dtype != out.dtype else stop - start
        for first in range(start, stop, step):
            block = target = out[first : min(first + step, stop)]
            if distances.dtype != out.dtype:
                block = np.empty(target.shape, distances.dtype)
            distances.fill(row_range(rows, first, first + len(block)), block)
            if finish is not None:
                finish(block)
            if block is not target:
                target[:] = block

    cost = distances.row_cost + 2 * out.shape[1] * in_steps
    map_blocks(fill, len(out), cost, distances.row_step)
    if X is Y and metric.p == COSINE:
        np.fill_diagonal(out, 0)  # for zero rows too
    return out
