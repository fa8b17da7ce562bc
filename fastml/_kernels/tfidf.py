"""Document frequencies and TF-IDF rows."""

import numpy as np

from fastml._kernels.rows import Array, Csr
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def count_documents(X: Csr, counts: Array, start: int, stop: int) -> None:
    """A stored zero is no occurrence."""
    for position in range(X.indptr[start], X.indptr[stop]):
        column = peek(X.indices, position)
        poke(counts, column, peek(counts, column) + (peek(X.data, position) != 0))


@kernel(math="reordered")
def weigh_terms(
    X: Csr, idf: Array, sublinear: bool, norm: int, out: Array, start: int, stop: int
) -> None:
    """`norm` is 1, 2, or 0 for none. `out` is shaped like the stored values."""
    for i in range(start, stop):
        first, end, largest = X.indptr[i], X.indptr[i + 1], 0.0
        for position in range(first, end):
            term = np.float64(peek(X.data, position))
            if sublinear and term != 0 and term != 1:
                term = 1 + np.log(term)
            term *= peek(idf, peek(X.indices, position))
            poke(out, position, term)
            largest = abs(term) if abs(term) > largest else largest
        if norm and largest > 1e-300:
            unit, size = 1 / largest, 0.0  # keeps the squares in range
            for position in range(first, end):
                share = abs(peek(out, position) * unit)
                size += share if norm == 1 else share * share
            factor = unit / (size if norm == 1 else np.sqrt(size))
            for position in range(first, end):
                poke(out, position, peek(out, position) * factor)
