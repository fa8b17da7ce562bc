"""What SGD does with one row: fetch it, score it, and add it to the weights of several outputs.

Weights are float64, and their layout follows X. For dense rows it is (outputs, features), so that
an output which does not move costs no update. For sparse rows it is (features, outputs), so that a
stored value touches one stretch of memory. Features are padded to pairs of registers, and several
sparse outputs to whole ones. Either way an output's arithmetic does not depend on its neighbours.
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
    single,
    splat,
    store,
    total,
    zeros,
)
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
    X: Matrix, i: int, soon: int, weights: Array, outputs: Array, several: int | None, scores: Array
) -> float:
    """Set `scores` to the products of row i with the active outputs; return its squared norm.

    A dense row `soon` is fetched on the way. `several` is None for a lone output.
    """
    raise NotImplementedError("Only kernels can call this.")


def add_row(X: Matrix, i: int, weights: Array, n_outputs: int, steps: Array) -> None:
    """Add ``steps[k]`` times row i to the weights of each output k."""
    raise NotImplementedError("Only kernels can call this.")


@inline
def _fetch_piece(X: Array, at: int, count: int) -> None:
    """Fetching a later row piece by piece, while this one is scored, hides the wait for memory."""
    for line in range(0, count, 8):
        prefetch(X, at + line)


@inline
def _dot(X: Array, i: int, soon: int, weights: Array, k: int) -> tuple[float, float]:
    """Row i times output k, and times itself."""
    depth, n = X.shape[1], lanes(weights)
    row, first, f = i * depth, k * weights.shape[1], 0
    even = odd = even_norm = odd_norm = zeros(weights, 1)
    while f + 2 * n <= depth:
        _fetch_piece(X, soon * depth + f, 2 * n)
        a, b = load_as(even, X, row + f), load_as(even, X, row + f + n)
        even, even_norm = fma(a, load(weights, first + f), even), fma(a, a, even_norm)
        odd, odd_norm = fma(b, load(weights, first + f + n), odd), fma(b, b, odd_norm)
        f += 2 * n
    _fetch_piece(X, soon * depth + f, 2 * n)
    prefetch(X, soon * depth + depth - 1)
    if f < depth:
        a = load_first(even, X, row + f, depth - f)
        even, even_norm = fma(a, load(weights, first + f), even), fma(a, a, even_norm)
    if f + n < depth:
        b = load_first(even, X, row + f + n, depth - f - n)
        odd, odd_norm = fma(b, load(weights, first + f + n), odd), fma(b, b, odd_norm)
    return total(even + odd), total(even_norm + odd_norm)


@inline
def _add_products(x: Vector, weights: Array, f: int, ks: Any, sums: Any) -> Any:
    width = weights.shape[1]
    return (
        fma(x, load_as(x, weights, ks[0] * width + f), sums[0]),
        fma(x, load_as(x, weights, ks[1] * width + f), sums[1]),
        fma(x, load_as(x, weights, ks[2] * width + f), sums[2]),
        fma(x, load_as(x, weights, ks[3] * width + f), sums[3]),
        fma(x, load_as(x, weights, ks[4] * width + f), sums[4]),
    )


@inline
def _five_dots(X: Array, i: int, soon: int, weights: Array, ks: Any, scores: Array) -> float:
    """`_dot`, bit for bit, for the outputs `ks`: as many as sixteen registers can serve."""
    norm, depth = zeros(weights, 2), X.shape[1]
    sums, whole = (norm, norm, norm, norm, norm), (depth - 1) & -lanes(norm)
    for f in range(0, whole, lanes(norm)):
        _fetch_piece(X, soon * depth + f, lanes(norm))
        x = load_as(norm, X, i * depth + f)
        sums, norm = _add_products(x, weights, f, ks, sums), fma(x, x, norm)
    _fetch_piece(X, soon * depth + whole, lanes(norm))
    prefetch(X, soon * depth + depth - 1)
    x = load_first(norm, X, i * depth + whole, depth - whole)
    sums = _add_products(x, weights, whole, ks, sums)
    for j in range(5):
        poke(scores, ks[j], total(sums[j]))
    return total(fma(x, x, norm))


@inline
def _next_active(outputs: Array, k: int) -> int:
    """The first active output after k, or k if there is none."""
    for later in range(k + 1, len(outputs)):
        if peek(outputs, later).active:
            return later
    return k


def _fetch_dense(X: Any, i: int, later: int) -> None:
    prefetch_row(X, i, X.shape[1] + 1)


def _score_dense(
    X: Any, i: int, soon: int, weights: Array, outputs: Array, several: int | None, scores: Array
) -> float:
    """Five active outputs at a time; a short last set repeats its last one."""
    done, norm = to_index(-1), 0.0
    for a in range(len(outputs)):
        if a <= done or not peek(outputs, a).active:
            continue
        b = _next_active(outputs, a)
        if b == a:
            score, norm = _dot(X, i, soon, weights, a)
            poke(scores, a, score)
            break
        c = _next_active(outputs, b)
        d = _next_active(outputs, c)
        done = _next_active(outputs, d)
        norm = _five_dots(X, i, soon, weights, (a, b, c, d, done), scores)
    return norm


def _score_dense_lone(
    X: Any, i: int, soon: int, weights: Array, outputs: Array, several: int | None, scores: Array
) -> float:
    score, norm = _dot(X, i, soon, weights, to_index(0))
    poke(scores, 0, score)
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
    X: Any, i: int, soon: int, weights: Array, outputs: Array, several: int | None, scores: Array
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
def _(X: Any, i: Any, soon: Any, weights: Any, outputs: Any, several: Any, scores: Any) -> Any:
    if not isinstance(X, types.Array):
        return _score_sparse
    return _score_dense_lone if isinstance(several, types.NoneType) else _score_dense


@specialise(add_row)
def _(X: Any, i: Any, weights: Any, n_outputs: Any, steps: Any) -> Any:
    return _add_dense if isinstance(X, types.Array) else _add_sparse
