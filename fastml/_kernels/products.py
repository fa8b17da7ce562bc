"""Products with the rows of a dense or CSR matrix, summed in float64."""

import numpy as np

from fastml._kernels.linear import row_dot
from fastml._kernels.rows import Array, Csr, Matrix, column_at, is_dense, row_span, to_index, values
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import fma, lanes, load_as, peek, poke, prefetch, store, zeros

_AHEAD = 12  # stored values between asking for a row of the dense factor and using it


@inline
def add_row(X: Matrix, i: int, factor: float, out: Array, ahead: int) -> None:
    """``out += factor * X[i]``, while a dense X is fetched from `ahead` values further on."""
    start, stop = row_span(X, i)
    stored, rest = values(X), start
    if is_dense(X):
        like = zeros(np.float64, 2)
        rest = stop - (stop - start) % lanes(like)
        for at in range(start, rest, lanes(like)):
            prefetch(stored, at + ahead)
            sums = fma(factor, load_as(like, stored, at), load_as(like, out, at - start))
            store(out, at - start, sums)
    for at in range(rest, stop):
        column = column_at(X, start, at)
        poke(out, column, peek(out, column) + factor * peek(stored, at))


@kernel
def sweep_rows(
    X: Matrix, vector: Array, shift: float, given: Array, weights: Array, results: Array,
    sums: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """``results = X @ vector + shift + given``, then ``sums += (weights * results) @ X``.

    Both use a row while it is in cache. Any array but `results` may be empty, to leave it out.
    """
    for i in range(start, stop):
        result = shift + (peek(given, i) if len(given) else 0.0)
        if len(vector):
            result += row_dot(X, i, vector, to_index(0))
        poke(results, i, result)
        if len(sums):
            add_row(X, i, result * (peek(weights, i) if len(weights) else 1.0), sums, to_index(256))


@kernel
def add_chosen_products(
    X: Csr, weights: Array, places: Array, fresh: Array, found: Array, row_values: Array,
    out: Array, start: int, stop: int,
) -> int:  # fmt: skip
    """Add weighted products of pairs of columns to ``out[fresh[a], b]``, for places a and b.

    Column j has the place ``places[j]``, and a column of ones the last. -1 leaves a column out, or
    in `fresh` a place. `found` and `row_values` are scratch. Returns how many values have a place.
    """
    width, stored = out.shape[1], 0
    for i in range(start, stop):
        first, end = row_span(X, i)
        count = 0
        for at in range(first, end):
            poke(found, count, at)
            count += peek(places, peek(X.indices, at)) >= 0
        for a in range(count):
            at = peek(found, a)
            poke(found, a, peek(places, peek(X.indices, at)))
            poke(row_values, a, peek(X.data, at))
        stored += count
        for a in range(count):
            row = peek(fresh, peek(found, a)) * width
            if row >= 0:
                factor = peek(weights, i) * peek(row_values, a)
                poke(out, row + width - 1, peek(out, row + width - 1) + factor)
                for b in range(count):
                    to = row + peek(found, b)
                    poke(out, to, peek(out, to) + factor * peek(row_values, b))
    return stored


@kernel
def sparse_times_dense(X: Csr, factor: Array, out: Array, start: int, stop: int) -> None:
    """``out[start:stop] = X[start:stop] @ factor``, for a factor of a few columns."""
    width, like, last = factor.shape[1], zeros(np.float64, 1), len(X.data) - 1
    whole = width - width % lanes(like)
    for i in range(start, stop):
        first, end = row_span(X, i)
        row = i * width
        for k in range(width):
            poke(out, row + k, 0.0)
        for at in range(first, end):
            value, source = np.float64(peek(X.data, at)), peek(X.indices, at) * width
            later = peek(X.indices, min(at + _AHEAD, last)) * width
            for k in range(0, whole, lanes(like)):
                prefetch(factor, later + k)
                sums = fma(value, load_as(like, factor, source + k), load_as(like, out, row + k))
                store(out, row + k, sums)
            for k in range(whole, width):
                poke(out, row + k, peek(out, row + k) + value * peek(factor, source + k))
