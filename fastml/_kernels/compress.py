"""From dense rows to CSR."""

from fastml._kernels.rows import Array
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def count_stored(X: Array, counts: Array, start: int, stop: int) -> None:
    """The values in each row that are not zero."""
    for i in range(start, stop):
        count = 0
        for at in range(i * X.shape[1], (i + 1) * X.shape[1]):
            count += peek(X, at) != 0
        poke(counts, i, count)


@kernel
def gather_stored(
    X: Array, indptr: Array, data: Array, indices: Array, start: int, stop: int
) -> None:
    """Without a branch on the values: a zero is written too, and then overwritten."""
    for i in range(start, stop):
        at, end, column = peek(indptr, i), peek(indptr, i + 1), 0
        while at < end and column < X.shape[1]:
            value = peek(X, i * X.shape[1] + column)
            poke(data, at, value)
            poke(indices, at, column)
            at, column = at + (value != 0), column + 1
