"""What SGD does with one row: fetch it, score it, and add it to the weights of several outputs.

Weights are float64, and their layout follows X. For dense rows it is (outputs, features), so that
an output which does not move costs no update. For sparse rows it is (features, outputs), so that a
stored value touches one stretch of memory. The last axis is padded to whole registers, except
for a lone sparse output. Either way an output's arithmetic does not depend on its neighbours.
"""

from typing import Any

import numpy as np
from numba.core import types

from fastml._kernels.rows import Array, Matrix, row_span
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    fma,
    lane,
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


def score_row(X: Matrix, i: int, weights: Array, outputs: Array, scores: Array) -> float:
    """Set `scores` to the products of row i with the active outputs; return its squared norm."""
    raise NotImplementedError("Only kernels can call this.")


def add_row(X: Matrix, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    """Add ``steps[k]`` times row i to the weights of each output k."""
    raise NotImplementedError("Only kernels can call this.")


@inline
def _dot(A: Array, a: int, B: Array, b: int, length: int) -> float:
    s0 = s1 = s2 = s3 = zeros(np.float64, 1)
    n = lanes(s0)
    whole = length & -(4 * n)
    for f in range(0, whole, 4 * n):
        s0 = fma(load_as(s0, A, a + f), load_as(s0, B, b + f), s0)
        s1 = fma(load_as(s0, A, a + f + n), load_as(s0, B, b + f + n), s1)
        s2 = fma(load_as(s0, A, a + f + 2 * n), load_as(s0, B, b + f + 2 * n), s2)
        s3 = fma(load_as(s0, A, a + f + 3 * n), load_as(s0, B, b + f + 3 * n), s3)
    f = whole
    while f + n <= length:
        s0, s1, s2, s3 = s1, s2, s3, fma(load_as(s0, A, a + f), load_as(s0, B, b + f), s0)
        f += n
    if f < length:
        s0 = fma(load_first(s0, A, a + f, length - f), load_first(s0, B, b + f, length - f), s0)
    return total((s0 + s1) + (s2 + s3))


def _fetch_dense(X: Any, i: int, later: int) -> None:
    start, stop = row_span(X, i)
    for at in range(start, stop, 64 // X.itemsize):
        prefetch(X, at)
    prefetch(X, stop - 1)


def _score_dense(X: Any, i: int, weights: Array, outputs: Array, scores: Array) -> float:
    depth = X.shape[1]
    for k in range(len(outputs)):
        if peek(outputs, k).active:
            poke(scores, k, _dot(X, i * depth, weights, k * weights.shape[1], depth))
    return _dot(X, i * depth, X, i * depth, depth)


def _add_dense(X: Any, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    depth, n = X.shape[1], lanes(weights)
    whole, row = depth & -n, i * depth
    for k in range(n_outputs):
        if peek(steps, k) == 0:
            continue
        step, first = splat(zeros(weights, 1), peek(steps, k)), k * weights.shape[1]
        for f in range(0, whole, n):
            moved = fma(step, load_as(step, X, row + f), load(weights, first + f))
            store(weights, first + f, moved)
        if whole < depth:
            last = load_first(step, X, row + whole, depth - whole)
            store(weights, first + whole, fma(step, last, load(weights, first + whole)))


@inline
def _gather(X: Any, i: int, weights: Array, k: int, width: int, zero: Vector) -> Any:
    """Row i times the outputs from k that fill a vector, and times itself."""
    at, stop = row_span(X, i)
    even, odd, even_norm, odd_norm = zero, zero, 0.0, 0.0
    while at + 1 < stop:
        a, b = np.float64(peek(X.data, at)), np.float64(peek(X.data, at + 1))
        even = fma(a, load_as(zero, weights, peek(X.indices, at) * width + k), even)
        odd = fma(b, load_as(zero, weights, peek(X.indices, at + 1) * width + k), odd)
        even_norm += a * a
        odd_norm += b * b
        at += 2
    if at < stop:
        a = np.float64(peek(X.data, at))
        even = fma(a, load_as(zero, weights, peek(X.indices, at) * width + k), even)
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


def _score_sparse(X: Any, i: int, weights: Array, outputs: Array, scores: Array) -> float:
    width, norm = weights.shape[1], 0.0
    if width == 1:
        score, norm = _gather(X, i, weights, 0, np.intp(1), single(0.0))
        poke(scores, 0, lane(score, 0))
        return norm
    for k in range(0, width, lanes(weights)):
        several, norm = _gather(X, i, weights, k, width, zeros(weights, 1))
        store(scores, k, several)
    return norm


def _add_sparse(X: Any, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    width = weights.shape[1]
    if width == 1:
        if peek(steps, 0) != 0:
            _scatter(X, i, weights, 0, np.intp(1), single(peek(steps, 0)))
        return
    for k in range(0, width, lanes(weights)):
        if mask_bits(load(steps, k) != 0.0):
            _scatter(X, i, weights, k, width, load(steps, k))


@specialise(fetch_row)
def _(X: Any, i: Any, later: Any) -> Any:
    return _fetch_dense if isinstance(X, types.Array) else _fetch_sparse


@specialise(score_row)
def _(X: Any, i: Any, weights: Any, outputs: Any, scores: Any) -> Any:
    return _score_dense if isinstance(X, types.Array) else _score_sparse


@specialise(add_row)
def _(X: Any, i: Any, weights: Any, n_outputs: Any, steps: Any) -> Any:
    return _add_dense if isinstance(X, types.Array) else _add_sparse
