"""Polynomial expansion of dense and sparse rows, refused before allocation if it cannot fit."""

import math
from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.memory import require_memory
from fastml._kernels.polynomial import Plan, expand_rows
from fastml._kernels.rows import Array, Csr
from fastml._runtime.config import thread_count
from fastml._runtime.pool import map_blocks

MAX_OUTPUTS = 2**63 - 1
_CHUNK_VALUES = 2**15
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

    def plan(self, d: int, sparse: bool) -> Plan:
        highest = min(self.highest, d) if self.interactions else self.highest
        shifts = np.zeros((max(highest, 1), d) if sparse else (0, 0), np.int64)
        if sparse:
            skipped = self._replace(highest=min(self.lowest - 1, highest)).count(d, 1)
            shifts[0], tails = self.bias - skipped, np.arange(d + 1)
            for shift in shifts[1:]:
                sources = tails[1:] if self.interactions else tails[:-1]
                tails = np.cumsum(np.concatenate([tails[-1:], tails[-1] - sources]))
                shift[:] = tails[:-1] - sources
        return Plan(self.lowest, highest, int(self.interactions), int(self.bias), frozen(shifts))


def _require_room(shape: tuple[int, int], outputs: int, scratch: int, itemsize: int) -> None:
    what = f"The {outputs} polynomial terms of {shape[0]} rows"
    require_memory((outputs + min(thread_count(), shape[0]) * scratch) * itemsize, what)


def expand_dense(X: Array, monomials: Monomials, order: str) -> Array:
    (n_rows, d), by_row = X.shape, order == "C"
    width, scratch = monomials.bias + monomials.count(d), max(monomials.count(d, 1), d)
    _require_room((n_rows, d), n_rows * width, scratch, X.itemsize)
    plan, out = monomials.plan(d, False), np.empty((n_rows, width), X.dtype, "C" if by_row else "F")

    def block(start: int, stop: int) -> None:
        spare = np.empty(d + 1, np.intp), np.empty(scratch, X.dtype), _NO_INDICES
        size = stop - start if by_row else max(_CHUNK_VALUES // max(width, 1), 16)
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            part = out[rows] if by_row else np.empty(out[rows].shape, X.dtype)
            expand_rows(X[rows], plan, *spare, part, _NO_INDICES, _NO_INDICES, 0, len(part))
            if not by_row:
                out[rows] = part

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
