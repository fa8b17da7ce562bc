"""The design matrix of a linear model that is fitted by passes over its rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml._engines.linear import apply_linear
from fastml._engines.matrix import from_scipy, frozen, row_length, row_major, take_rows, to_scipy
from fastml._engines.moments import Moments, cross_moments
from fastml._kernels.design import add_chosen_products, add_rows, sparse_times_dense
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks, reduce_blocks

_SAMPLE_VALUES, _FEWEST_SAMPLE_ROWS = 2**16, 256
_SMALL = 2**13  # values


class NotFiniteError(ValueError):
    """A sum over X is not finite. The caller looks for NaN or infinity, to say where."""

    def __init__(self) -> None:
        super().__init__("The input holds values so large that their squares overflow; rescale it.")


class Spread(NamedTuple):
    """Rough means and standard deviations of columns."""

    mean: Array
    deviation: Array


@np.errstate(invalid="ignore", over="ignore")
def sampled_spread(X: Matrix, weights: Array) -> Spread:
    """From evenly spaced rows that have weight. A constant column's mean is exact."""
    count = max(_FEWEST_SAMPLE_ROWS, int(_SAMPLE_VALUES / (1 + row_length(X))))
    rows = np.arange(0, len(weights), len(weights) // count | 1)
    if not weights[rows].all():
        rows = np.flatnonzero(weights)
        rows = rows[:: len(rows) // count | 1]
    sample = take_rows(X, rows)
    if isinstance(sample, Csr):
        width, columns = X.shape[1], sample.indices
        stored, first = np.bincount(columns, minlength=width), np.zeros(width)
        first[columns] = sample.data
        first[stored < len(rows)] = 0
        gaps = sample.data - first[columns]
        sums, squares = (np.bincount(columns, terms, width) for terms in (gaps, gaps * gaps))
    else:
        first = sample[0].astype(np.float64)
        gaps = sample - first
        sums, squares = gaps.sum(axis=0), np.einsum("ij,ij->j", gaps, gaps)
    if not np.isfinite(squares).all():
        raise NotFiniteError
    offset = sums / len(rows)
    return Spread(first + offset, np.sqrt(np.maximum(squares / len(rows) - offset * offset, 0)))


def shift_far_columns(X: Matrix, spread: Spread, deviations: float) -> tuple[Matrix, Array]:
    """X less an origin, which is 0 but in columns whose mean lies so many deviations from 0.

    X is copied only if it has such a column. In a sparse X, that is one with few zeros.
    """
    far = np.abs(spread.mean) > deviations * spread.deviation
    origin = np.where(far, spread.mean, 0).astype(X.dtype)
    if far.any() and isinstance(X, Csr):
        ones = sp.csr_array(np.ones((X.shape[0], 1), X.dtype))
        shifts = ones @ sp.csr_array(origin[None])
        shifts.sort_indices()
        X = from_scipy(to_scipy(X) - shifts)
    elif far.any():
        X = frozen(X - origin)
    return X, origin.astype(np.float64)


def columns_with_ones(X: Matrix) -> Matrix:
    """The transpose of X, and a last row of ones for the intercept."""
    n_rows, width = X.shape
    if not isinstance(X, Csr):
        columns = np.ones((width + 1, n_rows), X.dtype)
        for first in range(0, n_rows, 256):  # a transposing copy is fast only in cache
            columns[:-1, first : first + 256] = X[first : first + 256].T
        return frozen(columns)
    by_column = to_scipy(X).tocsc()
    return Csr(
        frozen(np.append(by_column.data, np.ones(n_rows, X.dtype))),
        frozen(np.append(by_column.indices, np.arange(n_rows, dtype=np.int32)), np.int32),
        frozen(np.append(by_column.indptr, len(X.data) + n_rows), np.int64),
        (width + 1, n_rows),
    )


@np.errstate(invalid="ignore", over="ignore")
def weighted_scatter(X: Matrix, weights: Array) -> Moments:
    """`cross_moments` for solvers that ask at every step, and so feel its overhead on small X."""
    if isinstance(X, Csr) or X.size > _SMALL:
        return cross_moments(X, frozen(weights))
    mass = weights.sum(keepdims=True)
    origin = X[weights.argmax()].astype(np.float64)
    centred = X.T.astype(np.float64, order="C")  # NumPy's loops are slow along short rows
    centred -= origin[:, None]
    offset = centred.dot(weights) / (mass[0] or 1.0)
    centred -= offset[:, None]
    scatter = (centred * weights).dot(centred.T)
    return Moments(mass, origin, offset, scatter.diagonal(), scatter)


def by_frequency(X: Csr) -> tuple[Csr, Array]:
    """X with its columns renumbered, commonest first, and each column's new number.

    The coefficients that rows read most then share cache lines. Rows are no longer sorted.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])
    numbers = np.empty(X.shape[1], np.int32)
    rarity = (255 - 8 * np.log2(1 + counts)).astype(np.uint8)  # bytes sort in linear time
    numbers[np.argsort(rarity, kind="stable")] = np.arange(X.shape[1])
    return X._replace(indices=frozen(numbers.take(X.indices))), numbers


def times(X: Matrix, coef: Array, intercept: float = 0.0) -> Array:
    """``X @ coef + intercept`` in float64, for one vector of coefficients."""
    return apply_linear(X, frozen(coef[None]), np.full(1, intercept))[0][:, 0]


def pass_cost(X: Matrix) -> float:
    """Nanoseconds for a row's dot product with one vector, or its addition to one."""
    return 4 + row_length(X) * (1.0 if isinstance(X, Csr) else X.dtype.itemsize / 20)


def block_step(X: Matrix) -> int:
    """Rows in whole vectors, enough to be worth the sums that a block fills and merges."""
    pairs = max(1, int(X.shape[0] * pass_cost(X) / (16 * X.shape[1])))
    return 8 * -(-X.shape[0] // (16 * pairs))


@np.errstate(invalid="ignore", over="ignore")
def transpose_times(X: Matrix, factors: Array) -> Array:
    """``factors @ X`` in float64. A dense X may be column-major."""
    if not isinstance(X, Csr) and not X.flags.c_contiguous:
        return times(row_major(X.T, X.dtype), factors)
    factors = frozen(factors)

    def block(start: int, stop: int) -> Array:
        sums = np.zeros(X.shape[1])
        add_rows(X, factors, sums, start, stop)
        return sums

    return reduce_blocks(block, np.add, X.shape[0], pass_cost(X), block_step(X))


def chosen_products(X: Csr, weights: Array, columns: Array, fresh: Array) -> tuple[Array, int]:
    """Weighted products of ``columns[fresh]`` with all `columns` and then with a column of ones.

    Also the number of values that `columns` store.
    """
    places, rows = np.full(X.shape[1], -1, np.int32), np.full(len(columns), -1)
    places[columns], rows[fresh] = np.arange(len(columns)), np.arange(len(fresh))
    given, shape = (X, frozen(weights), places, rows), (len(fresh), len(columns) + 1)

    def block(start: int, stop: int) -> tuple[Array, int]:
        out, found = np.zeros(shape), np.empty(2 * shape[1], np.intp)
        return out, add_chosen_products(*given, found, out, start, stop)

    def merge(a: tuple[Array, int], b: tuple[Array, int]) -> tuple[Array, int]:
        return np.add(a[0], b[0], out=a[0]), a[1] + b[1]

    cost = 4 * pass_cost(X)
    # Few blocks, since each zeroes and merges a whole result.
    pairs = max(1, int(X.shape[0] * cost / (100 * shape[0] * shape[1])))
    return reduce_blocks(block, merge, X.shape[0], cost, -(-X.shape[0] // (2 * pairs)))


def sparse_product(X: Csr, factor: Array) -> Array:
    """``X @ factor`` in float64, for a dense factor of a few columns."""
    factor, out = frozen(factor), np.empty((X.shape[0], factor.shape[1]))
    map_blocks(
        lambda start, stop: sparse_times_dense(X, factor, out, start, stop),
        X.shape[0],
        row_cost=(2 + row_length(X)) * (2 + factor.shape[1] / 4),
    )
    return out
