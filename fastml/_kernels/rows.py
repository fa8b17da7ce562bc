"""One way to read the rows of a dense or CSR matrix, so that each kernel is written once.

With ``start, stop = row_span(X, i)``, each position in that range holds the value
``peek(values(X), position)`` of the column ``column_at(X, start, position)``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import lanes, minimum, peek, prefetch
from fastml._runtime.vector import REGISTER_BITS

Array = NDArray[Any]
# Widens an index read from an array, so that helpers compile for one integer type.
to_index: Callable[[Any], Any] = np.intp


class Csr(NamedTuple):
    """Read-only CSR arrays with sorted, distinct columns in each row."""

    data: Array
    indices: Array  # int32
    indptr: Array  # int64
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype


Matrix = Array | Csr  # a dense one is read-only and C-contiguous


def row_span(X: Matrix, i: int) -> tuple[int, int]:
    """Where row i starts and stops in `values(X)`."""
    raise NotImplementedError("Only kernels can call this.")


def column_at(X: Matrix, start: int, position: int) -> int:
    """The column of the value at `position`, in the row that begins at `start`."""
    raise NotImplementedError("Only kernels can call this.")


def values(X: Matrix) -> Array:
    """The stored values, to be read at flat positions."""
    return X.data if isinstance(X, Csr) else X


def is_dense(X: Matrix) -> bool:
    """In a kernel this is a constant, and the branch not taken is compiled away."""
    return not isinstance(X, Csr)


@specialise(row_span)
def _(X: Any, i: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X, i: (i * X.shape[1], (i + 1) * X.shape[1])
    return lambda X, i: (peek(X.indptr, i), peek(X.indptr, i + 1))


@specialise(column_at)
def _(X: Any, start: Any, position: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X, start, position: position - start
    return lambda X, start, position: np.intp(peek(X.indices, position))


# Typed and lowered directly, because a compiled function cannot return a field that is an array.
@type_callable(values)
def _(context: Any) -> Any:
    return lambda X: X if isinstance(X, types.Array) else X.types[0]


@lower_builtin(values, types.Any)
def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dense = isinstance(signature.args[0], types.Array)
    return args[0] if dense else builder.extract_value(args[0], 0)


@specialise(is_dense)
def _(X: Any) -> Any:
    return (lambda X: True) if isinstance(X, types.Array) else (lambda X: False)


@inline
def prefetch_row(X: Matrix, i: int, lines: int) -> None:
    """Start reading row i, or its first so many cache lines."""
    start, stop = row_span(X, i)
    line = lanes(values(X)) * (512 // REGISTER_BITS)  # a constant, which `itemsize` is not
    for position in range(start, minimum(stop + line - 1, start + lines * line), line):
        prefetch(values(X), position)


@kernel
def rows_are_canonical(
    indices: Array, indptr: Array, n_columns: int, start: int, stop: int
) -> bool:
    """Whether each row's columns are in range and strictly rising. `indptr` must be valid."""
    descents = 0
    for position in range(indptr[start] + 1, indptr[stop]):
        descents += peek(indices, position) <= peek(indices, position - 1)
    for i in range(start, stop):
        first, end = indptr[i], indptr[i + 1]
        if first < end:
            if peek(indices, first) < 0 or peek(indices, end - 1) >= n_columns:
                return False
            if first > indptr[start]:
                descents -= peek(indices, first) <= peek(indices, first - 1)
    return descents == 0
