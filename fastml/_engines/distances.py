"""Distances from any rows to the rows of one matrix, a block at a time, under any metric."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.distance_metrics import Metric, foreign_distances, to_arcs
from fastml._engines.matrix import row_length, row_range
from fastml._engines.pairwise import (
    BLOCK_VALUES,
    Finish,
    as_csr,
    as_type,
    fill_pairs,
    median_row,
    pack,
)
from fastml._engines.similarities import PRODUCT_ROWS, SparseColumns
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.distances import COSINE, dense_distances, finish_overlaps
from fastml._kernels.pairwise import SHORT_TILE_ROWS
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import checkpoint

_WIDE = 48  # features from which Euclidean distances come quicker from dot products
_FEW_ROWS = 4  # for which no layout of the other matrix pays
_PADDING = 32  # lets a kernel load two whole registers at a block's last value


def _stored_powers(X: Csr, p: float) -> Array:
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    with np.errstate(over="ignore"):  # such rows are merged pair by pair
        powers = np.abs(X.data[X.indptr[0] : X.indptr[-1]]) ** p
    return np.bincount(rows, powers, X.shape[0]).astype(np.float64, copy=False)


def _zero_rows(X: Matrix) -> Array:
    """Among rows of length one or zero."""
    return np.flatnonzero((_stored_powers(X, 1) if isinstance(X, Csr) else np.vecdot(X, X)) == 0)


@np.errstate(over="ignore")
def _far_centre(Y: Array) -> Array | None:
    """The rows' middle, unless it lies so near zero that a shift to it would save under a bit."""
    centre, sample = median_row(Y), Y[:: max(len(Y) // 15, 1)]
    lengths = np.sort(np.einsum("ij,ij->i", sample, sample))
    return None if 2 * np.einsum("i,i", centre, centre) < lengths[len(lengths) // 2] else centre


class Distances:
    """Distances to the rows of Y. Other rows, perhaps only a few, go through `conform` first."""

    def __init__(
        self,
        Y: Matrix,
        metric: Metric,
        dtype: DTypeLike,
        sparse: bool = False,
        few_rows: bool = False,
    ) -> None:
        self.metric, self.sparse, p = metric, sparse or isinstance(Y, Csr), metric.p
        double = self.sparse or p is None or metric.embed is not None
        self.dtype: Any = np.dtype(np.float64 if double else dtype)
        self.Y = Y = self.conform(Y)
        n, self.order = Y.shape[0], 2.0 if p is None or p == COSINE else p
        rounding = (Y.shape[1] + 1000) * float(np.finfo(self.dtype.name).eps) / min(self.order, 1)
        self.relative_error = max(rounding, 1e-6)  # sparse sums may cancel to that
        self.zero_rows = _zero_rows(Y) if p == COSINE else None
        self.known = (Y == Y).astype(np.float32) if metric.skips_nan else None
        self.row_cost = n * (1 + row_length(Y) / (16 if self.order in (1, 2, np.inf) else 0.2))
        squares = p in (2, COSINE) and not (self.sparse or metric.skips_nan)
        self.pair_by_pair = self.order not in (1, 2) if self.sparse else squares and few_rows
        self.wide = squares and not few_rows and Y.shape[1] >= _WIDE
        if p is None:
            self.row_cost = n * (3000 if callable(metric.other) else 2 * Y.shape[1])
        elif self.pair_by_pair:
            self.powers = np.zeros(n, self.dtype)
            self.row_cost = n * (10 + row_length(Y) * (20 if self.sparse else 0.5))
        elif self.wide:
            self.origin = _far_centre(Y)
            self.centred, self.powers = self._centre(Y)
            self.row_cost = n * (1 + Y.shape[1] / 64)
        elif not self.sparse:
            self.panels = pack(Y, np.zeros(Y.shape[1]), 1.0, self.dtype)[0]
        else:
            self.index, self.powers = SparseColumns(Y), _stored_powers(Y, self.order)
            self.row_cost = self.index.row_cost

    def conform(self, X: Matrix) -> Any:
        X = as_csr(X) if self.sparse else as_type(self.metric.embedded(X), self.dtype)
        return unit_rows(X)[0] if self.metric.p == COSINE else X

    def _centre(self, rows: Array) -> tuple[Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):  # such pairs are rechecked
            centred = rows if self.origin is None else rows - self.origin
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
        elif self.metric.p is not None:
            tail.panels = self.panels[start // self.panels.shape[2] :]
        return tail

    @property
    def row_step(self) -> int:
        """How many rows should share one pass over Y."""
        if self.wide:
            return PRODUCT_ROWS
        return SHORT_TILE_ROWS * (1 if self.sparse else min(1 + self.Y.shape[1] // 32, 16))

    def fill(self, rows: Any, out: Array) -> None:
        """Write the distances from conformed rows into a C-contiguous array of `dtype`."""
        p, Y, metric = self.order, self.Y, self.metric
        factor = 0.5 if metric.p == COSINE else float(metric.squared)  # half the squared chord
        if metric.p is None:
            foreign_distances(rows, Y, metric, out)
        elif self.pair_by_pair:
            out.fill(np.nan)
            finish_overlaps(rows, Y, np.zeros(len(out), out.dtype), self.powers, p, factor, out)
        elif self.wide:
            centred, powers = self._centre(rows)
            with serial_blas, np.errstate(over="ignore", invalid="ignore"):
                np.matmul(centred, self.centred.T, out=out)
            finish_overlaps(rows, Y, powers, self.powers, p, factor, out)
        elif not self.sparse:
            dense_distances(rows, Y, self.panels, p, factor, metric.skips_nan, out)
        else:
            self.index.overlaps(rows, p, out)
            finish_overlaps(rows, Y, _stored_powers(rows, p), self.powers, p, factor, out)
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
        step = min(self.row_step * max(2 * BLOCK_VALUES // (self.row_step * n), 1), stop - start)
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
    distances = Distances(Y, metric, out.dtype, isinstance(X, Csr), len(out) <= _FEW_ROWS)
    rows = distances.Y if X is Y else distances.conform(X)
    if callable(metric.other):  # threads would only queue for the interpreter
        foreign_distances(rows, distances.Y, metric, out)
        return out

    def measure(first: int, left: int, block: Array) -> None:
        tail = distances.from_row(left) if left else distances
        tail.fill(row_range(rows, first, first + len(block)), block)
        if finish is not None:
            finish(block)

    cost = distances.row_cost + 2 * out.shape[1] * (finish is not None or metric.arcs)
    symmetric = X is Y and not distances.sparse
    fill_pairs(out, measure, distances.dtype, cost, distances.row_step, symmetric)
    if X is Y and metric.p in (COSINE, None):
        np.fill_diagonal(out, 0)  # for zero rows too
    return out
