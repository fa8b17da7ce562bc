"""Rows scaled to length one."""

import numpy as np

from fastml._kernels.rows import Array, Matrix, row_span, values
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel(math="reordered")
def scale_to_unit(X: Matrix, out: Array, lengths: Array, start: int, stop: int) -> None:
    """`out` is shaped like `values(X)`. A zero row stays zero."""
    stored = values(X)
    for i in range(start, stop):
        begin, end = row_span(X, i)
        squares = 0.0
        for position in range(begin, end):
            squares += np.float64(peek(stored, position)) ** 2
        length = np.sqrt(squares)
        if not 1e-280 < squares < 1e280:  # the squares left float64's range
            length = 0.0
            for position in range(begin, end):
                length = np.hypot(length, np.float64(peek(stored, position)))
        lengths[i], factor = length, 1 / length if length > 0 else 0.0
        for position in range(begin, end):
            poke(out, position, peek(stored, position) * factor)
