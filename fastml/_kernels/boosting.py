"""Weighted gradients and curvatures of all rows, for the next round of trees.

Scores, gradients and curvatures have a row for each tree of a round. Ranges of data rows are whole
vectors. Each kernel returns the weighted sum of the loss, and writes into `masses` the sums of
|gradient| and of curvature for each tree.
"""

from fastml._kernels.losses import LOG, Loss, evaluate_boosted, log_loss, softmax_loss
from fastml._kernels.rows import Array
from fastml._runtime.jit import kernel
from fastml._runtime.simd import absolute, lanes, load, poke, store, total, zeros


@kernel
def derive_single(
    loss: Loss, y: Array, weights: Array, scores: Array, gradients: Array, curvatures: Array,
    masses: Array, with_value: bool, start: int, stop: int,
) -> float:  # fmt: skip
    values = gradient_mass = curvature_mass = zeros(y, 1)
    for at in range(start, stop, lanes(y)):
        weight = load(weights, at)
        if loss.kind == LOG and not with_value:  # saves the logarithm
            _, gradient, curvature = log_loss(load(y, at), load(scores, at))
        else:
            value, gradient, curvature = evaluate_boosted(loss, load(y, at), load(scores, at))
            values += weight * value
        store(gradients, at, weight * gradient)
        store(curvatures, at, weight * curvature)
        gradient_mass += absolute(weight * gradient)
        curvature_mass += weight * curvature
    poke(masses, 0, total(gradient_mass))
    poke(masses, 1, total(curvature_mass))
    return total(values)


@kernel
def derive_softmax(
    loss: Loss, y: Array, weights: Array, scores: Array, gradients: Array, curvatures: Array,
    masses: Array, with_value: bool, start: int, stop: int,
) -> float:  # fmt: skip
    n_classes, stride = scores.shape
    values = zeros(y, 1)
    for at in range(start, stop, lanes(y)):
        for k in range(n_classes):
            store(gradients, k * stride + at, load(scores, k * stride + at))
        value = softmax_loss(load(y, at), gradients, at, stride, n_classes, False)
        values += load(weights, at) * value
    for k in range(n_classes):
        gradient_mass = curvature_mass = zeros(y, 1)
        for at in range(start, stop, lanes(y)):
            weight, gradient = load(weights, at), load(gradients, k * stride + at)
            size = absolute(gradient)
            store(gradients, k * stride + at, weight * gradient)
            store(curvatures, k * stride + at, weight * size * (1.0 - size))
            gradient_mass += weight * size
            curvature_mass += weight * size * (1.0 - size)
        poke(masses, 2 * k, total(gradient_mass))
        poke(masses, 2 * k + 1, total(curvature_mass))
    return total(values)
