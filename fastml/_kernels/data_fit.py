"""The weighted loss of a linear model's scores, with its derivatives.

Arrays with an entry for each row are padded with weightless entries to whole vectors.
"""

import numpy as np

from fastml._kernels.design import add_row
from fastml._kernels.linear import row_dot
from fastml._kernels.losses import Loss, evaluate, softmax_loss
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.jit import kernel
from fastml._runtime.simd import fma, lanes, load, peek, poke, store, total, where, zeros


@kernel
def single_output_pass(
    X: Matrix, theta: Array, loss: Loss, targets: Array, weights: Array, curvatures: Array,
    run: Array, gradient: Array, start: int, stop: int,
) -> float:  # fmt: skip
    """Loss and gradient, in runs of rows so short that the second reading is from cache.

    The loss is NaN if any score is not finite.
    """
    width, sums = X.shape[1], zeros(np.float64, 1)
    for first in range(start, stop, len(run)):
        count = min(len(run), stop - first)
        for i in range(count):
            poke(run, i, row_dot(X, first + i, theta, 0) + peek(theta, width))
        for i in range(0, count, lanes(sums)):
            weight, score = load(weights, first + i), load(run, i)
            value, slope, curvature = evaluate(loss, load(targets, first + i), score)
            store(run, i, weight * slope)
            store(curvatures, first + i, weight * curvature)
            sums += weight * value + 0.0 * score
        slopes = 0.0
        for i in range(count):
            if peek(run, i) != 0:
                add_row(X, first + i, peek(run, i), gradient, len(run) * width)
                slopes += peek(run, i)
        gradient[width, 0] += slopes
    return total(sums)


@kernel
def softmax_losses(
    codes: Array, weights: Array, probabilities: Array, scores: Array, first: int
) -> float:
    """The loss of the rows from `first`. Their scores, a row per class, become weighted slopes."""
    sums, count = zeros(np.float64, 1), scores.shape[1]
    for i in range(0, count, lanes(sums)):
        code, weight = load(codes, first + i), load(weights, first + i)
        sums = fma(weight, softmax_loss(code, scores, i, count, len(scores), False), sums)
        for k in range(len(scores)):
            slope = load(scores, k * count + i)
            own = where(code == k, slope + 1.0, slope)
            store(probabilities, k * probabilities.shape[1] + first + i, own)
            store(scores, k * count + i, weight * slope)
    return total(sums)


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
