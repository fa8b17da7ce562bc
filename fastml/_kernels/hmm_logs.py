"""Viterbi and forward-backward in log space, where nothing underflows. States lie across lanes.

The lattice is (steps, states), padded to whole registers by minus infinity. `table` has a row of
transitions for each state and then one of starts, padded by ones; `logs` are its logarithms, and
`ways` is scratch of its shape. `begins` marks the first step of each sequence.
"""

import math

from fastml._kernels.gaussian import LOWEST, add_to
from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    lanes,
    largest,
    load,
    maximum,
    peek,
    poke,
    smallest,
    splat,
    store,
    total,
    zeros,
)
from fastml._runtime.simd_math import exp, log
from fastml._runtime.vector import Vector

_DRIFT = 256.0
_LEAST_MASS = 1e-280  # a greater sum owes nothing to terms that underflow


@inline
def _best_arrival(lattice: Array, before: int, logs: Array, j: int) -> Vector:
    """The likeliest way into each of the states from j on."""
    top = load(logs, j) + peek(lattice, before)
    for i in range(1, len(logs) - 1):
        top = maximum(load(logs, i * logs.shape[1] + j) + peek(lattice, before + i), top)
    return top


@inline
def _exponentiate(lattice: Array, at: int, ways: Array) -> float:
    """Put the exponentials of a row of the lattice in the last row of `ways`, and sum them."""
    columns, mass = ways.shape[1], zeros(ways, 1)
    for j in range(0, columns, lanes(ways)):
        share = exp(load(lattice, at + j))
        store(ways, ways.size - columns + j, share)
        mass += share
    return total(mass)


@inline
def _arrivals(
    table: Array, logs: Array, lattice: Array, before: int, ways: Array, j: int
) -> tuple[Vector, Vector]:
    """Fill `ways` into the states from j on; give their sum, and the log of its unit.

    They are products with the `_exponentiate`d row, unless that leaves too little mass.
    """
    k, columns = len(table) - 1, table.shape[1]
    mass = unit = zeros(ways, 1)
    for i in range(k):
        way = load(table, i * columns + j) * peek(ways, k * columns + i)
        store(ways, i * columns + j, way)
        mass += way
    if smallest(mass) < _LEAST_MASS:
        mass, unit = unit, maximum(_best_arrival(lattice, before, logs, j), LOWEST)
        for i in range(k):
            way = exp(load(logs, i * columns + j) + peek(lattice, before + i) - unit)
            store(ways, i * columns + j, way)
            mass += way
    return mass, unit


@inline
def _lower(lattice: Array, at: int, peak: Vector) -> float:
    """Take a row's greatest term out of it, so that long sums keep their digits."""
    shift = largest(peak)
    for j in range(at, at + lattice.shape[1], lanes(lattice)):
        store(lattice, j, load(lattice, j) - maximum(shift, LOWEST))
    return shift


@kernel
def best_in_logs(logs: Array, begins: Array, lattice: Array, start: int, stop: int) -> float:
    """Turn log-likelihoods into Viterbi terms, and give these steps' part of the best score."""
    columns, score = logs.shape[1], 0.0
    for t in range(start, stop):
        here, peak = t * columns, splat(zeros(lattice, 1), -math.inf)
        for j in range(0, columns, lanes(lattice)):
            if peek(begins, t):
                prior = load(logs, logs.size - columns + j)
            else:
                prior = _best_arrival(lattice, here - columns, logs, j)
            term = prior + load(lattice, here + j)
            store(lattice, here + j, term)
            peak = maximum(term, peak)
        # Lowering is as slow as the step itself, and small terms lose no digits without it.
        if abs(largest(peak)) > _DRIFT or t + 1 == len(begins) or peek(begins, t + 1):
            score += _lower(lattice, here, peak)
    return score


@kernel
def trace_back(
    logs: Array, begins: Array, lattice: Array, path: Array, start: int, stop: int
) -> None:
    """The best path through Viterbi terms, last step first; of equal states, the first."""
    columns = logs.shape[1]
    for t in range(stop - 1, start - 1, -1):
        last = t + 1 == len(path) or peek(begins, t + 1)
        following, best, top = 0 if last else peek(path, t + 1), 0, LOWEST
        for i in range(len(logs) - 1):
            score = peek(lattice, t * columns + i)
            if not last:
                score += peek(logs, i * columns + following)
            best, top = i if score > top else best, maximum(score, top)
        poke(path, t, best)


@kernel
def forward_in_logs(
    table: Array, logs: Array, begins: Array, lattice: Array, ways: Array, start: int, stop: int
) -> float:
    """Turn log-likelihoods into forward terms, and give these steps' part of the likelihood.

    The last row of a sequence becomes its posterior. `ways` carries over between calls.
    """
    columns, score = logs.shape[1], 0.0
    starts = logs.size - columns
    for t in range(start, stop):
        here, peak = t * columns, splat(zeros(lattice, 1), -math.inf)
        for j in range(0, columns, lanes(lattice)):
            if peek(begins, t):
                prior = load(logs, starts + j)
            else:
                masses, unit = _arrivals(table, logs, lattice, here - columns, ways, j)
                prior = unit + log(masses)
            term = prior + load(lattice, here + j)
            store(lattice, here + j, term)
            peak = maximum(term, peak)
        score += _lower(lattice, here, peak)
        mass = _exponentiate(lattice, here, ways)
        if t + 1 == len(begins) or peek(begins, t + 1):
            score += math.log(mass)
            for j in range(0, columns, lanes(lattice)):
                store(lattice, here + j, load(ways, starts + j) / mass)
    return score


@kernel
def smooth(
    table: Array, logs: Array, begins: Array, lattice: Array, ways: Array, counts: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Turn forward terms into posteriors, last step first. `counts` is laid out like `table`."""
    k, columns, width = len(table) - 1, table.shape[1], lanes(lattice)
    for t in range(stop - 1, start - 1, -1):
        here, before = t * columns, (t - 1) * columns
        if peek(begins, t):
            for j in range(0, columns, width):
                add_to(counts, k * columns + j, maximum(load(lattice, here + j), 0.0))
            continue
        _exponentiate(lattice, before, ways)
        for j in range(0, columns, width):
            mass, _ = _arrivals(table, logs, lattice, before, ways, j)
            # Padding holds -inf, and a state that cannot be reached has no mass.
            share = maximum(load(lattice, here + j), 0.0) * (1.0 / maximum(mass, _LEAST_MASS))
            for i in range(k):
                store(ways, i * columns + j, load(ways, i * columns + j) * share)
        for i in range(k):
            leaving = zeros(lattice, 1)
            for at in range(i * columns, (i + 1) * columns, width):
                add_to(counts, at, load(ways, at))
                leaving += load(ways, at)
            poke(lattice, before + i, total(leaving))
