"""Polynomial expansion of dense and sparse rows, refused before allocation if it cannot fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.memory import require_memory
from fastml._kernels.polynomial import Plan, expand_columns, expand_rows
from fastml._kernels.rows import Array, Csr
from fastml._runtime.config import thread_count
from fastml._runtime.pool import map_blocks

MAX_OUTPUTS = 2**63 - 1
_STRIP = 96  # rows
_NO_INDICES = np.empty(0, np.int64)


def _choose(n: int, k: int) -> int:
    """Exact up to `MAX_OUTPUTS`; beyond it, merely more than that, and quickly."""
    return MAX_OUTPUTS + 1 if min(k, n - k) > 64 else math.comb(n, k)


class Monomials(NamedTuple):
    lowest: int  # at least 1
    highest: int
    interactions: bool
    bias: bool

    def count(self, d: int, lowest: int | None = None) -> int:
        """How many there are of d values, without the bias."""
        lowest = lowest or self.lowest
        if self.interactions:
            return sum(_choose(d, k) for k in range(lowest, min(self.highest, d, lowest + 130) + 1))
        if (total := _choose(d + self.highest, d)) > MAX_OUTPUTS:
            return total
        return max(total - _choose(d + lowest - 1, d), 0)

    def _groups(self, d: int) -> Iterator[tuple[Array, Array]]:
        """For each degree from 2: how many terms each value begins, and how far back tails lie."""
        starts = np.arange(d + 1)
        for _ in range(1, min(self.highest, d) if self.interactions else self.highest):
            sources = starts[1:] if self.interactions else starts[:-1]
            sizes = starts[-1] - sources
            starts = np.cumsum(np.concatenate([starts[-1:], sizes]))
            yield sizes, starts[:-1] - sources

    def plan(self, d: int, sparse: bool) -> Plan:
        highest = min(self.highest, d) if self.interactions else self.highest
        shifts = np.zeros((max(highest, 1), d) if sparse else (0, 0), np.int64)
        if sparse:
            skipped = self._replace(highest=min(self.lowest - 1, highest)).count(d, 1)
            shifts[0] = self.bias - skipped
            for shift, (_, gaps) in zip(shifts[1:], self._groups(d), strict=True):
                shift[:] = gaps
        return Plan(self.lowest, highest, int(self.interactions), int(self.bias), frozen(shifts))

    def products(self, d: int) -> tuple[Array, Array]:
        """The two earlier terms whose product is each term of degree 2 and more."""
        sizes, gaps = np.array(list(self._groups(d)), np.intp).reshape(-1, 2, d).swapaxes(0, 1)
        factors = (np.arange(sizes.size) % d).repeat(sizes.ravel())
        return factors, np.arange(d, d + len(factors)) - gaps.repeat(sizes.ravel())


def _require_room(shape: tuple[int, int], outputs: int, scratch: int, itemsize: int) -> None:
    what = f"The {outputs} polynomial terms of {shape[0]} rows"
    require_memory((outputs + min(thread_count(), shape[0]) * scratch) * itemsize, what)


def _by_columns(X: Array, monomials: Monomials, out: Array, strip: int) -> None:
    factors, tails = monomials.products(X.shape[1])
    n_terms = X.shape[1] + len(factors)

    def block(start: int, stop: int) -> None:
        terms, out[start:stop, : monomials.bias] = np.empty((n_terms, strip), X.dtype), 1
        expand_columns(X, factors, tails, terms, out.T[monomials.bias :], start, stop)

    map_blocks(block, len(X), 3 + n_terms / 2, strip)


def expand_dense(X: Array, monomials: Monomials, order: str) -> Array:
    (n_rows, d), strip = X.shape, 1 if order == "C" else min(len(X), _STRIP)
    width, scratch = monomials.bias + monomials.count(d), max(monomials.count(d, 1), d)
    _require_room((n_rows, d), n_rows * width, scratch * strip, X.itemsize)
    if strip > 1:
        _by_columns(X, monomials, out := np.empty((n_rows, width), X.dtype, "F"), strip)
        return out
    plan, out = monomials.plan(d, False), np.empty((n_rows, width), X.dtype)

    def block(start: int, stop: int) -> None:
        spare = np.empty(d + 1, np.intp), np.empty(scratch, X.dtype), _NO_INDICES
        expand_rows(X, plan, *spare, out, _NO_INDICES, _NO_INDICES, start, stop)

    map_blocks(block, n_rows, 10 + scratch)
    return out


def expand_sparse(X: Csr, monomials: Monomials) -> tuple[Array, Array, Array]:
    """The data, indices and indptr of the expansion."""
    (n_rows, d), lengths = X.shape, np.diff(X.indptr)
    tally = np.bincount(lengths)
    sizes = {int(n): monomials.bias + monomials.count(int(n)) for n in np.flatnonzero(tally)}
    total, longest = sum(size * int(tally[n]) for n, size in sizes.items()), len(tally) - 1
    scratch = max(monomials.count(longest, 1), longest)
    index = np.int32 if max(total, monomials.count(d) + 1) < 2**31 else np.int64
    _require_room(X.shape, total, scratch, X.dtype.itemsize + np.dtype(index).itemsize)
    tally[list(sizes)] = list(sizes.values())
    indptr, plan = np.zeros(n_rows + 1, index), monomials.plan(d, True)
    np.cumsum(tally[lengths], out=indptr[1:])
    data, indices = np.empty(total, X.dtype), np.empty(total, index)

    def block(start: int, stop: int) -> None:
        spare = (
            np.empty(longest + 1, np.intp),
            np.empty(scratch, X.dtype),
            np.empty(scratch, np.int64),
        )
        expand_rows(X, plan, *spare, data, indices, indptr, start, stop)

    map_blocks(block, n_rows, 20 + 3 * total / n_rows)
    return data, indices, indptr
