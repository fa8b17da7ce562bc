"""Weighted gradients and curvatures for the next round of trees, called from the grower's threads.

Both kernels have the arguments of `Derive` in boosting_types.pxi. `data` has a row of targets and
one of weights; `state` has scores, gradients and curvatures, each with a row for every tree of a
round. Rows are padded to whole vectors, with no weight. `totals` gets the weighted sum of the loss,
then for each tree the sums of |gradient| and of curvature.
"""

from typing import Any

from fastml._kernels.losses import LOG, Loss, evaluate_boosted, log_loss, softmax_loss
from fastml._runtime.callback import as_array
from fastml._runtime.simd import absolute, lanes, load, load_as, store, total, zeros

SIGNATURE = "void(i8, f8, CPointer(f8), i8, i8, CPointer(f8), CPointer(f8), i8, i8, i8)"


def derive_single(
    kind: int, threshold: float, data: Any, n_outputs: int, length: int, state: Any, totals: Any,
    with_value: int, start: int, stop: int,
) -> None:  # fmt: skip
    given, own = as_array(data, 2 * length), as_array(state, 3 * length)
    values = gradient_mass = curvature_mass = zeros(own, 4)
    for at in range(start, stop, lanes(values)):
        y, weight = load_as(values, given, at), load_as(values, given, length + at)
        score = load_as(values, own, at)
        if kind == LOG and not with_value:  # saves the logarithm
            _, gradient, curvature = log_loss(y, score)
        else:
            value, gradient, curvature = evaluate_boosted(Loss(kind, threshold), y, score)
            values += weight * value
        store(own, length + at, weight * gradient)
        store(own, 2 * length + at, weight * curvature)
        gradient_mass += absolute(weight * gradient)
        curvature_mass += weight * curvature
    totals[0], totals[1], totals[2] = total(values), total(gradient_mass), total(curvature_mass)


def derive_softmax(
    kind: int, threshold: float, data: Any, n_outputs: int, length: int, state: Any, totals: Any,
    with_value: int, start: int, stop: int,
) -> None:  # fmt: skip
    part = n_outputs * length
    given, own = as_array(data, 2 * length), as_array(state, 3 * part)
    values = zeros(own, 2)
    for at in range(start, stop, lanes(values)):
        for cell in range(at, part, length):
            store(own, part + cell, load_as(values, own, cell))
        value = softmax_loss(load_as(values, given, at), own, part + at, length, n_outputs, False)
        values += load_as(values, given, length + at) * value
    totals[0] = total(values)
    for k in range(n_outputs):
        gradient_mass = curvature_mass = zeros(own, 1)
        for at in range(start, stop, lanes(own)):
            cell = part + k * length + at
            weight, gradient = load(given, length + at), load(own, cell)
            size = absolute(gradient)
            store(own, cell, weight * gradient)
            store(own, part + cell, weight * size * (1.0 - size))
            gradient_mass += weight * size
            curvature_mass += weight * size * (1.0 - size)
        totals[2 * k + 1], totals[2 * k + 2] = total(gradient_mass), total(curvature_mass)
