"""The centred, weighted design matrix ``Z = sqrt(weights) * (X - mean)``, a chunk at a time."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._engines.chunks import fold_chunks, stack_chunks
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import dense_rows, frozen, row_length, to_scipy
from fastml._engines.memory import require_memory
from fastml._engines.origins import shift_full_columns
from fastml._engines.products import sweep, times, transpose_times
from fastml._engines.scatter import decompose
from fastml._engines.tiled import row_products
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks

_WORTH_A_KERNEL = 1024  # rows
_SMALL_SPARSE = 2**20


def triangle_of(matrix: Array) -> Array:
    """R of the QR decomposition."""
    return np.asarray(decompose(np.linalg.qr, matrix, mode="r"))


def stacked_triangle(a: Array, b: Array) -> Array:
    """R of the rows of both."""
    return triangle_of(np.concatenate([a, b]))


def may_copy(X: Matrix) -> bool:
    """Whether a dense copy is allowed. A small sparse matrix is no more than a chunk."""
    return not isinstance(X, Csr) or X.shape[0] * X.shape[1] <= _SMALL_SPARSE


class Design:
    """Products with Z, in float64. A mean of None stands for a model without an intercept."""

    def __init__(self, X: Matrix, weights: Array | None, mean: Array | None) -> None:
        self.shape, self.weights, self.centred = X.shape, weights, mean is not None
        self.X, self.mean = X, np.zeros(X.shape[1]) if mean is None else mean
        if isinstance(X, Csr) and mean is not None:
            self.X, self.mean = shift_full_columns(X, mean)

    @cached_property
    def roots(self) -> Array:
        return np.ones(self.shape[0]) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def constant(self) -> Array:
        """The unit vector over rows that centring removes; zeros without an intercept."""
        return self.roots * (self.centred / float(np.linalg.norm(self.roots)))

    def weigh(self, block: Array, rows: slice = slice(None)) -> Array:
        """Multiply a fresh 2-D array by the roots of the weights of `rows`."""
        if self.weights is not None:
            block *= self.roots[rows, None]
        return block

    def rows(self, rows: slice, dtype: DTypeLike = np.float64) -> Array:
        X = dense_rows(self.X, rows) if isinstance(self.X, Csr) else self.X[rows]
        return self.weigh(X - self.mean.astype(dtype, copy=False), rows)

    def columns(self, columns: slice = slice(None)) -> Array:
        """Whole columns, centred a second time to remove the rounding of a large mean."""
        X = to_scipy(self.X)[:, columns]
        block = self.weigh((X.toarray() if isinstance(self.X, Csr) else X) - self.mean[columns])
        if self.centred and np.abs(self.mean[columns]).max() > 0:
            block -= np.outer(self.constant, self.constant @ block)
        return block

    def rows_times(self, rows: slice, matrix: Array, near_zero: bool = False) -> Array:
        """``Z[rows] @ matrix``. Columns that are `near_zero` for their spread need no shift."""
        if not (near_zero or isinstance(self.X, Csr)):
            return self.rows(rows) @ matrix
        X = to_scipy(self.X)[rows]
        if isinstance(X, np.ndarray) and len(X) >= _WORTH_A_KERNEL and X.flags.c_contiguous:
            return self.weigh(apply_linear(X, frozen(matrix.T), -self.mean @ matrix)[0], rows)
        images = X @ matrix
        images -= self.mean @ matrix
        return self.weigh(images, rows)

    def fold(
        self, work: Callable[[slice], Any], outputs: float,
        merge: Callable[[Any, Any], Any] = np.add,
    ) -> Any:  # fmt: skip
        return fold_chunks(work, merge, (self.shape[0], int(row_length(self.X)) or 1), outputs)

    def times(self, matrix: Array) -> Array:
        """``Z @ matrix``."""
        if isinstance(self.X, Csr):
            images = [times(self.X, v, -float(self.mean @ v)) for v in matrix.T]
            return self.weigh(np.stack(images, axis=1))
        out = np.empty((self.shape[0], matrix.shape[1]))
        return stack_chunks(lambda rows: self.rows(rows) @ matrix, self.shape, out, out.shape[1])

    def transposed_times(self, matrix: Array) -> Array:
        """``Z.T @ matrix``."""
        n_rows, d = self.shape
        if isinstance(self.X, Csr):
            weighted = self.weigh(np.array(matrix)).T
            sums = [transpose_times(self.X, u) - self.mean * u.sum() for u in weighted]
            return np.reshape(sums, (-1, d)).T
        if n_rows > d:
            return self.fold(lambda rows: self.rows(rows).T @ matrix[rows], matrix.shape[1])
        weighted, out = self.weigh(np.array(matrix)), np.empty((d, matrix.shape[1]))
        X, mean = self.X.T, self.mean[:, None]
        return stack_chunks(lambda j: (X[j] - mean[j]) @ weighted, X.shape, out, out.shape[1])

    def _sweep(self, vector: Array, given: Array | None = None) -> tuple[Array, Array]:
        """``r = (X - mean) @ vector + given``, and ``(X - mean).T @ (weights * r)``."""
        results, sums = sweep(self.X, vector, -float(self.mean @ vector), given, self.weights)
        if self.centred:
            sums -= self.mean * (results.sum() if self.weights is None else self.weights @ results)
        return results, sums

    def gram_times(self, vector: Array) -> Array:
        """``Z.T @ Z @ vector`` for a sparse Z, in one pass."""
        return self._sweep(vector)[1]

    def residuals(self, Y: Array, coef: Array) -> tuple[Array, Array]:
        """``Z.T @ R`` and the squared norms of ``R = sqrt(weights) * Y - Z @ coef``."""
        if isinstance(self.X, Csr):
            pairs = [self._sweep(-b, y) for y, b in zip(Y.T, coef.T, strict=True)]
            squares = [np.sum((self.roots * errors) ** 2) for errors, _ in pairs]
            return np.stack([sums for _, sums in pairs], axis=1), np.array(squares)

        def work(rows: slice) -> Array:
            Z = self.rows(rows)
            errors = self.weigh(np.array(Y[rows]), rows) - Z @ coef
            return np.concatenate([Z.T @ errors, (errors * errors).sum(axis=0, keepdims=True)])

        stacked = self.fold(work, 2 * coef.shape[1])
        return stacked[:-1], stacked[-1]

    def row_gram(self) -> Array:
        """``Z @ Z.T``."""
        n_rows, d = self.shape
        require_memory(4 * 8 * n_rows**2, f"The products of all pairs of {n_rows} rows")
        if not isinstance(self.X, Csr):
            X = self.X

            def square(columns: slice) -> Array:
                return row_products(X[:, columns] - self.mean[columns])

            fewest = max(512, 2 * n_rows)  # columns, to be worth the matrix that they fill
            gram: Array = fold_chunks(square, operator.iadd, (d, n_rows), n_rows / 2, fewest)
        else:
            X, gram = to_scipy(self.X).astype(np.float64), np.empty((n_rows, n_rows))
            transposed = X.T.tocsr()
            cost = n_rows * (2 + row_length(self.X) / 4)
            map_blocks(lambda a, b: (X[a:b] @ transposed).toarray(out=gram[a:b]), n_rows, cost)
        self.weigh(self.weigh(gram).T)
        # This centres a sparse matrix, and removes the rounding of a dense one's mean.
        along = gram @ self.constant
        along -= self.constant * (self.constant @ along) / 2
        gram -= np.stack([along, self.constant], axis=1) @ np.stack([self.constant, along])
        return gram

    def filled_row_gram(self) -> tuple[Array, float]:
        """`row_gram` with an eigenvalue, also given, in the null direction that centring leaves.

        Centred targets have no part in that direction.
        """
        gram = self.row_gram()
        filling = float(gram.diagonal().mean())
        gram += np.outer(self.constant, self.constant * filling)
        return gram, filling

    def triangle(self, Y: Array) -> Array:
        """R of the QR decomposition of ``[Z, sqrt(weights) * Y]``, from those of its chunks."""
        lead = int(self.centred)
        return self.full_triangle(Y)[lead:, lead:]

    def full_triangle(self, Y: Array) -> Array:
        """`triangle` behind a column of ones, if centred, which absorbs the means' rounding."""
        lead = int(self.centred)
        width = lead + self.shape[1] + Y.shape[1]

        def of_chunk(rows: slice) -> Array:
            ones, targets = self.roots[rows, None][:, :lead], self.weigh(np.array(Y[rows]), rows)
            return triangle_of(np.concatenate([ones, self.rows(rows), targets], axis=1))

        return fold_chunks(of_chunk, stacked_triangle, self.shape, 3 * width, max(2048, 8 * width))
