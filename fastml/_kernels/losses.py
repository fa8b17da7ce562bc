"""Each loss once: its value, gradient and curvature in the score z, lane by lane.

Targets y and scores z are float vectors of one type, and a class is -1 or +1. What a caller leaves
unused is compiled away. `evaluate_one` serves scalars.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.jit import inline
from fastml._runtime.simd import (
    absolute,
    iota,
    lane,
    lanes,
    largest,
    load_as,
    maximum,
    minimum,
    single,
    splat,
    store,
    total,
    where,
)
from fastml._runtime.simd_math import exp, log
from fastml._runtime.vector import Vector

HINGE, SQUARED_HINGE, MODIFIED_HUBER, LOG, SOFTMAX = range(5)
SQUARED, HUBER, INSENSITIVE, SQUARED_INSENSITIVE = range(5, 9)
ABSOLUTE, QUANTILE, POISSON, GAMMA = range(9, 13)

_KINDS = {
    "hinge": HINGE,
    "perceptron": HINGE,
    "squared_hinge": SQUARED_HINGE,
    "modified_huber": MODIFIED_HUBER,
    "log_loss": LOG,
    "softmax": SOFTMAX,
    "squared_error": SQUARED,
    "huber": HUBER,
    "epsilon_insensitive": INSENSITIVE,
    "squared_epsilon_insensitive": SQUARED_INSENSITIVE,
    "absolute_error": ABSOLUTE,
    "quantile": QUANTILE,
    "poisson": POISSON,
    "gamma": GAMMA,
}


class Loss(NamedTuple):
    kind: int
    threshold: float  # the margin of a hinge, the epsilon of a regression loss, or a quantile


def named_loss(name: str, epsilon: float = 0.0) -> Loss:
    """For Python callers: the loss that scikit-learn calls `name`."""
    kind = _KINDS[name]
    return Loss(kind, float(epsilon if kind >= SQUARED else name != "perceptron"))


@inline
def log_loss(y: Vector, z: Vector) -> tuple[Vector, Vector, Vector]:
    """log(1 + exp(-yz)), with full relative precision in both tails."""
    margin = y * z
    small = exp(0.0 - absolute(margin))
    whole = 1.0 + small
    share = 1.0 / whole
    value = log(whole) + (small - (whole - 1.0)) * share + maximum(0.0, 0.0 - margin)
    wrong = where(margin > 0.0, small * share, share)
    return value, (0.0 - y) * wrong, small * share * share


@inline
def squared_loss(y: Vector, z: Vector) -> tuple[Vector, Vector, Vector]:
    residual = z - y
    return 0.5 * residual * residual, residual, splat(z, 1.0)


@inline
def evaluate_boosted(loss: Loss, y: Vector, z: Vector) -> tuple[Vector, Vector, Vector]:
    """`evaluate` for boosting's losses, kept apart so that linear models compile none of them.

    Poisson and gamma are half deviances less their terms in y alone, and z is the log of the mean.
    A loss that has no curvature reports 1, which makes a tree fit its gradient by least squares.
    """
    kind, quantile = loss
    if kind == LOG:
        return log_loss(y, z)
    if kind == SQUARED:
        return squared_loss(y, z)
    if kind >= POISSON:
        power = exp(z if kind == POISSON else 0.0 - z)
        if kind == POISSON:
            return power - y * z, power - y, power
        return z + y * power, 1.0 - y * power, y * power
    one = splat(z, 1.0)
    slope = where(z > y, one, -1.0) if kind == ABSOLUTE else where(z > y, one, 0.0) - quantile
    return slope * (z - y), slope, one


@inline
def evaluate(loss: Loss, y: Vector, z: Vector) -> tuple[Vector, Vector, Vector]:
    """Value, gradient and curvature of a linear model's loss; but softmax couples its scores."""
    kind, threshold = loss
    zero = splat(z, 0.0)
    if kind == LOG:
        return log_loss(y, z)
    if kind < LOG:
        short = threshold - y * z
        gap = maximum(0.0, short)
        if kind == HINGE:
            return gap, where(short >= 0.0, zero - y, zero), zero
        # Modified Huber is the squared hinge, continued as a line from a gap of 2.
        bent = minimum(2.0, gap) if kind == MODIFIED_HUBER else gap
        curved = (short > 0.0) & (bent == gap)
        return bent * (gap + gap - bent), -2.0 * y * bent, where(curved, 2.0, zero)
    if kind == SQUARED:
        return squared_loss(y, z)
    residual = z - y
    inner = minimum(threshold, maximum(-threshold, residual))
    outer = residual - inner
    if kind == HUBER:
        return inner * (0.5 * inner + outer), inner, where(outer == 0.0, 1.0, zero)
    if kind == INSENSITIVE:
        return absolute(outer), where(outer > 0.0, 1.0, where(outer < 0.0, -1.0, zero)), zero
    return outer * outer, outer + outer, where(outer == 0.0, zero, 2.0)


@inline
def evaluate_one(loss: Loss, y: float, z: float) -> tuple[float, float, float]:
    """`evaluate` for one float64 score."""
    value, gradient, curvature = evaluate(loss, single(np.float64(y)), single(np.float64(z)))
    return lane(value, 0), lane(gradient, 0), lane(curvature, 0)


@inline
def softmax_loss(
    y: Vector, scores: Array, start: int, stride: int, n_classes: int, classes_in_lanes: bool
) -> Vector:
    """-log softmax(z)[y], for class numbers y. The scores z are replaced by their gradients.

    The vectors of scores lie `stride` apart from `start`. Either each lane is a row and each
    vector a class, or, with `classes_in_lanes`, the vectors hold the classes of one row, padded to
    whole vectors. A gradient g has the curvature ``|g| * (1 - |g|)``.
    """
    step = lanes(y) if classes_in_lanes else 1
    count, zero = (n_classes + step - 1) // step, splat(y, 0.0)
    numbers = iota(y) if classes_in_lanes else zero
    top, own, mass = splat(y, -np.inf), zero, zero
    for k in range(count):
        z, number = load_as(y, scores, start + k * stride), numbers + k * step
        top = maximum(top, where(number < n_classes, z, top))
        own = where(number == y, z, own)
    if classes_in_lanes:
        top, own = splat(y, largest(top)), splat(y, total(own))
    for k in range(count):
        odds = exp(load_as(y, scores, start + k * stride) - top)
        odds = where(numbers + k * step < n_classes, odds, zero)
        store(scores, start + k * stride, odds)
        mass += odds
    if classes_in_lanes:
        mass = splat(y, total(mass))
    share = 1.0 / mass
    for k in range(count):
        probability = load_as(y, scores, start + k * stride) * share
        store(scores, start + k * stride, probability - where(numbers + k * step == y, 1.0, zero))
    return log(mass) + (top - own)
