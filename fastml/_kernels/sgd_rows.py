"""What SGD does with one row: fetch it, score it, and add it to the weights of several outputs.

Weights are float64, and their layout follows X. For dense rows it is (outputs, features), so that
an output which does not move costs no update. For sparse rows it is (features, outputs), so that a
stored value touches one stretch of memory. The last axis is padded to whole registers, except
for a lone sparse output. Either way an output's arithmetic does not depend on its neighbours.
"""

from typing import Any

import numpy as np
from numba.core import types

from fastml._kernels.rows import Array, Matrix, prefetch_row, row_span, to_index
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    convert,
    fma,
    gather,
    lanes,
    load,
    load_as,
    load_first,
    mask_bits,
    peek,
    poke,
    prefetch,
    splat,
    store,
    total,
    zeros,
)
from fastml._runtime.simd_single import single
from fastml._runtime.vector import Vector


@kernel
def shuffle_rows(rows: Array, seed: int, order: Array) -> None:
    """Fill `order` with `rows` by the inside-out Fisher-Yates shuffle, drawing from SplitMix64."""
    state, half = np.uint64(seed), np.uint64(32)
    for i in range(len(rows)):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        j = np.intp(((bits >> half) * np.uint64(i + 1)) >> half)
        poke(order, i, peek(order, j))
        poke(order, j, peek(rows, i))


def fetch_row(X: Matrix, i: int, later: int) -> None:
    """Start reading row i, and what it takes to find the row `later`."""
    raise NotImplementedError("Only kernels can call this.")


def score_row(
    X: Matrix, i: int, weights: Array, outputs: Array, n_outputs: int, scores: Array
) -> float:
    """Set `scores` to the products of row i with the active outputs; return its squared norm."""
    raise NotImplementedError("Only kernels can call this.")


