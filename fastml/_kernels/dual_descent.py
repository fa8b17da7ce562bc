"""Coordinate descent on the duals of linear support vector machines, with shrinking.

Hsieh, Chang, Lin, Keerthi and Sundararajan for one output; Keerthi, Sundararajan, Chang, Hsieh and
Lin for Crammer and Singer's. The intercept is last in `theta`, and its column has height `bias`.
"""

import numpy as np

from fastml._kernels.linear import row_dot
from fastml._kernels.products import add_row
from fastml._kernels.rows import Array, Matrix, row_span, to_index, values
from fastml._kernels.sgd_rows import fetch_row
from fastml._runtime.jit import kernel
from fastml._runtime.simd import maximum, minimum, peek, poke, prefetch

# The fields of a row's record, which fills one cache line.
TARGET, LOWER, UPPER, RIDGE, NORM, DUAL, RECORD = 0, 1, 2, 3, 4, 5, 8


@kernel(math="reordered")
def squared_norms(X: Matrix, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        first, end = row_span(X, i)
        result = 0.0
        for at in range(first, end):
            result += np.float64(peek(values(X), at)) * peek(values(X), at)
        out[i] = result


@kernel
def sweep_rows(
    X: Matrix, records: Array, epsilon: float, bias: float, theta: Array, order: Array,
    shrink_beyond: float, start: int, stop: int, kept: int,
) -> tuple[int, float, float]:  # fmt: skip
    """Improve ``|theta|² / 2 + sum(ridge * a² / 2 + epsilon * |a| - target * a)`` row by row.

    Visits ``order[start:stop]``. Rows that are not held at a bound by more than `shrink_beyond`
    gather in ``order[:kept]``. Returns `kept`, and the violations' largest and sum.
    """
    width, worst, summed = X.shape[1], 0.0, 0.0
    for position in range(start, stop):
        i = to_index(peek(order, position))
        later = to_index(peek(order, minimum(position + 2, stop - 1)))
        prefetch(records, later * RECORD)
        fetch_row(X, later, to_index(peek(order, minimum(position + 6, stop - 1))))
        at = i * RECORD
        old, ridge = peek(records, at + DUAL), peek(records, at + RIDGE)
        lower, upper = peek(records, at + LOWER), peek(records, at + UPPER)
        slope = row_dot(X, i, theta, to_index(0)) + peek(theta, width)
        slope += ridge * old - peek(records, at + TARGET)
        rising = slope + (epsilon if old >= 0 else -epsilon) if old < upper else np.inf
        falling = (epsilon if old <= 0 else -epsilon) - slope if old > lower else np.inf
        violation = -minimum(rising, falling)
        poke(order, position, peek(order, kept))
        poke(order, kept, i)
        kept += violation >= -shrink_beyond
        if violation > 0:
            worst, summed = maximum(worst, violation), summed + violation
            curvature = peek(records, at + NORM) + ridge
            pull = curvature * old - slope
            new = np.copysign(maximum(abs(pull) - epsilon, 0.0), pull) / curvature
            new = minimum(maximum(new, lower), upper)
            poke(records, at + DUAL, new)
            add_row(X, i, new - old, theta, to_index(0))
            poke(theta, width, peek(theta, width) + (new - old) * bias * bias)
    return kept, worst, summed


@kernel
def sweep_classes(
    X: Matrix, codes: Array, costs: Array, norms: Array, bias: float, duals: Array, theta: Array,
    scratch: Array, order: Array, shrink_beyond: float, start: int, stop: int, kept: int,
) -> tuple[int, float, float]:  # fmt: skip
    """`sweep_rows` for a row's duals of all classes, which sum to 0; only its own is positive."""
    (n_classes, length), worst, summed = theta.shape, 0.0, 0.0
    for position in range(start, stop):
        i = to_index(peek(order, position))
        own, highest, lowest = codes[i], -np.inf, np.inf
        for k in range(n_classes):
            slope = row_dot(X, i, theta, k * length) + theta[k, length - 1] + (k != own)
            scratch[k] = slope + norms[i] * ((k == own) * costs[i] - duals[i, k])
            if duals[i, k] < (k == own) * costs[i]:
                lowest = min(lowest, slope)
            if k != own or duals[i, k] > 0:
                highest = max(highest, slope)
        if highest - lowest >= -shrink_beyond:
            order[position], order[kept] = order[kept], i
            kept += 1
        if highest <= lowest:
            continue
        worst, summed = max(worst, highest - lowest), summed + highest - lowest
        # A projection on the simplex (Michelot): the level rises until it cuts off the right mass.
        level, above = -np.inf, n_classes + 1
        for _ in range(n_classes):
            mass, number = -norms[i] * costs[i], 0
            for k in range(n_classes):
                mass, number = (
                    mass + (scratch[k] > level) * scratch[k],
                    number + (scratch[k] > level),
                )
            if number == above or number == 0:
                break
            level, above = mass / number, number
        for k in range(n_classes):
            new = (k == own) * costs[i] - max(scratch[k] - level, 0.0) / norms[i]
            if new != duals[i, k]:
                add_row(X, i, new - duals[i, k], theta[k], to_index(0))
                theta[k, length - 1] += (new - duals[i, k]) * bias * bias
                duals[i, k] = new
    return kept, worst, summed
