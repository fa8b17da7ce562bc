"""Distances from any rows to the rows of one matrix, a block at a time, under any metric."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from scipy.spatial.distance import cdist

from fastml._engines.matrix import from_scipy, frozen, row_length, to_scipy
from fastml._engines.pairwise import pack
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.distances import (
    COSINE,
    GAP_ROWS,
    dense_distances,
    finish_overlaps,
    sparse_overlaps,
)
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import checkpoint, map_blocks

BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_BLOCK_VALUES = 2**17
_WIDE = 48  # features from which Euclidean distances come quicker from dot products
_PRODUCT_ROWS = 192  # enough to repay BLAS for packing the other matrix
COLUMN_STEP = 32  # whole panels on any processor
_PADDING = 16  # lets a kernel load a whole register at a block's last value


class Metric(NamedTuple):
    """A Minkowski order p or COSINE; else SciPy's name for a metric, or a function of two rows."""

    p: float | None
    squared: bool = False
    other: str | Callable[..., float] = ""
    options: dict[str, Any] | None = None


def as_type(X: Matrix, dtype: DTypeLike) -> Any:
    return X._replace(data=frozen(X.data, dtype)) if isinstance(X, Csr) else frozen(X, dtype)


def as_csr(X: Matrix) -> Csr:
    """X as float64 CSR, the one type that the sparse kernels compile for."""
    return as_type(X if isinstance(X, Csr) else from_scipy(sp.csr_array(X)), np.float64)


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """A view of some rows. That of a `Csr` has an `indptr` that need not begin at 0."""
    if isinstance(X, Csr):
        return Csr(X.data, X.indices, X.indptr[start : stop + 1], (stop - start, X.shape[1]))
    return X[start:stop]


def _stored_powers(X: Csr, p: float) -> Array:
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    with np.errstate(over="ignore"):  # such rows are merged pair by pair
        powers = np.abs(X.data[X.indptr[0] : X.indptr[-1]]) ** p
    return np.bincount(rows, powers, X.shape[0]).astype(np.float64, copy=False)


def _zero_rows(X: Matrix) -> Array:
    return np.flatnonzero(_stored_powers(X, 1) == 0 if isinstance(X, Csr) else ~X.any(1))


class SparseColumns:
    """An inverted index of Y: for each feature in use, the rows that hold it."""

    def __init__(self, Y: Csr) -> None:
        self.columns = from_scipy(to_scipy(Y).T.tocsr())
        lengths = np.diff(self.columns.indptr).astype(np.float64)
        self.row_cost = 2 * Y.shape[0] + float(lengths @ lengths) / Y.shape[0]

    def overlaps(self, rows: Any, p: float, out: Array) -> None:
        sparse_overlaps(rows, self.columns, p, out)


