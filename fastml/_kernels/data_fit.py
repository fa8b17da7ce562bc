"""The weighted loss of a linear model's scores, with its derivatives.

Arrays with an entry for each row are padded with weightless entries to whole vectors.
"""

import numpy as np

from fastml._kernels.linear import row_dot
from fastml._kernels.losses import Loss, evaluate, softmax_loss
from fastml._kernels.pairwise import PANEL_REGISTERS, TILE_ROWS, dot_tile
from fastml._kernels.products import add_row
from fastml._kernels.rows import Array, Matrix, to_index
from fastml._runtime.jit import inline, kernel
from fastml._runtime.simd import (
    convert,
    fma,
    lanes,
    load,
    load_as,
    peek,
    poke,
    prefetch,
    store,
    total,
    where,
    zeros,
)


@kernel
def single_output_losses(
    loss: Loss, targets: Array, weights: Array, curvatures: Array, scores: Array, first: int,
    count: int,
) -> float:  # fmt: skip
    """The loss of so many rows from `first`, NaN if a score is not finite. Scores become slopes."""
    sums = zeros(np.float64, 1)
    for i in range(0, count, lanes(sums)):
        weight, score = load(weights, first + i), load(scores, i)
        value, slope, curvature = evaluate(loss, load(targets, first + i), score)
        store(scores, i, weight * slope)
        store(curvatures, first + i, weight * curvature)
        sums += weight * value + 0.0 * score
    return total(sums)


@kernel
def single_output_pass(
    X: Matrix, theta: Array, loss: Loss, targets: Array, weights: Array, curvatures: Array,
    run: Array, gradient: Array, start: int, stop: int,
) -> float:  # fmt: skip
    """Loss and gradient, in runs of rows so short that the second reading is from cache."""
    width, result = X.shape[1], 0.0
    for first in range(start, stop, len(run)):
        count = min(len(run), stop - first)
        for i in range(count):
            poke(run, i, row_dot(X, first + i, theta, to_index(0)) + peek(theta, width))
        result += single_output_losses(loss, targets, weights, curvatures, run, first, count)
        slopes = 0.0
        for i in range(count):
            if peek(run, i) != 0:
                add_row(X, first + i, peek(run, i), gradient, len(run) * width)
                slopes += peek(run, i)
        gradient[width, 0] += slopes
    return result


@kernel
def softmax_losses(
    codes: Array, weights: Array, probabilities: Array, scores: Array, first: int, count: int
) -> float:
    """The loss of so many rows from `first`. Their scores, class by class, become slopes."""
    sums, stride = zeros(np.float64, 1), scores.shape[1]
    for i in range(0, count, lanes(sums)):
        code, weight = load(codes, first + i), load(weights, first + i)
        sums = fma(weight, softmax_loss(code, scores, i, stride, len(scores), False), sums)
        for k in range(len(scores)):
            slope = load(scores, k * stride + i)
            own = where(code == k, slope + 1.0, slope)
            store(probabilities, k * probabilities.shape[1] + first + i, own)
            store(scores, k * stride + i, weight * slope)
    return total(sums)


@inline
def _add_products(X: Array, first: int, count: int, tiles: Array, panel: int, out: Array) -> None:
    """``out[panel] += X[rows].T @ tiles[panel]``, six features at a time; `out` has spare rows."""
    depth, zero = X.shape[1], zeros(tiles, PANEL_REGISTERS)
    width = lanes(zero)
    for f in range(0, depth, TILE_ROWS):
        a0 = a1 = a2 = a3 = a4 = a5 = zero
        last = depth - 1 - f
        for i in range(count):
            b = load_as(zero, tiles, (panel * tiles.shape[1] + TILE_ROWS + i) * width)
            at = (first + i) * depth + f
            prefetch(X, at + count * depth)
            a0 = fma(peek(X, at), b, a0)
            a1 = fma(peek(X, at + min(1, last)), b, a1)
            a2 = fma(peek(X, at + min(2, last)), b, a2)
            a3 = fma(peek(X, at + min(3, last)), b, a3)
            a4 = fma(peek(X, at + min(4, last)), b, a4)
            a5 = fma(peek(X, at + min(5, last)), b, a5)
        sums = a0, a1, a2, a3, a4, a5
        for r in range(TILE_ROWS):
            wide, at = convert(sums[r], out), (panel * out.shape[1] + f + r) * width
            store(out, at, load_as(wide, out, at) + wide)


@kernel
def softmax_pass(
    X: Array, panels: Array, intercepts: Array, codes: Array, weights: Array, probabilities: Array,
    tiles: Array, scores: Array, gradient: Array, slopes: Array, start: int, stop: int,
) -> float:  # fmt: skip
    """`single_output_pass` for a softmax with classes in panels. X is dense, of six rows or more.

    `tiles` holds a run's scores, then slopes, in the panels' type, with a spare tile at each end.
    """
    result, zero = 0.0, zeros(panels, PANEL_REGISTERS)
    width, run = lanes(zero), scores.shape[1]
    for first in range(start, stop, run):
        count = min(run, stop - first)
        for panel in range(len(panels)):
            for fresh in range(first, first + count, TILE_ROWS):
                row = min(fresh, len(X) - TILE_ROWS)
                sums = dot_tile(X, row, panels, panel, (zero, zero, zero, zero, zero, zero))
                at = panel * tiles.shape[1] + TILE_ROWS + row - first
                for r in range(TILE_ROWS):
                    store(tiles, (at + r) * width, sums[r])
        for k in range(len(scores)):
            at = (k // width * tiles.shape[1] + TILE_ROWS) * width + k % width
            for i in range(count):
                poke(scores, k * run + i, peek(tiles, at + i * width) + peek(intercepts, k))
        result += softmax_losses(codes, weights, probabilities, scores, first, count)
        for k in range(len(scores)):
            at, slope = (k // width * tiles.shape[1] + TILE_ROWS) * width + k % width, 0.0
            for i in range(count):
                poke(tiles, at + i * width, peek(scores, k * run + i))
                slope += peek(scores, k * run + i)
            slopes[k] += slope
        for panel in range(len(panels)):
            _add_products(X, first, count, tiles, panel, gradient)
    return result


@kernel
def draw_evenly(masses: Array, share: float, rows: Array) -> int:
    """Draw a row each time the masses, none counted above `share`, add up to that much more."""
    count, held = 0, share / 2
    for i in range(len(masses)):
        held += min(peek(masses, i), share)
        if held > share and count < len(rows):
            poke(rows, count, i)
            count, held = count + 1, held - share
    return count
