"""Scaled forward-backward recursions (Rabiner), with one stretch of the data in each lane.

Arrays are (steps, states, width), and know nothing of emissions. `FLOOR` is added to every forward
term, so that no path is lost to underflow. The backward pass sums the share of the likelihood
that the floor invented: where that is below rounding, the result is exact.
"""

from typing import NamedTuple

from fastml._kernels.gaussian import TILE, add_to, outer_tile
from fastml._kernels.pairwise import PANEL_REGISTERS
from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    fma,
    lanes,
    largest,
    load_as,
    minimum,
    peek,
    poke,
    store,
    total,
    where,
    zeros,
)
from fastml._runtime.simd_math import log

FLOOR = 1e-200
CONTINUES, BEGINS, OUTSIDE = 0, 1, 2  # marks of a step; one outside the data begins a sequence too
_BATCH_STEPS = 32
_LARGEST_PRODUCT = 1e100  # one more scale, at most 1 / FLOOR, cannot overflow it


class Lattice(NamedTuple):
    likelihoods: Array  # of each step's observation; the backward pass leaves the arrivals here
    offsets: Array  # (steps, width): the log of the factor that was divided out of them
    filtered: Array  # row t + 1 is P(state at t | observations up to t)
    scales: Array  # (steps, width): one over each step's normalising sum
    posteriors: Array
    message: Array  # (states padded to a tile, width)


@inline
def _propagate(source: Array, first: int, matrix: Array, message: Array) -> None:
    """``message = source[first:] @ matrix`` in every lane. Columns are padded to a tile."""
    (k, columns), width = matrix.shape, message.shape[1]
    for j in range(0, columns, TILE):
        tile = outer_tile(source, first, width, matrix, j, columns, k)
        for r in range(TILE):
            store(message, (j + r) * width, tile[r])


@kernel
def forward(
    initial: Array, transitions: Array, marks: Array, lattice: Lattice, start: int, stop: int
) -> None:
    likelihoods, _, filtered, scales, _, message = lattice
    zero = zeros(filtered, PANEL_REGISTERS)
    k, width = len(initial), lanes(zero)
    for t in range(start, stop):
        here, after = t * k * width, (t + 1) * k * width
        continues, mass = load_as(zero, marks, t * width) == CONTINUES, zero
        _propagate(filtered, here, transitions, message)
        for j in range(k):
            prior = where(continues, load_as(zero, message, j * width), peek(initial, j))
            term = fma(prior, load_as(zero, likelihoods, here + j * width), FLOOR)
            store(message, j * width, term)
            mass += term
        scale = 1.0 / mass
        store(scales, t * width, scale)
        for j in range(k):
            store(filtered, after + j * width, load_as(zero, message, j * width) * scale)


@kernel
def backward(
    transposed: Array, marks: Array, lattice: Lattice, sums: Array, start: int, stop: int
) -> None:
    """Carry `message` from step stop - 1 back to start - 1.

    `sums` has a row of lanes for each state's starts, then one for the log-likelihood and one for
    the share that the floor invented.
    """
    arrivals, offsets, filtered, scales, posteriors, message = lattice
    zero = zeros(filtered, PANEL_REGISTERS)
    k, width, product = len(transposed), lanes(zero), zero + 1.0
    for t in range(stop - 1, start - 1, -1):
        here, after = t * k * width, (t + 1) * k * width
        mark, scale = load_as(zero, marks, t * width), load_as(zero, scales, t * width)
        continues, inside, futures = mark == CONTINUES, mark != OUTSIDE, zero
        for j in range(k):
            future, at = load_as(zero, message, j * width), j * width
            posterior = where(inside, load_as(zero, filtered, after + at) * future, 0.0)
            store(posteriors, here + at, posterior)
            add_to(sums, at, where(continues, 0.0, posterior))
            arrival = load_as(zero, arrivals, here + at) * scale * future
            store(arrivals, here + at, where(continues, arrival, 0.0))
            futures += future
        add_to(sums, k * width, where(inside, load_as(zero, offsets, t * width), 0.0))
        product *= where(inside, scale, 1.0)  # one logarithm serves many steps
        if t == start or largest(product) > _LARGEST_PRODUCT:
            add_to(sums, k * width, 0.0 - log(product))
            product = zero + 1.0
        add_to(sums, (k + 1) * width, where(inside, scale * FLOOR * futures, 0.0))
        _propagate(arrivals, here, transposed, message)
        for j in range(k):
            store(message, j * width, where(continues, load_as(zero, message, j * width), 1.0))


@kernel
def add_crossings(lattice: Lattice, crossings: Array, start: int, stop: int) -> None:
    """Add filtered x arrivals; times the transition matrix, that is the expected transitions."""
    arrivals, filtered = lattice.likelihoods, lattice.filtered
    zero = zeros(filtered, PANEL_REGISTERS)
    (k, columns), width = crossings.shape, lanes(zero)
    for first in range(start, stop, _BATCH_STEPS):
        for j in range(0, k, TILE):
            j1, j2, j3 = minimum(j + 1, k - 1), minimum(j + 2, k - 1), minimum(j + 3, k - 1)
            for i in range(k):
                a0 = a1 = a2 = a3 = zero
                for t in range(first, minimum(first + _BATCH_STEPS, stop)):
                    source = load_as(zero, filtered, (t * k + i) * width)
                    a0 = fma(source, load_as(zero, arrivals, (t * k + j) * width), a0)
                    a1 = fma(source, load_as(zero, arrivals, (t * k + j1) * width), a1)
                    a2 = fma(source, load_as(zero, arrivals, (t * k + j2) * width), a2)
                    a3 = fma(source, load_as(zero, arrivals, (t * k + j3) * width), a3)
                tile, at = (total(a0), total(a1), total(a2), total(a3)), i * columns + j
                for r in range(TILE):
                    poke(crossings, at + r, peek(crossings, at + r) + tile[r])


@kernel
def look_up_symbols(
    symbols: Array, rows: Array, table: Array, places: Array, likelihoods: Array
) -> None:
    """`table` is (1 + symbols, states), its first row for the symbol -1. `places` is scratch."""
    k, width = table.shape[1], lanes(zeros(table, PANEL_REGISTERS))
    for t in range(len(rows) // width):
        for r in range(width):
            poke(places, r, (peek(symbols, peek(rows, t * width + r)) + 1) * k)
        for j in range(k):
            for r in range(width):
                poke(likelihoods, (t * k + j) * width + r, peek(table, peek(places, r) + j))


@kernel
def count_symbols(
    symbols: Array, rows: Array, posteriors: Array, places: Array, counts: Array
) -> None:
    k, width = counts.shape[1], lanes(zeros(counts, PANEL_REGISTERS))
    for t in range(len(rows) // width):
        for r in range(width):
            poke(places, r, (peek(symbols, peek(rows, t * width + r)) + 1) * k)
        for j in range(k):
            for r in range(width):
                at, share = peek(places, r) + j, peek(posteriors, (t * k + j) * width + r)
                poke(counts, at, peek(counts, at) + share)
