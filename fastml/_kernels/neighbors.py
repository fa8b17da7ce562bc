"""What a search has found so far. Each method filters in its own way, then calls `offer`."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.distances import COSINE, row_distance
from fastml._kernels.rows import Array, Matrix, column_at, row_span, values
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import lanes, load, lowest_bit, mask_bits, peek, poke

PAIR_BITS = 32


class Found(NamedTuple):
    """For each query a max-heap of (distance, index), or one fixed radius and a list of pairs."""

    distances: Array  # (queries, k); column 0 holds the largest distance still wanted
    indices: Array
    pairs: Array  # query << PAIR_BITS | index; empty unless the search is by radius
    pair_distances: Array
    n_pairs: Array  # one counter, which runs on when the lists are full


@inline
def farthest(found: Found, query: int) -> float:
    return float(peek(found.distances, query * found.distances.shape[1]))


@inline
def reach(found: Found, query: int, p: float) -> float:
    """A bound, safe from rounding, on the Minkowski distance (for COSINE, chord) still wanted."""
    distance = farthest(found, query)
    return float((np.sqrt(2 * distance) if p == COSINE else distance) * (1 + 1e-9))


@inline
def _after(distance: float, index: int, other: float, other_index: int) -> bool:
    return (distance > other) | ((distance == other) & (index > other_index))


@inline
def _replace_top(found: Found, base: int, size: int, distance: float, index: int) -> None:
    distances, indices, at = found.distances, found.indices, 0
    while 2 * at + 1 < size:
        left, right = base + 2 * at + 1, base + min(2 * at + 2, size - 1)
        child = left + _after(
            peek(distances, right), peek(indices, right), peek(distances, left), peek(indices, left)
        )
        if not _after(peek(distances, child), peek(indices, child), distance, index):
            break
        poke(distances, base + at, peek(distances, child))
        poke(indices, base + at, peek(indices, child))
        at = child - base
    poke(distances, base + at, distance)
    poke(indices, base + at, index)


@inline
def offer(found: Found, query: int, distance: float, index: int) -> None:
    k = found.distances.shape[1]
    if len(found.pairs) == 0:
        if _after(farthest(found, query), peek(found.indices, query * k), distance, index):
            _replace_top(found, query * k, k, distance, index)
    elif distance <= farthest(found, query):
        at = peek(found.n_pairs, 0)
        poke(found.n_pairs, 0, at + 1)
        if at < len(found.pairs):
            poke(found.pairs, at, query << PAIR_BITS | index)
            poke(found.pair_distances, at, distance)


@kernel
def sort_heaps(found: Found) -> None:
    """Heapsort: nearest first, and equals by index."""
    k = found.distances.shape[1]
    for base in range(0, found.distances.size, k):
        for size in range(k - 1, 0, -1):
            distance, index = peek(found.distances, base + size), peek(found.indices, base + size)
            poke(found.distances, base + size, peek(found.distances, base))
            poke(found.indices, base + size, peek(found.indices, base))
            _replace_top(found, base, size, distance, index)


@kernel
def offer_rows(distances: Matrix, first: int, found: Found) -> None:
    """Offer every stored distance; row 0 belongs to query `first`."""
    for i in range(distances.shape[0]):
        start, stop = row_span(distances, i)
        for position in range(start, stop):
            distance = np.float64(peek(values(distances), position))
            if distance <= farthest(found, first + i):
                offer(found, first + i, distance, column_at(distances, start, position))


@kernel
def recheck_rows(
    estimates: Array, slack: float, queries: Matrix, first: int, stop: int, X: Matrix, p: float,
    found: Found,
) -> None:  # fmt: skip
    """Offer the true distance wherever an estimate, at most `slack` times too large, is in reach.

    `estimates` is flat, with a row for each query from first to stop, and a register of padding.
    """
    n, width = X.shape[0], lanes(estimates)
    for query in range(first, stop):
        limit = reach(found, query, p) * slack
        for column in range(0, n, width):
            near = load(estimates, (query - first) * n + column) <= limit
            bits = mask_bits(near) & ((1 << min(width, n - column)) - 1)
            while bits:
                j = column + lowest_bit(bits)
                bits &= bits - 1
                offer(found, query, row_distance(queries, query, X, j, p), j)
                limit = reach(found, query, p) * slack
