"""Weighted sums of deviations from an origin near the mean, which no offset can disturb.

Empty `weights` mean ones, and empty `codes` mean one group. With `adopt`, a group's origin is its
first row of positive weight, so a constant column has deviations of exactly zero.
"""

from fastml._kernels.rows import Array, Csr, Matrix, column_at, row_span, to_index, values
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import peek, poke


@inline
def weight_and_group(weights: Array, codes: Array, i: int) -> tuple[float, int]:
    return peek(weights, i) if len(weights) else 1.0, to_index(peek(codes, i) if len(codes) else 0)


@kernel
def sum_rows(
    X: Array, weights: Array, codes: Array, adopt: bool, mass: Array, origin: Array, sums: Array,
    squares: Array,
) -> None:  # fmt: skip
    """Add dense rows to their groups' `mass`, and to `sums` and `squares` of deviations."""
    d = X.shape[1]
    for i in range(len(X)):
        weight, group = weight_and_group(weights, codes, i)
        row, own = i * d, group * d
        if adopt and peek(mass, group) == 0:
            for j in range(d):
                poke(origin, own + j, peek(X, row + j))
        poke(mass, group, peek(mass, group) + weight)
        for j in range(d):
            deviation = peek(X, row + j) - peek(origin, own + j)
            poke(sums, own + j, peek(sums, own + j) + weight * deviation)
            poke(squares, own + j, peek(squares, own + j) + weight * deviation * deviation)


@kernel
def sum_stored(
    X: Csr, weights: Array, codes: Array, mass: Array, cells: Array, start: int, stop: int
) -> None:
    """Add sparse rows to `mass`, and to the sum and squares about zero in ``cells[group, j]``."""
    for i in range(start, stop):
        weight, group = weight_and_group(weights, codes, i)
        poke(mass, group, peek(mass, group) + weight)
        for position in range(peek(X.indptr, i), peek(X.indptr, i + 1)):
            value, cell = (
                peek(X.data, position),
                2 * (group * X.shape[1] + peek(X.indices, position)),
            )
            poke(cells, cell, peek(cells, cell) + weight * value)
            poke(cells, cell + 1, peek(cells, cell + 1) + weight * value * value)


@kernel(math="exact")
def sum_cells(
    X: Matrix, weights: Array, codes: Array, adopt: bool, skip_nan: bool, mass: Array,
    cells: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """`sum_rows` over stored values alone.

    ``cells[group, column]`` holds the origin, the sum, the squares and the weight of the values
    met, and the weight of those skipped.
    """
    d, stored = X.shape[1], values(X)
    for i in range(start, stop):
        weight, group = weight_and_group(weights, codes, i)
        poke(mass, group, peek(mass, group) + weight)
        begin, end = row_span(X, i)
        for position in range(begin, end):
            value, cell = peek(stored, position), 5 * (group * d + column_at(X, begin, position))
            if skip_nan and value != value:
                poke(cells, cell + 4, peek(cells, cell + 4) + weight)
                continue
            met = peek(cells, cell + 3)
            if adopt and met == 0:
                poke(cells, cell, value)
            deviation = value - peek(cells, cell)
            poke(cells, cell + 1, peek(cells, cell + 1) + weight * deviation)
            poke(cells, cell + 2, peek(cells, cell + 2) + weight * deviation * deviation)
            poke(cells, cell + 3, met + weight)
