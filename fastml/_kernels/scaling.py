"""Shifting and scaling columns."""

import numpy as np

from fastml._kernels.rows import Array, Matrix, column_at, is_dense, row_span, values
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def rescale_rows(
    X: Matrix, before: Array, factor: Array, after: Array, out: Array, start: int, stop: int
) -> bool:
    """``(X - before) * factor + after`` in float64, and whether X holds an infinity.

    Sparse rows are only scaled.
    """
    stored, infinite = values(X), False
    for i in range(start, stop):
        begin, end = row_span(X, i)
        for at in range(begin, end):
            value, j = peek(stored, at), column_at(X, begin, at)
            infinite |= abs(value) == np.inf
            if is_dense(X):
                poke(out, at, (value - peek(before, j)) * peek(factor, j) + peek(after, j))
            else:
                poke(out, at, value * peek(factor, j))
    return infinite


@kernel
def rescale_columns(
    columns: Array, before: Array, factor: Array, after: Array, out: Array, start: int, stop: int
) -> bool:
    """`rescale_rows` for the transpose of a matrix."""
    (d, n_rows), infinite = columns.shape, False
    for j in range(d):
        centre, scale, shift = peek(before, j), peek(factor, j), peek(after, j)
        for at in range(j * n_rows + start, j * n_rows + stop):
            value = peek(columns, at)
            infinite |= abs(value) == np.inf
            poke(out, at, (value - centre) * scale + shift)
    return infinite
