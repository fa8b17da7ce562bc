"""Greedy k-means++ (Arthur and Vassilvitskii): what each candidate would gain, and taking one."""

import numpy as np

from fastml._kernels.centres import Centres, Scorer, exact_distance, score_error, score_panel
from fastml._kernels.rows import Array, Matrix, row_span, values
from fastml._runtime.jit import kernel
from fastml._runtime.simd import (
    convert,
    fma,
    load_as,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    peek,
    poke,
    prefetch,
    store,
)

TRUSTED_ERROR = 1e-2  # of a worst case that rounding seldom comes within a hundredth of


@kernel
def draw_rows(weights: Array, closest: Array, ends: Array, uniforms: Array, rows: Array) -> None:
    """Draw in proportion to weight times `closest`; `ends` is the chunks' cumulative potential."""
    chunk, whole = len(closest) // len(ends), peek(ends, len(ends) - 1)
    for t in range(len(uniforms)):
        target, mass, c = peek(uniforms, t) * whole, 0.0, 0
        while peek(ends, c) <= target and peek(ends, c) < whole:
            mass, c = peek(ends, c), c + 1
        i = c * chunk
        while mass <= target and i < (c + 1) * chunk:
            share = peek(weights, i) * peek(closest, i)
            if share > 0:
                mass += share
                poke(rows, t, i)
            i += 1


@kernel
def try_candidates(
    X: Matrix, rows: Array, candidates: Centres, scorer: Scorer, panel: Array, scores: Array,
    weights: Array, closest: Array, nearer: Array, gains: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Add to gains[t] the fall in potential with candidate t.

    `nearer[t, panel]` gets a bit for each row that t may be nearer to than its closest centre.
    """
    width, scale = scores.shape[1], scorer.scale * scorer.scale
    for first in range(start, stop, width):
        norms = score_panel(X, rows, first, stop, scorer, panel, scores)
        wide = convert(norms, np.float64)
        current = convert(load_as(wide, closest, first) * scale, norms)
        error, weight = score_error(current, norms, scorer), load_as(wide, weights, first)
        present = (1 << minimum(width, stop - first)) - 1
        untrusted = ~mask_bits(error < current * TRUSTED_ERROR)
        for t in range(len(gains)):
            score = load_as(norms, scores, t * width)
            flagged = ~mask_bits(score > current + error) & present
            poke(nearer, t * nearer.shape[1] + first // width, flagged)
            doubtful = flagged & untrusted
            while doubtful:
                r = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                gain = peek(closest, first + r) - exact_distance(X, first + r, candidates, t)
                gain = peek(weights, first + r) * maximum(gain, 0.0) * scale
                poke(gains, t * width + r, peek(gains, t * width + r) + gain)
                poke(scores, t * width + r, np.inf)
            fall = convert(maximum(current - load_as(norms, scores, t * width), 0), wide)
            store(gains, t * width, fma(fall, weight, load_as(wide, gains, t * width)))


@kernel(math="reordered")
def take_candidate(
    X: Matrix, candidates: Centres, chosen: int, nearer: Array, width: int, weights: Array,
    closest: Array, potential: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Renew `closest`, and the potential of each chunk of rows from start to stop."""
    chunk = len(closest) // len(potential)
    for c in range(start, stop):
        for panel in range(c * chunk // width, (c + 1) * chunk // width):
            upcoming = peek(nearer, panel + 2) if panel + 2 < len(nearer) else 0
            if upcoming:
                prefetch(values(X), row_span(X, (panel + 2) * width + lowest_bit(upcoming))[0])
            flagged = peek(nearer, panel)
            while flagged:
                i = panel * width + lowest_bit(flagged)
                flagged &= flagged - 1
                distance = exact_distance(X, i, candidates, chosen)
                poke(closest, i, minimum(peek(closest, i), distance))
        mass = 0.0
        for i in range(c * chunk, (c + 1) * chunk):
            mass += peek(weights, i) * peek(closest, i)
        poke(potential, c, mass)
