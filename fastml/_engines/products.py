"""Products with a dense or CSR matrix as it is stored, summed in float64 on all threads."""

import operator
from functools import partial
from typing import TypeGuard

import numpy as np

from fastml._engines.matrix import frozen, row_length, to_scipy
from fastml._kernels.products import add_chosen_products, sparse_times_dense, sweep_rows
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks, reduce_blocks

_NOTHING = frozen(np.empty(0))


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


def by_frequency(X: Csr) -> tuple[Csr, Array]:
    """X with its columns renumbered, commonest first, and each column's new number.

    The coefficients that rows read most then share cache lines. Rows are no longer sorted.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])
    numbers = np.empty(X.shape[1], np.int32)
    rarity = (255 - 8 * np.log2(1 + counts)).astype(np.uint8)  # bytes sort in linear time
    numbers[np.argsort(rarity, kind="stable")] = np.arange(X.shape[1])
    return X._replace(indices=frozen(numbers.take(X.indices))), numbers


def pass_cost(X: Matrix) -> float:
    """Nanoseconds for a row's dot product with one vector, or its addition to one."""
    return 4 + row_length(X) * (1.0 if isinstance(X, Csr) else X.dtype.itemsize / 20)


def block_step(X: Matrix) -> int:
    """Rows in whole vectors, enough to be worth the sums that a block fills and merges."""
    pairs = max(1, int(X.shape[0] * pass_cost(X) / (16 * X.shape[1])))
    return 8 * -(-X.shape[0] // (16 * pairs))


def _operand(vector: Array | None) -> Array:
    return _NOTHING if vector is None else frozen(vector, np.float64)


@np.errstate(invalid="ignore", over="ignore")
def sweep(
    X: Matrix, vector: Array | None, shift: float, given: Array | None, weights: Array | None
) -> tuple[Array, Array]:
    """``r = X @ vector + shift + given`` and ``(weights * r) @ X``, reading each row once."""
    results, terms = np.empty(X.shape[0]), (_operand(vector), shift, _operand(given))

    def block(start: int, stop: int) -> Array:
        sums = np.zeros(X.shape[1])
        sweep_rows(X, *terms, _operand(weights), results, sums, start, stop)
        return sums

    cost = pass_cost(X) * (1 if vector is None else 2)
    return results, reduce_blocks(block, operator.iadd, len(results), cost, block_step(X))


def _is_column_major(X: Matrix) -> TypeGuard[Array]:
    return not (isinstance(X, Csr) or X.flags.c_contiguous)


def times(X: Matrix, vector: Array, shift: float = 0.0) -> Array:
    """``X @ vector + shift``. A dense X may be column-major."""
    if _is_column_major(X):
        return transpose_times(frozen(X.T), vector) + shift
    results, terms = np.empty(X.shape[0]), (_operand(vector), shift, _NOTHING, _NOTHING)
    map_blocks(partial(sweep_rows, X, *terms, results, np.empty(0)), len(results), pass_cost(X))
    return results


def transpose_times(X: Matrix, factors: Array) -> Array:
    """``factors @ X``. A dense X may be column-major."""
    if _is_column_major(X):
        return times(frozen(X.T), factors)
    return sweep(X, None, 0.0, factors, None)[1]


def chosen_products(X: Csr, weights: Array, columns: Array, fresh: Array) -> tuple[Array, int]:
    """Weighted products of ``columns[fresh]`` with all `columns` and then with a column of ones.

    Also the number of values that `columns` store.
    """
    places, rows = np.full(X.shape[1], -1, np.int32), np.full(len(columns), -1)
    places[columns], rows[fresh] = np.arange(len(columns)), np.arange(len(fresh))
    given, shape = (X, frozen(weights), places, rows), (len(fresh), len(columns) + 1)

    def block(start: int, stop: int) -> tuple[Array, int]:
        out, found = np.zeros(shape), np.empty(shape[1], np.intp)
        return out, add_chosen_products(*given, found, np.empty(shape[1]), out, start, stop)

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