def add_row(X: Matrix, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    """Add ``steps[k]`` times row i to the weights of each output k."""
    raise NotImplementedError("Only kernels can call this.")


@inline
def _dot(X: Array, i: int, weights: Array, k: int) -> tuple[float, float]:
    """Row i times output k, and times itself."""
    depth, n = X.shape[1], lanes(weights)
    row, first, f = i * depth, k * weights.shape[1], 0
    even = odd = even_norm = odd_norm = zeros(weights, 1)
    while f + 2 * n <= depth:
        a, b = load_as(even, X, row + f), load_as(even, X, row + f + n)
        even, even_norm = fma(a, load(weights, first + f), even), fma(a, a, even_norm)
        odd, odd_norm = fma(b, load(weights, first + f + n), odd), fma(b, b, odd_norm)
        f += 2 * n
    if f + n <= depth:
        a = load_as(even, X, row + f)
        even, even_norm = fma(a, load(weights, first + f), even), fma(a, a, even_norm)
        f += n
    if f < depth:
        b = load_first(even, X, row + f, depth - f)
        odd, odd_norm = fma(b, load(weights, first + f), odd), fma(b, b, odd_norm)
    return total(even + odd), total(even_norm + odd_norm)


def _fetch_dense(X: Any, i: int, later: int) -> None:
    prefetch_row(X, i, X.shape[1] + 1)


def _score_dense(
    X: Any, i: int, weights: Array, outputs: Array, n_outputs: int, scores: Array
) -> float:
    norm = 0.0
    for k in range(n_outputs):
        if n_outputs == 1 or peek(outputs, k).active:
            score, norm = _dot(X, i, weights, k)
            poke(scores, k, score)
    return norm


def _add_dense(X: Any, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    depth, n = X.shape[1], lanes(weights)
    whole, row = depth & -n, i * depth
    for k in range(n_outputs):
        # A short row of one output is cheaper to add with a step of 0 than to branch around.
        if (n_outputs > 1 or depth > 128) and peek(steps, k) == 0:
            continue
        step, first = splat(zeros(weights, 1), peek(steps, k)), k * weights.shape[1]
        for f in range(0, whole, n):
            moved = fma(step, load_as(step, X, row + f), load(weights, first + f))
            store(weights, first + f, moved)
        if whole < depth:
            last = load_first(step, X, row + whole, depth - whole)
            store(weights, first + whole, fma(step, last, load(weights, first + whole)))


@inline
def _gather_one(X: Any, i: int, weights: Array) -> tuple[float, float]:
    """Row i times a lone output, and times itself."""
    at, stop = row_span(X, i)
    sums = norm = zeros(weights, 2)
    like = convert(sums, X.indices)
    while at + lanes(sums) < stop:
        x, columns = load_as(sums, X.data, at), load_as(like, X.indices, at)
        sums, norm = fma(x, gather(weights, columns), sums), fma(x, x, norm)
        at += lanes(sums)
    x, columns = load_first(sums, X.data, at, stop - at), load_first(like, X.indices, at, stop - at)
    return total(fma(x, gather(weights, columns), sums)), total(fma(x, x, norm))


@inline
def _gather_several(X: Any, i: int, weights: Array, k: int) -> tuple[Vector, float]:
    """Row i times the outputs from k that fill a register, and times itself."""
    (at, stop), width = row_span(X, i), weights.shape[1]
    even = odd = zeros(weights, 1)
    even_norm = odd_norm = 0.0
    while at + 1 < stop:
        a, b = np.float64(peek(X.data, at)), np.float64(peek(X.data, at + 1))
        even = fma(a, load(weights, peek(X.indices, at) * width + k), even)
        odd = fma(b, load(weights, peek(X.indices, at + 1) * width + k), odd)
        even_norm += a * a
        odd_norm += b * b
        at += 2
    if at < stop:
        a = np.float64(peek(X.data, at))
        even = fma(a, load(weights, peek(X.indices, at) * width + k), even)
        even_norm += a * a
    return even + odd, even_norm + odd_norm


@inline
def _scatter(X: Any, i: int, weights: Array, k: int, width: int, step: Vector) -> None:
    start, stop = row_span(X, i)
    for at in range(start, stop):
        place = peek(X.indices, at) * width + k
        store(weights, place, fma(peek(X.data, at), step, load_as(step, weights, place)))


def _fetch_sparse(X: Any, i: int, later: int) -> None:
    prefetch(X.indptr, later)
    start, stop = row_span(X, i)
    for at in range(start, stop + 15, 16):
        prefetch(X.indices, at)
        prefetch(X.data, at)
        if X.data.itemsize == 8:
            prefetch(X.data, at + 8)


def _score_sparse(
    X: Any, i: int, weights: Array, outputs: Array, n_outputs: int, scores: Array
) -> float:
    width, norm = weights.shape[1], 0.0
    if width == 1:
        score, norm = _gather_one(X, i, weights)
        poke(scores, 0, score)
        return norm
    for k in range(0, width, lanes(weights)):
        several, norm = _gather_several(X, i, weights, k)
        store(scores, k, several)
    return norm


def _add_sparse(X: Any, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    width = weights.shape[1]
    if width == 1:
        if peek(steps, 0) != 0:
            _scatter(X, i, weights, 0, to_index(1), single(peek(steps, 0)))
        return
    for k in range(0, width, lanes(weights)):
        if mask_bits(load(steps, k) != 0.0):
            _scatter(X, i, weights, k, width, load(steps, k))


@specialise(fetch_row)
def _(X: Any, i: Any, later: Any) -> Any:
    return _fetch_dense if isinstance(X, types.Array) else _fetch_sparse


@specialise(score_row)
def _(X: Any, i: Any, weights: Any, outputs: Any, n_outputs: Any, scores: Any) -> Any:
    return _score_dense if isinstance(X, types.Array) else _score_sparse


@specialise(add_row)
def _(X: Any, i: Any, weights: Any, n_outputs: Any, steps: Any) -> Any:
    return _add_dense if isinstance(X, types.Array) else _add_sparse
