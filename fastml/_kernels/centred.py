"""Products of a sparse matrix with vectors, for iterative solvers."""

import numpy as np

from fastml._kernels.rows import Array, Csr
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def sweep_rows(
    X: Csr, vector: Array, shift: float, given: Array, weights: Array, results: Array,
    sums: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """``results = X @ vector + shift + given``, then ``sums += X.T @ (weights * results)``.

    Both use a row while it is in cache. Any array but `results` may be empty, to leave it out.
    """
    for i in range(start, stop):
        begin, end = peek(X.indptr, i), peek(X.indptr, i + 1)
        result, other = shift, peek(given, i) if len(given) else 0.0
        if len(vector):
            for at in range(begin, end):
                term = peek(X.data, at) * peek(vector, np.intp(peek(X.indices, at)))
                result, other = other, result + term  # two chains of additions
        result += other
        poke(results, i, result)
        if len(sums):
            result *= peek(weights, i) if len(weights) else 1.0
            for at in range(begin, end):
                column = np.intp(peek(X.indices, at))
                poke(sums, column, peek(sums, column) + result * peek(X.data, at))
