"""What a search has found so far. Each method filters in its own way, then calls `offer`."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.distances import COSINE, row_distance
from fastml._kernels.rows import Array, Matrix, column_at, row_span, values
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    lanes,
    largest,
    load_as,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    smallest,
    splat,
    store,
    total,
    where,
    zeros,
)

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
        left, right = base + 2 * at + 1, base + minimum(2 * at + 2, size - 1)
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


@inline
def consider(found: Found, queries: Matrix, query: int, X: Matrix, j: int, p: float) -> None:
    """Measure and offer row j, unless earlier copies of the query fill its heap already."""
    top = query * found.indices.shape[1]
    if farthest(found, query) > 0 or len(found.pairs) > 0 or j < peek(found.indices, top):
        offer(found, query, row_distance(queries, query, X, j, p), j)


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


class Estimates(NamedTuple):
    """Quick distances. That of a row at distance d is at most d * scale + slack, or its square."""

    values: Array  # flat, with two registers of padding
    minima: Array  # scratch space, as long as one query's values
    scale: float
    slack: float
    squared: bool


@inline
def estimate_limit(estimates: Estimates, found: Found, query: int, p: float) -> float:
    """The largest estimate that a row still wanted can have."""
    limit = reach(found, query, p) * estimates.scale + estimates.slack
    return limit * limit if estimates.squared else limit


@inline
def _promising(estimates: Estimates, at: int, n: int, k: int) -> float:
    """A value with a few more than k of n estimates below it: the k-th least of groups' minima."""
    like = zeros(estimates.values, 2)
    width, low, high = lanes(like), np.inf, -1.0
    groups = minimum(2 * k + width + 4, n) // width * width
    if groups <= k:
        return high
    for group in range(0, groups, width):
        least = splat(like, np.inf)
        for column in range(at + group, at + n - width + 1, groups):
            least = minimum(load_as(like, estimates.values, column), least)
        store(estimates.minima, group, least)
        low, high = minimum(smallest(least), low), maximum(largest(least), high)
    for _ in range(6):
        middle, below = (low + high) / 2, like
        for group in range(0, groups, width):
            below += where(load_as(like, estimates.minima, group) < middle, splat(like, 1), 0)
        enough = total(below) >= k
        low, high = low if enough else middle, middle if enough else high
    return high


@inline
def recheck_row(
    estimates: Estimates, at: int, n: int, queries: Matrix, query: int, X: Matrix, p: float,
    found: Found,
) -> None:  # fmt: skip
    """Offer those of X's first n rows whose estimates, from position `at`, are in reach.

    The most promising go first, so that few rows enter the heap only to leave it again.
    """
    like, limit = zeros(estimates.values, 2), estimate_limit(estimates, found, query, p)
    low, high = (
        -1.0,
        _promising(estimates, at, n, n if len(found.pairs) else found.indices.shape[1]),
    )
    if high < 0:
        high = np.inf
    while low < limit:
        bound = splat(like, minimum(high, limit))
        for column in range(0, n, lanes(like)):
            near = load_as(like, estimates.values, at + column)
            if not mask_bits(near <= bound):
                continue
            present = (1 << minimum(lanes(like), n - column)) - 1
            bits = mask_bits((near <= bound) & (near > low)) & present
            while bits:
                j = column + lowest_bit(bits)
                bits &= bits - 1
                consider(found, queries, query, X, j, p)
            limit = estimate_limit(estimates, found, query, p)
            bound = splat(like, minimum(high, limit))
        low, high = high, np.inf


@kernel
def recheck_rows(
    estimates: Estimates, queries: Matrix, first: int, stop: int, X: Matrix, p: float, found: Found
) -> None:
    """`recheck_row` for each query from first to stop, whose estimates lie end to end."""
    n = X.shape[0]
    for query in range(first, stop):
        recheck_row(estimates, (query - first) * n, n, queries, query, X, p, found)
