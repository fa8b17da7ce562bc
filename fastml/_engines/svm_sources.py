"""Sources of kernel values for SVMs: dense rows, sparse rows, a table or a function."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.matrix import from_scipy, frozen, to_scipy
from fastml._engines.pairwise import as_type, panel_width, tile_rows
from fastml._kernels.pairwise import TILE_ROWS
from fastml._kernels.rows import Array, Csr
from fastml._kernels.similarities import sparse_overlaps
from fastml._kernels.svm_gram import (
    POLYNOMIAL,
    POWER_OF_TWO,
    STRIDE_REGISTERS,
    TANH,
    add_stored_rows,
    gather,
    kernel_tiles,
    scale_rows,
    split_rows,
)
from fastml._runtime.pool import checkpoint, map_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes

_LOG2_E = math.log2(math.e)
_PANEL_BYTES_IN_CACHE = 200_000
_NARROW = 64  # up to so many features, a value is computed about as fast as it is read
_CHEAP_ROW = 4_000  # nanoseconds; keeping such rows costs more than it saves
_SCRATCH_VALUES = 2**20
_ROWS_AT_ONCE = 256 * TILE_ROWS
_FREQUENT = 1 / 8  # from this density on, a column is cheaper in the tile than in the index
_NO_SLOTS, _NO_NUMBERS = np.empty(0, np.intp), np.empty(0)
_per_thread = threading.local()


@dataclass(frozen=True)
class KernelFunction:
    name: str  # "linear", "poly", "rbf", "sigmoid", "precomputed" or "callable"
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0


class Form(NamedTuple):
    """A kernel function as the tile evaluates it; a bias is ``shift + norm_factor * |row|²``."""

    code: int
    degree: int
    scale: float
    shift: float
    norm_factor: float

    @classmethod
    def of(cls, function: KernelFunction) -> "Form":
        gamma, coef0 = function.gamma, function.coef0
        if function.name == "rbf":
            return cls(POWER_OF_TWO, 1, math.sqrt(2 * _LOG2_E * gamma), 0.0, -0.5)
        if function.name == "sigmoid":
            return cls(TANH, 1, math.sqrt(2 * _LOG2_E * gamma), _LOG2_E * coef0, 0.0)
        if function.name == "poly":
            return cls(POLYNOMIAL, function.degree, math.sqrt(gamma), coef0 / 2, 0.0)
        return cls(POLYNOMIAL, 1, 1.0, 0.0, 0.0)


class Columns(NamedTuple):
    """Rows of a source, laid out to be the columns of a kernel matrix."""

    size: int
    layout: Any


class Source(ABC):
    """Computes kernel values on all threads. A value's bits depend only on its two rows."""

    X: Any
    cost: float  # nanoseconds for one value
    cached_from: float = 0  # the length from which a row is worth keeping
    # Laying out columns for a block costs more than whole rows of up to this many blocks.
    whole_rows_up_to = 16
    is_thread_safe = True
    index_bytes = 0  # what a layout of columns takes, however few they are

    def __init__(self, X: Any, dtype: DTypeLike) -> None:
        self.X = X
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.stride = STRIDE_REGISTERS * register_lanes(dtype)

    def padded(self, size: int) -> int:
        """The room that `fill` needs for a row of `size` values."""
        return -(-size // self.stride) * self.stride

    @abstractmethod
    def columns(self, rows: Array) -> Columns: ...

    @abstractmethod
    def fill(self, X: Any, rows: Array, columns: Columns, out: Array, slots: Array) -> None:
        """Write the kernel values of ``X[rows]`` to ``out[slots]``. X may be new data."""

    def add(self, rows: Array, weights: Array, columns: Columns, sums: Array) -> None:
        """``sums += weights @ K(rows, columns)``."""
        length = self.padded(columns.size)
        at_once = min(len(rows), max(_SCRATCH_VALUES // length, 8 * TILE_ROWS))
        table = np.empty((at_once, length), self.dtype)
        for first in range(0, len(rows), at_once):
            checkpoint()
            part = slice(first, first + at_once)
            slots = np.arange(len(rows[part]))
            self.fill(self.X, rows[part], columns, table, slots)
            add_rows(table, slots, weights[part], sums)


def add_rows(table: Array, slots: Array, weights: Array, sums: Array) -> None:
    """``sums += weights @ table[slots]``."""
    stored = frozen(table)
    map_blocks(
        lambda start, stop: add_stored_rows(stored, slots, weights, sums, start, stop),
        len(sums),
        row_cost=0.15 * len(slots),
        step=512,
    )


def copy_values(
    table: Array, rows: Array, columns: Array, out: Array, slots: Array, places: Array
) -> None:
    """``out[slots[r], places[c]] = table[rows[r], columns[c]]``."""
    stored = frozen(table)
    map_blocks(
        lambda a, b: gather(stored, rows[a:b], columns, out, slots[a:b], places),
        len(rows),
        row_cost=len(columns),
    )


def _strip(span: int, dtype: np.dtype[Any]) -> Array:
    """This thread's scratch space for one tile of rows; aligning a new one costs 5 µs."""
    strips = vars(_per_thread)
    if (key := f"{dtype.char}{span}") not in strips:
        strips[key] = aligned_zeros((TILE_ROWS, span), dtype)
    return strips[key]


class DenseSource(Source):
    """The register tile, on rows from which `origin` is taken in float64 before any rounding."""

    whole_rows_up_to = 3

    def __init__(self, X: Any, function: KernelFunction, origin: Array, dtype: DTypeLike) -> None:
        super().__init__(X, dtype)
        self.form, self.origin = Form.of(function), frozen(origin, np.float64)
        self.is_linear = function.name == "linear"
        row_bytes = self.dtype.itemsize * max(len(origin), 1)
        self.cost = (row_bytes + 12 * self.dtype.itemsize) / 180
        narrow = len(origin) <= _NARROW or self.is_linear
        self.cached_from = math.inf if narrow else _CHEAP_ROW / self.cost
        self._width = panel_width(dtype)
        self._span = self.padded(min(256, _PANEL_BYTES_IN_CACHE // row_bytes + 1))
        self._no_table, self._no_weights = np.empty((0, 0), dtype), np.empty(0, dtype)

    def _scale(self, X: Any, rows: Array, out: Array, bias: Array) -> None:
        scale_rows(X, rows, self.origin, self.form.scale, self.form.norm_factor, out, bias)

    def _prepared(self, X: Any, rows: Array, as_columns: bool) -> tuple[Array, Array]:
        """Rows and their biases. Both layouts hold the same bits, for a symmetric matrix."""
        depth = len(self.origin)
        room = self.padded(len(rows)) if as_columns else tile_rows(len(rows))
        # Alignment pays only on panels that are read many times.
        out = (aligned_zeros if as_columns and room > 1024 else np.zeros)((room, depth), self.dtype)
        bias = np.zeros(room, self.dtype)
        if self.form.shift:
            bias += self.form.shift
        at_once = self.padded(_PANEL_BYTES_IN_CACHE // (2 * depth + 2) + 1)

        def run(start: int, stop: int) -> None:
            for first in range(start, stop, at_once):
                last = min(first + at_once, stop)
                self._scale(X, rows[first:last], out[first:last], bias[first:last])
                if as_columns:
                    count, width = (self.padded(last) - first) // self._width, self._width
                    part = out[first : self.padded(last)].reshape(count, width, depth)
                    part.reshape(count, depth, width)[:] = part.copy().mT

        map_blocks(run, len(rows), 4 + depth * (1 if as_columns else 0.4), self.stride)
        return out, bias

    def columns(self, rows: Array) -> Columns:
        return Columns(len(rows), self._prepared(self.X, rows, as_columns=True))

    def _tiles(self, prepared: tuple[Array, Array], columns: Columns, *destination: Any) -> None:
        operands: Any = (*prepared, *columns.layout[:2], self.form.code, self.form.degree)

        def run(start: int, stop: int) -> None:
            strip = _strip(self._span, self.dtype)
            kernel_tiles(*operands, strip, *destination, start, stop)  # type: ignore[call-arg]

        map_blocks(run, columns.size, self.cost * len(prepared[0]), self.stride)

    def fill(self, X: Any, rows: Array, columns: Columns, out: Array, slots: Array) -> None:
        prepared, seeded = self._prepared(X, rows, as_columns=False), isinstance(X, Csr)
        self._tiles(prepared, columns, out, slots, seeded, self._no_weights, _NO_NUMBERS)

    def add(self, rows: Array, weights: Array, columns: Columns, sums: Array) -> None:
        padded_sums = np.zeros(self.padded(columns.size))
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            (A, bias), given = self._prepared(self.X, rows[part], False), weights[part]
            if self.is_linear:  # the weighted rows are one row
                A[0], given = given @ A[: len(given)], np.ones(1)
                A = A[:TILE_ROWS]
            factors = np.zeros(len(A), self.dtype)
            factors[: len(given)] = given
            self._tiles((A, bias), columns, self._no_table, _NO_SLOTS, False, factors, padded_sums)
        sums += padded_sums[: columns.size]

    def expand(self, rows: Array, weights: Array, X: Array, new_rows: Array) -> Array:
        """``weights @ K(rows, X[new_rows])`` for dense new data, with no value stored."""
        sums = np.zeros(len(new_rows))
        self.add(rows, weights, Columns(len(sums), self._prepared(X, new_rows, True)), sums)
        return sums


def frequent_columns(X: Csr) -> Array:
    counts = np.bincount(X.indices, minlength=X.shape[1])
    return np.flatnonzero(counts >= _FREQUENT * X.shape[0])


class SparseSource(DenseSource):
    """The `frequent` columns go through the tile, and the rest through an inverted index.

    `origin` has one value for each frequent column.
    """

    whole_rows_up_to = Source.whole_rows_up_to

    def __init__(
        self, X: Csr, function: KernelFunction, origin: Array, dtype: DTypeLike, frequent: Array
    ) -> None:
        super().__init__(X, function, origin, dtype)
        self._place = np.full(X.shape[1], -1, np.int32)
        self._place[frequent] = np.arange(len(frequent))
        self._rare = to_scipy(X).astype(np.float64)
        self._rare.data *= self.form.scale**2 * (self._place[X.indices] < 0)
        self._rare.eliminate_zeros()
        self._matches = float(np.sum((np.bincount(self._rare.indices) / X.shape[0]) ** 2))
        self.cost += self._matches
        self.cached_from, self.index_bytes = 0, 8 * X.shape[1]

    def _scale(self, X: Any, rows: Array, out: Array, bias: Array) -> None:
        dense, squares = np.zeros((len(rows), len(self.origin))), np.empty(len(rows))
        split_rows(X, rows, self._place, dense, squares)
        bias += self.form.norm_factor * self.form.scale**2 * squares
        super()._scale(frozen(dense), np.arange(len(rows)), out, bias)

    def columns(self, rows: Array) -> Columns:
        postings = as_type(from_scipy(self._rare[rows].tocsc().T), self.dtype)
        return Columns(len(rows), (*super().columns(rows).layout, postings))

    def fill(self, X: Any, rows: Array, columns: Columns, out: Array, slots: Array) -> None:
        postings, length = columns.layout[2], self.padded(columns.size)
        map_blocks(
            lambda a, b: sparse_overlaps(X, rows[a:b], postings, 2.0, out, slots[a:b], length),
            len(rows),
            row_cost=columns.size * self._matches + 10 * len(X.data) / X.shape[0],
        )
        super().fill(X, rows, columns, out, slots)

    def add(self, rows: Array, weights: Array, columns: Columns, sums: Array) -> None:
        Source.add(self, rows, weights, columns, sums)


class TableSource(Source):
    """A precomputed kernel matrix, with one column for each training row."""

    cost, cached_from = 1.0, math.inf

    def __init__(self, X: Array | None) -> None:
        super().__init__(X, np.float64)

    def columns(self, rows: Array) -> Columns:
        return Columns(len(rows), rows)

    def fill(self, X: Any, rows: Array, columns: Columns, out: Array, slots: Array) -> None:
        copy_values(X, rows, columns.layout, out, slots, np.arange(columns.size))


class FunctionSource(Source):
    """``evaluate(take(X, rows), take(X, columns))``, called from one thread at a time."""

    cost, is_thread_safe = 10.0, False

    def __init__(
        self, X: Any, evaluate: Callable[[Any, Any], Array], take: Callable[[Any, Array], Any]
    ) -> None:
        super().__init__(X, np.float64)
        self._evaluate, self._take = evaluate, take

    def columns(self, rows: Array) -> Columns:
        return Columns(len(rows), self._take(self.X, rows))

    def fill(self, X: Any, rows: Array, columns: Columns, out: Array, slots: Array) -> None:
        at_once = max(_SCRATCH_VALUES // columns.size, 1)
        for first in range(0, len(rows), at_once):
            checkpoint()
            part = slice(first, first + at_once)
            values = self._evaluate(self._take(X, rows[part]), columns.layout)
            out[slots[part], : columns.size] = values
