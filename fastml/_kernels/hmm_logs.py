"""Viterbi and forward-backward in log space, where nothing underflows. States lie across lanes.

The lattice is (steps, states) and `transitions` is (states, states), in logs, with columns padded
to whole registers by minus infinity. `begins` marks the first step of each sequence.
"""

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
    splat,
    store,
    total,
    zeros,
)
from fastml._runtime.simd_math import exp, log
from fastml._runtime.vector import Vector


@inline
def _best_arrival(lattice: Array, before: int, transitions: Array, j: int) -> Vector:
    """The likeliest way into each of the states from j on."""
    k, columns = transitions.shape
    top = load(transitions, j) + peek(lattice, before)
    for i in range(1, k):
        top = maximum(load(transitions, i * columns + j) + peek(lattice, before + i), top)
    return top


@kernel
def forward_in_logs(
    initial: Array, transitions: Array, begins: Array, best_only: bool, lattice: Array,
    shifts: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Turn log-likelihoods into forward or Viterbi terms, less each step's greatest, its shift."""
    zero = zeros(lattice, 1)
    (k, columns), width = transitions.shape, lanes(zero)
    for t in range(start, stop):
        here, before, peak = t * columns, (t - 1) * columns, splat(zero, 2 * LOWEST)
        for j in range(0, columns, width):
            prior = load(initial, j)
            if not peek(begins, t):
                prior = _best_arrival(lattice, before, transitions, j)
                if not best_only:
                    top, mass = maximum(prior, LOWEST), zero
                    for i in range(k):
                        way = load(transitions, i * columns + j) + peek(lattice, before + i)
                        mass += exp(way - top)
                    prior = top + log(mass)
            term = prior + load(lattice, here + j)
            store(lattice, here + j, term)
            peak = maximum(term, peak)
        shift = largest(peak)
        poke(shifts, t, shift)
        for j in range(0, columns, width):
            store(lattice, here + j, load(lattice, here + j) - max(shift, LOWEST))


@kernel
def smooth(
    transitions: Array, begins: Array, lattice: Array, ways: Array, counts: Array, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Turn forward terms into posteriors, last step first, and count the expected transitions.

    Each sequence's last row already holds its posterior. `ways` is scratch like `transitions`.
    """
    (k, columns), width = transitions.shape, lanes(lattice)
    for t in range(stop - 1, start - 1, -1):
        if peek(begins, t):
            continue
        before = (t - 1) * columns
        for j in range(0, columns, width):
            top = maximum(_best_arrival(lattice, before, transitions, j), LOWEST)
            mass = zeros(lattice, 1)
            for i in range(k):
                way = exp(load(transitions, i * columns + j) + peek(lattice, before + i) - top)
                store(ways, i * columns + j, way)
                mass += way
            # Padding holds -inf, and a state that cannot be reached has no mass.
            share = maximum(load(lattice, t * columns + j), 0.0) / maximum(mass, 1.0)
            for i in range(k):
                store(ways, i * columns + j, load(ways, i * columns + j) * share)
        for i in range(k):
            leaving = zeros(lattice, 1)
            for at in range(i * columns, (i + 1) * columns, width):
                add_to(counts, at, load(ways, at))
                leaving += load(ways, at)
            poke(lattice, before + i, total(leaving))


@kernel
def trace_back(
    transitions: Array, begins: Array, lattice: Array, path: Array, start: int, stop: int
) -> None:
    """The best path through Viterbi terms, last step first; of equal states, the first."""
    k, columns = transitions.shape
    for t in range(stop - 1, start - 1, -1):
        last = t + 1 == len(path) or peek(begins, t + 1)
        following, best, top = 0 if last else peek(path, t + 1), 0, LOWEST
        for i in range(k):
            score = peek(lattice, t * columns + i)
            if not last:
                score += peek(transitions, i * columns + following)
            best, top = i if score > top else best, max(score, top)
        poke(path, t, best)
