"""All monomials of a row's stored values, by degree and then in dictionary order.

Those of one degree that start with value p are p times a tail of the degree below: the ones that
start with p or later, or strictly later for interactions alone.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.rows import Array, Matrix, column_at, is_dense, row_span, values
from fastml._runtime.jit import kernel
from fastml._runtime.simd import minimum, peek, poke


class Plan(NamedTuple):
    lowest: int  # the lowest degree in the output, at least 1
    highest: int
    strict: int  # 1 for interactions alone
    bias: int
    # (degrees, features), for sparse rows: what a first factor adds to the column of its tail.
    shifts: Array


@kernel
def expand_rows(
    X: Matrix, plan: Plan, tails: Array, terms: Array, places: Array, out: Array, columns: Array,
    indptr: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """`tails` is scratch for a row's length plus one, `terms` and `places` for all its monomials.

    Dense rows need no `places`, `columns` or `indptr`.
    """
    stored, d = values(X), X.shape[1]
    for i in range(start, stop):
        begin, end = row_span(X, i)
        count = end - begin
        for p in range(count):
            poke(tails, p, p)
            poke(terms, p, peek(stored, begin + p))
            if not is_dense(X):
                column = column_at(X, begin, begin + p)
                poke(places, p, column + peek(plan.shifts, column))
        poke(tails, count, count)
        first, size = 0, count
        for degree in range(2, plan.highest + 1):
            below = size
            first = size if degree == plan.lowest else first
            for p in range(count):
                tail, value = peek(tails, p + plan.strict), peek(terms, p)
                poke(tails, p, size)
                for q in range(below - tail):
                    poke(terms, size + q, value * peek(terms, tail + q))
                if not is_dense(X):
                    shift = peek(plan.shifts, (degree - 1) * d + column_at(X, begin, begin + p))
                    for q in range(below - tail):
                        poke(places, size + q, shift + peek(places, tail + q))
                size += below - tail
            poke(tails, count, size)
        first = size if plan.lowest > plan.highest else first
        at = i * (plan.bias + size - first) if is_dense(X) else np.intp(peek(indptr, i))
        if plan.bias:
            poke(out, at, 1)
            if not is_dense(X):
                poke(columns, at, 0)
        at += plan.bias
        for q in range(size - first):
            poke(out, at + q, peek(terms, first + q))
            if not is_dense(X):
                poke(columns, at + q, peek(places, first + q))


@kernel
def expand_columns(
    X: Array, factors: Array, tails: Array, terms: Array, out: Array, start: int, stop: int
) -> None:
    """The last monomials as the rows of `out`, a strip of X at a time. `terms` is scratch for all.

    After the values themselves, each is the product of the terms at `factors` and at `tails`.
    """
    (n_rows, d), (n_terms, strip) = X.shape, terms.shape
    for first in range(start, stop, strip):
        count = minimum(strip, stop - first)
        for r in range(count):
            for j in range(d):
                poke(terms, j * strip + r, peek(X, (first + r) * d + j))
        for t in range(len(factors)):
            a, b = peek(factors, t) * strip, peek(tails, t) * strip
            for r in range(count):
                poke(terms, (d + t) * strip + r, peek(terms, a + r) * peek(terms, b + r))
        for t in range(len(out)):
            for r in range(count):
                poke(out, t * n_rows + first + r, peek(terms, (n_terms - len(out) + t) * strip + r))
