"""Counts by class, and category codes, for dense and CSR rows."""

import numpy as np

from fastml._kernels.rows import Array, Matrix, column_at, row_span, values
from fastml._runtime.jit import kernel
from fastml._runtime.simd import lanes, largest, load_as, peek, poke, store, zeros
from fastml._runtime.simd_math import exp, log


@kernel
def add_counts(
    X: Matrix, codes: Array, weights: Array, counts: Array, low: int, high: int, start: int,
    stop: int,
) -> bool:  # fmt: skip
    """Add weighted rows of the classes from low to high; tell if all are finite, none negative."""
    stored, faults = values(X), 0
    for i in range(start, stop):
        code, weight = peek(codes, i), peek(weights, i)
        if low <= code < high:
            begin, end = row_span(X, i)
            for position in range(begin, end):
                value, cell = peek(stored, position), code * X.shape[1]
                cell += column_at(X, begin, position)
                poke(counts, cell, peek(counts, cell) + weight * value)
                faults += 1 - ((value >= 0) & (value < np.inf))
    return faults == 0


@kernel
def greatest_in_columns(X: Matrix, greatest: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        begin, end = row_span(X, i)
        for position in range(begin, end):
            value, column = peek(values(X), position), column_at(X, begin, position)
            top = peek(greatest, column)
            poke(greatest, column, value if value > top else top)


@kernel
def place_categories(X: Matrix, bounds: Array, places: Array) -> bool:
    """Each stored code's place among those of all columns; tell if every one has a place.

    Column f owns the places from ``bounds[f]`` to ``bounds[f + 1]``.
    """
    faults = 0
    for i in range(X.shape[0]):
        begin, end = row_span(X, i)
        for position in range(begin, end):
            value, column = peek(values(X), position), column_at(X, begin, position)
            first = peek(bounds, column)
            inside = (value >= 0) & (value < peek(bounds, column + 1) - first)
            code = np.int32(value if inside else 0)
            poke(places, position, first + code)
            faults += code != value
    return faults == 0


@kernel
def complement_logs(logs: Array, out: Array, start: int, stop: int) -> None:
    """``log(1 - exp(logs))`` on flat arrays, and -inf from a log of 0 up."""
    like = zeros(out, 2)
    for first in range(start, stop, lanes(like)):
        if first + lanes(like) <= stop and largest(load_as(like, logs, first)) < -0.1:
            store(out, first, log(1 - exp(load_as(like, logs, first))))
        else:  # near a probability of 1 the difference cancels, and needs the slow expm1
            for at in range(first, min(first + lanes(like), stop)):
                out[at] = -np.inf if logs[at] >= 0 else np.log(-np.expm1(logs[at]))
