"""Rows under a kernel function: which sources can compute their kernel values accurately."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from fastml._engines.matrix import dense_rows, from_scipy, frozen, take_rows, to_scipy
from fastml._engines.svm_sources import (
    DenseSource,
    Form,
    FunctionSource,
    KernelFunction,
    Source,
    SparseSource,
    frequent_columns,
)
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._kernels.svm_gram import POLYNOMIAL
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import checkpoint, map_blocks

# An RBF exponent comes from |x|² + |y|² − 2x·y, and so errs by about these times the rounding unit.
_LARGEST_SQUARE = {np.float32: 1e5, np.float64: 5e8}
_FLOAT32_DECADES = 10  # of kernel values, either side of 1, so that squares stay in range
_VALUES_AT_ONCE = _FEW_COLUMNS = 2**16


@dataclass
class Space:
    """An exact source, a faster float32 one where that is safe, and how far its values may err."""

    exact: Source
    fast: Source | None = None
    rounding: Array | None = None  # for each row


class Points:
    """The given rows of a matrix, with their centre and spread. Other rows are never read."""

    def __init__(self, X: Matrix, rows: Array) -> None:
        self.n_features, self.rows = X.shape[1], rows
        self._vocabulary: Array | None = None
        if isinstance(X, Csr) and X.shape[1] > max(len(X.data), _FEW_COLUMNS):
            self._vocabulary = np.unique(X.indices)  # or memory would grow with empty columns
        self.X = self._renumbered(X)
        self.frequent = np.empty(0, np.intp)
        if isinstance(self.X, Csr):
            self._chosen: Any = self.X if len(rows) == X.shape[0] else take_rows(self.X, rows)
            self.frequent = frequent_columns(cast(Csr, self._chosen))

    def adopt_rows(self, X: Matrix, rows: Array) -> tuple[Matrix, Array]:
        """Rows of new data as the sources read them: a matrix, and their positions in it."""
        sparse = isinstance(self.X, Csr)
        if sparse == isinstance(X, Csr) and self._vocabulary is None:
            return X, rows
        if not sparse:
            return frozen(dense_rows(X, rows)), np.arange(len(rows))
        csr = take_rows(X, rows) if isinstance(X, Csr) else from_scipy(sp.csr_array(X[rows]))
        return self._renumbered(csr), np.arange(len(rows))

    def _renumbered(self, X: Any) -> Any:
        if (known := self._vocabulary) is None:
            return X
        found = np.searchsorted(known, X.indices)
        found[np.append(known, -1)[found] != X.indices] = len(known)  # unseen, so matching nothing
        return Csr(X.data, frozen(found, np.int32), X.indptr, (X.shape[0], len(known) + 1))

    def _dense_parts(self, summarise: Any) -> list[Any]:
        """`summarise` of float64 copies of a few rows at a time; of CSR, the frequent columns."""
        sparse = isinstance(self.X, Csr)
        X = to_scipy(self._chosen)[:, self.frequent] if sparse else self.X
        at_once = max(_VALUES_AT_ONCE // max(X.shape[1], 1), 1)

        def run(start: int, stop: int) -> list[Any]:
            parts = (slice(a, min(a + at_once, stop)) for a in range(start, stop, at_once))
            blocks = (X[part].toarray() if sparse else X[self.rows[part]] for part in parts)
            with np.errstate(over="ignore", invalid="ignore"):
                return [summarise(block.astype(np.float64, copy=False)) for block in blocks]

        with serial_blas:
            blocks = map_blocks(run, len(self.rows), 2 * X.shape[1])
        return [part for parts in blocks for part in parts]

    @cached_property
    def centre(self) -> Array:
        """The mean; of CSR rows, in the frequent columns only."""

        def sum_from_first(block: Array) -> tuple[Array, int, Array]:
            first = block[0].copy()
            block -= first
            return first, len(block), np.ones(len(block)) @ block

        sums = self._dense_parts(sum_from_first)
        pivot = sums[0][0]
        shift = sum(count * (first - pivot) + rest for first, count, rest in sums)
        return pivot + shift / len(self.rows)

    def products_with_centre(self, weights: Any) -> Array:
        """``weights @ centre``, for dense or sparse weights on the original features."""
        if isinstance(self.X, Csr):
            weights = to_scipy(self._renumbered(from_scipy(weights)))[:, self.frequent]
        return weights @ self.centre

    def _squares(self, origin: Array) -> Array:
        def squared_norms(block: Array) -> Array:
            block -= origin
            return np.einsum("ij,ij->i", block, block)

        squares = np.concatenate(self._dense_parts(squared_norms))
        if isinstance(self.X, Csr):
            rare = to_scipy(self._chosen).astype(np.float64)
            rare.data *= self._is_rare()
            with np.errstate(over="ignore"):
                rare.data **= 2
            squares += rare.sum(axis=1)
        return squares

    def _is_rare(self) -> Array:
        rare = np.ones(self.X.shape[1], bool)
        rare[self.frequent] = False
        return rare[self._chosen.indices]

    @cached_property
    def _centred_squares(self) -> Array:
        return self._squares(self.centre)

    def variance(self) -> float:
        """Of all values taken together, as ``gamma="scale"`` means it."""
        n, centre, d = len(self.rows), self.centre, self.n_features
        rare_mean = 0.0
        if isinstance(self.X, Csr):
            rare_mean = self._chosen.data[self._is_rare()].sum(dtype=np.float64) / n
        pivot = centre[0] if len(centre) == d else 0.0  # so that constant data gives exactly 0
        mean = pivot + ((centre - pivot).sum() + rare_mean) / d
        with np.errstate(over="ignore", invalid="ignore"):
            between = ((centre - mean) ** 2).sum() + mean * (
                (d - len(centre)) * mean - 2 * rare_mean
            )
            return max(float(self._centred_squares.mean() + between) / d, 0.0)

    def space(self, function: KernelFunction, centred: bool) -> Space:
        """`centred` says that a shift of all rows leaves the problem as it is."""
        form = Form.of(function)
        origin = self.centre if centred else np.zeros_like(self.centre)
        squares = np.zeros(self.X.shape[0])
        squares[self.rows] = self._centred_squares if centred else self._squares(origin)
        largest = form.scale**2 * float(squares.max())
        decades = form.degree * math.log10(largest + 2 * abs(form.shift) + 1e-300)
        if not decades < 300:
            raise ValueError(
                f"The {function.name} kernel overflows on values of this size. Scale X, with "
                "StandardScaler for example."
            )
        squares *= form.scale**2
        if function.name == "rbf":
            if largest > _LARGEST_SQUARE[np.float64]:
                evaluate = partial(_rbf_from_differences, function.gamma)
                return Space(FunctionSource(self.X, evaluate, _take))
            safe = largest < _LARGEST_SQUARE[np.float32]
        else:
            safe = abs(decades) < _FLOAT32_DECADES
        source: Any = partial(DenseSource, self.X, function, origin)
        if isinstance(self.X, Csr):
            source = partial(SparseSource, self.X, function, origin, frequent=self.frequent)
        if not safe:
            return Space(source(np.float64))
        # The dot product errs with the norms and the root of its length; what follows, a little.
        spread = 2 + math.sqrt(len(origin)) / 4
        if form.code == POLYNOMIAL:
            sizes = (np.sqrt(squares * largest) + 2 * abs(form.shift)) ** form.degree
            roundings = (8 + form.degree * spread) * sizes
        else:
            roundings = 8 + spread * (squares + 2 * abs(form.shift))
        return Space(source(np.float64), source(np.float32), roundings * np.finfo(np.float32).eps)


def _take(X: Matrix, rows: Array) -> Any:
    if isinstance(X, Csr):
        arrays = X.data, X.indices, X.indptr
        return sp.csr_array(arrays, X.shape)[rows].astype(np.float64)
    return X[rows]


def _rbf_from_differences(gamma: float, A: Any, B: Any) -> Array:
    """Slow, but right when rows are very many kernel widths apart."""
    if not sp.issparse(A):
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    distances = np.empty((A.shape[0], B.shape[0]))
    for r in range(A.shape[0]):
        checkpoint()
        distances[r] = (B - A[np.full(B.shape[0], r)]).power(2).sum(axis=1)
    return np.exp(-gamma * distances)
