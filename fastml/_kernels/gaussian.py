"""Gaussian densities and weighted deviations, in float64, for mixtures, HMMs and naive Bayes.

Rows lie across the lanes of panels (see `pairwise`), and scores likewise: (panels, components,
width). Everything is computed from ``x - mean``, so no offset can cause cancellation.
"""

from typing import NamedTuple

from fastml._kernels.pairwise import PANEL_REGISTERS
from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    fma,
    lanes,
    largest,
    load_as,
    load_first,
    maximum,
    minimum,
    peek,
    poke,
    prefetch,
    splat,
    store,
    total,
    transpose,
    where,
    zeros,
)
from fastml._runtime.simd_math import exp, log
from fastml._runtime.vector import Vector

TILE = 4  # vectors of two registers: eight accumulators hide the latency of both FMA units
LOWEST = -1e308  # stands in for a maximum of minus infinity, which cannot be subtracted
BATCH_PANELS = 16
_WIDE_REGISTERS = 2 * PANEL_REGISTERS
_NEGLIGIBLE = 2.0**-60  # of a component's weight


class Gaussians(NamedTuple):
    """Component j has the log density ``constants[j] - |(x - means[j]) @ factor|² / 2``."""

    means: Array
    # Diagonal: (components, features). Upper triangular: (components or 1, tiles, features, TILE).
    factors: Array
    constants: Array


