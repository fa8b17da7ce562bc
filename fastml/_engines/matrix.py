"""Moving between the matrices that kernels read and those of NumPy and SciPy."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._runtime.pool import map_blocks


def frozen(array: Any, dtype: DTypeLike | None = None) -> Array:
    """A read-only C-contiguous view, or copy: the one kind of input that kernels compile for."""
    view: Array = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def row_major(array: Array, dtype: DTypeLike) -> Array:
    """`frozen` for a large 2-D array: a copy, where one is needed, is made on all threads."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return frozen(array)
    out = np.empty(array.shape, dtype)
    # A transposing copy is fast only while its rows stay in cache.
    chunk = len(array) if array.flags.c_contiguous else max(64, 16384 // max(array.shape[1], 1))

    def copy(start: int, stop: int) -> None:
        for first in range(start, stop, max(chunk, 1)):
            rows = slice(first, min(first + chunk, stop))
            out[rows] = array[rows]

    map_blocks(copy, len(array), 2 * array.shape[1])
    return frozen(out)


def row_major_of(columns: list[Array], dtype: DTypeLike) -> Array:
    """Vectors of any types side by side. They meet in cache, so no second whole copy is made."""
    out = np.empty((len(columns[0]), len(columns)), dtype)
    chunk = max(512, 2**17 // len(columns))

    def copy(start: int, stop: int) -> None:
        for first in range(start, stop, chunk):
            rows = slice(first, min(first + chunk, stop))
            pieces = columns if rows == slice(0, len(out)) else [column[rows] for column in columns]
            joined = np.concatenate(pieces, dtype=dtype, casting="unsafe")
            out[rows] = joined.reshape(len(columns), -1).T

    map_blocks(copy, len(out), len(columns))
    return out


def from_scipy(matrix: Any) -> Csr:
    """Wrap a SciPy CSR matrix that is known to be valid and canonical."""
    rows, columns = matrix.shape
    return Csr(
        frozen(matrix.data),
        frozen(matrix.indices, np.int32),
        frozen(matrix.indptr, np.int64),
        (int(rows), int(columns)),
    )


def to_scipy(X: Matrix) -> Any:
    """A dense matrix as it is, or a `csr_array` on the same read-only memory."""
    if not isinstance(X, Csr):
        return X
    indptr = X.indptr.astype(np.int32) if len(X.data) < 2**31 else X.indptr
    matrix = sp.csr_array((X.data, X.indices, indptr), X.shape)
    matrix.has_canonical_format = True
    return matrix


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """A view of some rows. That of a `Csr` has an `indptr` that need not begin at 0."""
    if isinstance(X, Csr):
        return Csr(X.data, X.indices, X.indptr[start : stop + 1], (stop - start, X.shape[1]))
    return X[start:stop]


def take_rows(X: Matrix, rows: Array | slice) -> Matrix:
    if isinstance(X, Csr):
        return from_scipy(to_scipy(X)[rows])
    return frozen(X[rows] if isinstance(rows, slice) else X.take(rows, axis=0))


def dense_rows(X: Matrix, rows: Array | slice) -> Array:
    """A writable dense copy of a few rows."""
    if isinstance(X, Csr):
        return to_scipy(X)[rows].toarray()
    return X[rows].copy() if isinstance(rows, slice) else X.take(rows, axis=0)


def row_length(X: Matrix) -> float:
    """Stored values in a mean row, for cost estimates."""
    return values(X).size / max(X.shape[0], 1)