class Distances:
    """Distances to the rows of Y. Other rows go through `conform` first."""

    def __init__(self, Y: Matrix, metric: Metric, dtype: DTypeLike, sparse: bool = False) -> None:
        self.metric, self.sparse = metric, sparse or isinstance(Y, Csr)
        self.dtype: Any = np.dtype(np.float64 if self.sparse or metric.p is None else dtype)
        self.Y = Y = self.conform(Y)
        n, p = Y.shape[0], metric.p
        self.order = 2.0 if p is None or p == COSINE else p
        rounding = (Y.shape[1] + 1000) * float(np.finfo(self.dtype.name).eps) / min(self.order, 1)
        self.relative_error = max(rounding, 1e-6)  # sparse sums may cancel to that
        self.zero_rows = _zero_rows(Y) if p == COSINE else None
        self.row_cost = n * (1 + row_length(Y) / (16 if self.order in (1, 2, np.inf) else 0.2))
        self.wide = p in (2, COSINE) and not self.sparse and Y.shape[1] >= _WIDE
        if p is None:
            self.row_cost = n * (3000 if callable(metric.other) else 2 * Y.shape[1])
        elif self.wide and not isinstance(Y, Csr):
            sample = Y[:: 1 + n // 64]
            self.origin = np.sort(sample, axis=0)[len(sample) // 2]
            self.centred, self.powers = self._centre(Y)
            self.row_cost = n * (1 + Y.shape[1] / 64)
        elif not isinstance(Y, Csr):
            self.panels = pack(Y, np.zeros(Y.shape[1]), 1.0, self.dtype)[0]
        elif self.order in (1, 2):
            self.index, self.powers = SparseColumns(Y), _stored_powers(Y, self.order)
            self.row_cost = self.index.row_cost
        else:
            self.powers, self.row_cost = np.zeros(n), n * (10 + 20 * row_length(Y))

    def conform(self, X: Matrix) -> Matrix:
        X = as_csr(X) if self.sparse else as_type(X, self.dtype)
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
        return GAP_ROWS * (1 if self.sparse else min(1 + self.Y.shape[1] // 32, 16))

    def _by_function(self, rows: Any, out: Array) -> None:
        other, options = self.metric.other, self.metric.options or {}
        if not callable(other):
            pair = (rows != 0, self.Y != 0) if other in BOOLEAN_METRICS else (rows, self.Y)
            out[:] = cdist(*pair, other, **options)
            return
        Y = to_scipy(self.Y)
        if self.sparse:
            first, last = rows.indptr[0], rows.indptr[-1]
            parts = rows.data[first:last], rows.indices[first:last], rows.indptr - first
            rows, Y = sp.csr_array(parts, rows.shape), [Y[[j]] for j in range(Y.shape[0])]
        for i in range(len(out)):
            row = rows[[i]] if self.sparse else rows[i]
            out[i] = [other(row, y, **options) for y in Y]

    def fill(self, rows: Any, out: Array) -> None:
        """Write the distances from conformed rows into a C-contiguous array of `dtype`."""
        p, Y = self.order, self.Y
        squared = self.metric.squared or self.metric.p == COSINE
        if self.metric.p is None:
            self._by_function(rows, out)
        elif self.wide:
            centred, powers = self._centre(rows)
            with serial_blas, np.errstate(over="ignore", invalid="ignore"):
                np.matmul(centred, self.centred.T, out=out)
            finish_overlaps(rows, Y, powers, self.powers, p, squared, out)
        elif not isinstance(Y, Csr):
            spare = np.empty(self.panels.shape[2], self.dtype)
            dense_distances(rows, Y, self.panels, p, squared, spare, out)
        elif p in (1, 2):
            self.index.overlaps(rows, p, out)
            finish_overlaps(rows, Y, _stored_powers(rows, p), self.powers, p, squared, out)
        else:
            out.fill(np.nan)
            finish_overlaps(rows, Y, np.zeros(len(out)), self.powers, p, False, out)
        if self.zero_rows is not None:  # cosine distance is half the squared chord
            out *= 0.5
            out[:, self.zero_rows] = out[_zero_rows(rows)] = 1

    def blocks(self, X: Matrix, start: int, stop: int) -> Iterator[tuple[int, Array]]:
        """(first row, distances) for conformed X[start:stop], in memory that each block reuses.

        A block's `base` is a flat array with padding at its end.
        """
        n = self.Y.shape[0]
        step = min(self.row_step * max(_BLOCK_VALUES // (self.row_step * n), 1), stop - start)
        space = np.empty(step * n + _PADDING, self.dtype)
        for first in range(start, stop, step):
            checkpoint()
            count = min(step, stop - first)
            block = space[: count * n].reshape(count, n)
            self.fill(row_range(X, first, first + count), block)
            yield first, block


def distance_matrix(
    X: Matrix, Y: Matrix, metric: Metric, finish: Callable[[Array], Any] | None = None
) -> Array:
    """All distances, in float32 if both matrices are. `finish` changes each block in place."""
    out = np.empty((X.shape[0], Y.shape[0]), np.result_type(X.dtype, Y.dtype))
    distances = Distances(Y, metric, out.dtype, isinstance(X, Csr))
    rows = distances.Y if X is Y else distances.conform(X)

    def fill(start: int, stop: int) -> None:
        if finish is None and distances.dtype == out.dtype:
            distances.fill(row_range(rows, start, stop), out[start:stop])
            return
        for first, block in distances.blocks(rows, start, stop):
            if finish is not None:
                finish(block)
            out[first : first + len(block)] = block

    map_blocks(fill, len(out), distances.row_cost, distances.row_step)
    if X is Y and metric.p == COSINE:
        np.fill_diagonal(out, 0)  # for zero rows too
    return out


def product_matrix(X: Any, Y: Any, finish: Callable[[Array], Any] | None = None) -> Array:
    """``X @ Y.T`` as a dense array. `finish` changes each block in place, while it is in cache."""
    n = Y.shape[0]
    out, index = np.empty((X.shape[0], n), np.result_type(X.dtype, Y.dtype)), None
    if isinstance(X, Csr) or isinstance(Y, Csr):
        rows, index = as_csr(X), SparseColumns(as_csr(Y))
    else:
        X, Y = frozen(X, out.dtype), frozen(Y, out.dtype)
    step = max(_BLOCK_VALUES // n, 1 if index else min(2 * X.shape[1], 512))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            block = target = out[first : min(first + step, stop)]
            if index is None:
                np.matmul(X[first : first + len(block)], Y.T, out=block)
            else:
                block = target if out.dtype == np.float64 else np.empty(target.shape)
                index.overlaps(row_range(rows, first, first + len(block)), 2.0, block)
            if finish is not None:
                finish(block)
            if block is not target:
                target[:] = block

    with serial_blas:
        map_blocks(fill, len(out), index.row_cost if index else n * (2 + X.shape[1] / 40))
    return out