@inline
def outer_tile(
    vectors: Array, first: int, step: int, scalars: Array, at: int, stride: int, count: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """The sum over i of ``vectors[first + i * step]`` times the four scalars at i's stride."""
    a0 = a1 = a2 = a3 = zeros(vectors, PANEL_REGISTERS)
    for i in range(count):
        vector, row = load_as(a0, vectors, first + i * step), at + i * stride
        a0 = fma(peek(scalars, row), vector, a0)
        a1 = fma(peek(scalars, row + 1), vector, a1)
        a2 = fma(peek(scalars, row + 2), vector, a2)
        a3 = fma(peek(scalars, row + 3), vector, a3)
    return a0, a1, a2, a3


@kernel
def fill_panels(X: Array, row_step: int, column_step: int, rows: Array, panels: Array) -> None:
    """Lay one of `rows` in each lane. X is flat; if column-major, its `rows` are consecutive."""
    d, side, zero = panels.shape[1], lanes(panels), zeros(panels, PANEL_REGISTERS)
    width = lanes(zero)
    for p in range(len(panels)):
        own, first = p * d * width, peek(rows, p * width)
        if column_step == 1 and d >= side:
            for square in range(PANEL_REGISTERS * ((d + side - 1) // side)):
                f, half = minimum((square >> 1) * side, d - side), (square & 1) * side
                for r in range(side):
                    source = peek(rows, p * width + half + r) * row_step + f
                    store(
                        panels, own + (f + r) * width + half, load_as(zeros(panels, 1), X, source)
                    )
                transpose(panels, own + f * width + half, width)
        elif column_step > 1 and peek(rows, p * width + width - 1) == first + width - 1:
            for f in range(d):
                prefetch(X, first + f * column_step + 4 * width)
                store(panels, own + f * width, load_as(zero, X, first + f * column_step))
        else:
            for f in range(d):
                for r in range(width):
                    value = peek(X, peek(rows, p * width + r) * row_step + f * column_step)
                    poke(panels, own + f * width + r, value)


@kernel
def spill_panels(scores: Array, panel_step: int, lane_step: int, out: Array) -> None:
    """Give each lane a row of `out`, as far as that has rows and both have columns."""
    (n_panels, k, width), (n_rows, columns) = scores.shape, out.shape
    for p in range(n_panels):
        for r in range(width):
            row = p * panel_step + r * lane_step
            for j in range(minimum(k, columns) if row < n_rows else 0):
                poke(out, row * columns + j, peek(scores, (p * k + j) * width + r))


@kernel
def diagonal_log_densities(panels: Array, gaussians: Gaussians, scores: Array) -> None:
    means, factors, constants = gaussians
    zero = zeros(panels, PANEL_REGISTERS)
    (k, d), width = means.shape, lanes(zero)
    for p in range(len(panels)):
        for j in range(0, k, 3):
            j1, j2 = minimum(j + 1, k - 1), minimum(j + 2, k - 1)  # or the last one again
            a0 = a1 = a2 = zero
            for f in range(d):
                x = load_as(zero, panels, (p * d + f) * width)
                y0 = (x - peek(means, j * d + f)) * peek(factors, j * d + f)
                y1 = (x - peek(means, j1 * d + f)) * peek(factors, j1 * d + f)
                y2 = (x - peek(means, j2 * d + f)) * peek(factors, j2 * d + f)
                a0, a1, a2 = fma(y0, y0, a0), fma(y1, y1, a1), fma(y2, y2, a2)
            store(scores, (p * k + j) * width, fma(a0, -0.5, peek(constants, j)))
            store(scores, (p * k + j1) * width, fma(a1, -0.5, peek(constants, j1)))
            store(scores, (p * k + j2) * width, fma(a2, -0.5, peek(constants, j2)))


@kernel
def full_log_densities(panels: Array, gaussians: Gaussians, centred: Array, scores: Array) -> None:
    """`centred` is scratch of one panel."""
    means, factors, constants = gaussians
    zero = zeros(panels, PANEL_REGISTERS)
    (k, d), width, tiles = means.shape, lanes(zero), factors.shape[1]
    for j in range(k):
        own = minimum(j, len(factors) - 1) * tiles
        for p in range(len(panels)):
            for f in range(d):
                x = load_as(zero, panels, (p * d + f) * width)
                store(centred, f * width, x - peek(means, j * d + f))
            squares = zero
            for tile in range(tiles):
                at, depth = (own + tile) * d * TILE, minimum((tile + 1) * TILE, d)
                y0, y1, y2, y3 = outer_tile(centred, 0, width, factors, at, TILE, depth)
                squares += fma(y0, y0, y1 * y1) + fma(y2, y2, y3 * y3)
            store(scores, (p * k + j) * width, fma(squares, -0.5, peek(constants, j)))


@kernel
def normalise_lanes(scores: Array, log_sums: Array) -> None:
    """Turn each lane's scores into probabilities, and keep its log-sum-exp."""
    zero = zeros(scores, PANEL_REGISTERS)
    k, width = scores.shape[1], lanes(zero)
    for first in range(0, len(scores), BATCH_PANELS):
        last = minimum(first + BATCH_PANELS, len(scores))
        for p in range(first, last):
            top = splat(zero, LOWEST)
            for at in range(p * k * width, (p + 1) * k * width, width):
                top = maximum(load_as(zero, scores, at), top)
            for at in range(p * k * width, (p + 1) * k * width, width):
                store(scores, at, load_as(zero, scores, at) - top)
            store(log_sums, p * width, top)
        # Twice the width at once hides the latency of the polynomial.
        start, stop, wide = first * k * width, last * k * width, zeros(scores, _WIDE_REGISTERS)
        for at in range(start, stop - width, 2 * width):
            store(scores, at, exp(load_as(wide, scores, at)))
        if (last - first) * k % 2:
            store(scores, stop - width, exp(load_as(zero, scores, stop - width)))
        for p in range(first, last):
            mass = zero
            for at in range(p * k * width, (p + 1) * k * width, width):
                mass += load_as(zero, scores, at)
            scale = 1.0 / mass
            for at in range(p * k * width, (p + 1) * k * width, width):
                store(scores, at, load_as(zero, scores, at) * scale)
            add_to(log_sums, p * width, log(mass))


@kernel
def best_in_lanes(scores: Array, labels: Array) -> None:
    """Each lane's greatest score; of equals, the first."""
    zero = zeros(scores, PANEL_REGISTERS)
    k, width = scores.shape[1], lanes(zero)
    for p in range(len(scores)):
        top, best = load_as(zero, scores, p * k * width), zero
        for j in range(1, k):
            score = load_as(zero, scores, (p * k + j) * width)
            best, top = where(score > top, j, best), maximum(score, top)
        store(labels, p * width, best)


@kernel
def add_deviations(
    X: Array, rows: Array, weights: Array, centres: Array, scratch: Array, chosen: Array,
    totals: Array,
) -> None:  # fmt: skip
    """Add each component's weighted deviations from its centre, skipping negligible weights.

    ``totals[j]`` has rows for the weight (in its first cell), the sums, the squares and, if there
    are more, the upper triangle of the products. Features lie across the lanes here, and what
    follows a row of X lands in the padding. `scratch` holds a batch's weights and, for products,
    two layers of (strips, batch, width): deviations and weighted ones.
    """
    zero = zeros(totals, PANEL_REGISTERS)
    d, width, (k, depth, padded) = X.shape[1], lanes(zero), totals.shape
    batch, strip = BATCH_PANELS * width, BATCH_PANELS * width * width
    layer = strip * (padded // width)
    for first in range(0, len(weights), BATCH_PANELS):
        last = minimum(first + BATCH_PANELS, len(weights))
        for j in range(k):
            own, mass, kept = j * depth * padded, zero, 0
            for p in range(first, last):
                mass += load_as(zero, weights, (p * k + j) * width)
            floor = _NEGLIGIBLE * maximum(largest(mass), peek(totals, own))
            poke(totals, own, peek(totals, own) + total(mass))
            for p in range(first, last):
                for r in range(width):
                    weight = peek(weights, (p * k + j) * width + r)
                    poke(chosen, kept, peek(rows, p * width + r) * d)
                    poke(scratch, kept, weight)
                    kept += weight > floor
            for f in range(0, padded if kept else 0, width):
                centre, at = load_as(zero, centres, j * padded + f), batch + f // width * strip
                sums = squares = zero
                for q in range(kept):
                    source = peek(chosen, q) + f
                    if f + width <= d or source + width <= X.size:
                        deviation = load_as(zero, X, source) - centre
                    else:
                        deviation = load_first(zero, X, source, d - f) - centre
                    weighted = deviation * peek(scratch, q)
                    sums, squares = sums + weighted, fma(weighted, deviation, squares)
                    if depth > 3:
                        store(scratch, at + q * width, deviation)
                        store(scratch, layer + at + q * width, weighted)
                add_to(totals, own + padded + f, sums)
                add_to(totals, own + 2 * padded + f, squares)
            for f in range(0, d if depth > 3 and kept else 0, TILE):
                left = batch + f // width * strip + f % width
                for column in range(f // width, padded // width):
                    right = batch + layer + column * strip
                    tile = outer_tile(scratch, right, width, scratch, left, width, kept)
                    for r in range(TILE):
                        add_to(totals, own + (3 + f + r) * padded + column * width, tile[r])


@kernel
def add_narrow_deviations(panels: Array, weights: Array, centres: Array, totals: Array) -> None:
    """`add_deviations` without products, for rows too short to be worth picking out."""
    zero = zeros(panels, PANEL_REGISTERS)
    d, width, (k, depth, padded) = panels.shape[1], lanes(zero), totals.shape
    for first in range(0, len(panels), BATCH_PANELS):
        last = minimum(first + BATCH_PANELS, len(panels))
        for j in range(k):
            own, mass = j * depth * padded, zero
            for p in range(first, last):
                mass += load_as(zero, weights, (p * k + j) * width)
            poke(totals, own, peek(totals, own) + total(mass))
            for f in range(0, d, 2):
                other = minimum(f + 1, d - 1)  # a repeated feature lands in the padding
                sums = squares = next_sums = next_squares = zero
                for p in range(first, last):
                    weight = load_as(zero, weights, (p * k + j) * width)
                    y = load_as(zero, panels, (p * d + f) * width) - peek(centres, j * padded + f)
                    z = load_as(zero, panels, (p * d + other) * width)
                    z -= peek(centres, j * padded + other)
                    sums, squares = sums + y * weight, fma(y * weight, y, squares)
                    next_sums, next_squares = (
                        next_sums + z * weight,
                        fma(z * weight, z, next_squares),
                    )
                found = total(sums), total(next_sums), total(squares), total(next_squares)
                for r in range(4):
                    at = own + (1 + r // 2) * padded + f + r % 2
                    poke(totals, at, peek(totals, at) + found[r])


@inline
def add_to(array: Array, offset: int, vector: Vector) -> None:
    store(array, offset, load_as(vector, array, offset) + vector)
