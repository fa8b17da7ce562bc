"""Rows scaled to length one."""

import numpy as np

from fastml._kernels.rows import Array, Matrix, row_span, values
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import maximum, minimum, peek, poke

NORMS = {"l1": 1, "l2": 2, "max": 0}
_STRIP = 2048  # rows of a column-major matrix that stay in cache between the two passes


@inline(math="reordered")
def length_of(stored: Array, begin: int, end: int, norm: int) -> float:
    """NaN if the row holds one."""
    total = 0.0
    if norm == 2:
        for position in range(begin, end):
            total += np.float64(peek(stored, position)) ** 2
        if 1e-280 < total < 1e280:
            return float(np.sqrt(total))
        total = 0.0  # the squares left float64's range
        for position in range(begin, end):
            total = np.hypot(total, np.float64(peek(stored, position)))
        return total
    for position in range(begin, end):
        total += abs(np.float64(peek(stored, position)))
    if norm == 0 and total == total:
        total = other = 0.0
        for position in range(begin, end):
            total, other = other, maximum(total, abs(np.float64(peek(stored, position))))
        return maximum(total, other)
    return total


@inline
def divide(stored: Array, begin: int, end: int, norm: int, length: float, out: Array) -> None:
    if norm == 2 and length > 1e-300:
        factor = 1 / length
        for position in range(begin, end):
            poke(out, position, peek(stored, position) * factor)
    else:  # dividing makes the largest entry exactly one, and cannot overflow
        for position in range(begin, end):
            poke(out, position, peek(stored, position) / (length if length > 0 else 1.0))


@kernel
def scale_to_unit(X: Matrix, norm: int, out: Array, lengths: Array, start: int, stop: int) -> None:
    """`out` is shaped like `values(X)`, and `norm` is one of `NORMS`. A zero row stays zero."""
    stored = values(X)
    for i in range(start, stop):
        begin, end = row_span(X, i)
        lengths[i] = length = length_of(stored, begin, end, norm)
        divide(stored, begin, end, norm, length, out)


@kernel
def scale_columns_to_unit(
    columns: Array, norm: int, out: Array, lengths: Array, start: int, stop: int
) -> bool:
    """`scale_to_unit` for the transpose of a matrix; False if some row needs that one's care."""
    (d, n_rows), ordinary = columns.shape, True
    for first in range(start, stop, _STRIP):
        last = minimum(first + _STRIP, stop)
        for i in range(first, last):
            poke(lengths, i, 0)
        for j in range(d):
            for i in range(first, last):
                size, total = abs(np.float64(peek(columns, j * n_rows + i))), peek(lengths, i)
                ordinary &= (size < 1e130) & ((size > 1e-130) | (size == 0))
                summed = total + (size * size if norm == 2 else size)
                poke(lengths, i, summed if norm else maximum(total, size))
        for i in range(first, last if norm == 2 else first):
            poke(lengths, i, np.sqrt(peek(lengths, i)))
        for j in range(d):
            for i in range(first, last):
                length = peek(lengths, i)
                poke(
                    out, j * n_rows + i, peek(columns, j * n_rows + i) / (length if length else 1.0)
                )
    return ordinary
