"""Document frequencies and TF-IDF rows."""

import numpy as np

from fastml._kernels.rows import Array, Csr, Matrix, column_at, row_span, values
from fastml._kernels.unit_rows import divide, length_of
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def count_documents(X: Matrix, counts: Array, start: int, stop: int) -> bool:
    """Tell whether the rows are finite. A stored zero is no occurrence."""
    finite = True
    for i in range(start, stop):
        begin, end = row_span(X, i)
        for position in range(begin, end):
            value, column = peek(values(X), position), column_at(X, begin, position)
            poke(counts, column, peek(counts, column) + (value != 0))
            finite &= abs(value) < np.inf
    return finite


@kernel
def weigh_terms(
    X: Csr, idf: Array, sublinear: Array, norm: int, out: Array, start: int, stop: int
) -> None:
    """`norm` is one of `unit_rows.NORMS`, or negative for none. `out` is shaped like the values.

    `sublinear` is empty, or holds what the first whole counts become.
    """
    for i in range(start, stop):
        begin, end = row_span(X, i)
        for position in range(begin, end):
            term = np.float64(peek(X.data, position))
            if len(sublinear):
                whole = np.intp(term if term < len(sublinear) else 0.0)
                term = peek(sublinear, whole) if whole == term else 1 + np.log(term)
            poke(out, position, term * peek(idf, peek(X.indices, position)))
        if norm >= 0:
            divide(out, begin, end, norm, length_of(out, begin, end, norm), out)
