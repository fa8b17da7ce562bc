"""Support vector machines on lists of numbers, by Platt's sequential minimal optimisation.

All three machines are cases of one dual problem, as in LIBSVM:

    minimise ½ Σ a[i] a[j] sign[i] sign[j] K[i][j] + Σ linear[i] a[i]
    with 0 ≤ a[i] ≤ bound[i], and Σ sign[i] a[i] fixed at its starting value.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

Point = Sequence[float]
Kernel = Callable[[Point, Point], float]


def linear(x: Point, y: Point) -> float:
    return math.fsum(a * b for a, b in zip(x, y, strict=True))


def polynomial(gamma: float, coef0: float, degree: int) -> Kernel:
    return lambda x, y: (gamma * linear(x, y) + coef0) ** degree


def rbf(gamma: float) -> Kernel:
    return lambda x, y: math.exp(-gamma * math.dist(x, y) ** 2)


def sigmoid(gamma: float, coef0: float) -> Kernel:
    return lambda x, y: math.tanh(gamma * linear(x, y) + coef0)


class Machine(NamedTuple):
    """The function ``x -> Σ coefficients[i] kernel(points[i], x) + intercept``."""

    kernel: Kernel
    points: Sequence[Point]
    coefficients: list[float]
    intercept: float

    def decision(self, x: Point) -> float:
        terms = zip(self.coefficients, self.points, strict=True)
        return math.fsum(c * self.kernel(point, x) for c, point in terms) + self.intercept


def smo(
    K: Sequence[Sequence[float]],
    signs: Sequence[int],
    linear_terms: Sequence[float],
    bounds: Sequence[float],
    start: Sequence[float],
    tol: float,
) -> tuple[list[float], float]:
    """Move the pair that most violates the KKT conditions, until none does by `tol`.

    Returns sign × a for each variable, and the intercept.
    """
    everyone = range(len(signs))
    # In terms of b = sign × a the constraint is a plain sum, and a step is b[i] += t, b[j] -= t.
    b = [signs[i] * start[i] for i in everyone]
    low = [min(signs[i] * bounds[i], 0) for i in everyone]
    high = [max(signs[i] * bounds[i], 0) for i in everyone]
    slope = [linear(K[i], b) + signs[i] * linear_terms[i] for i in everyone]
    while True:
        i = min((t for t in everyone if b[t] < high[t]), key=slope.__getitem__, default=None)
        j = max((t for t in everyone if b[t] > low[t]), key=slope.__getitem__, default=None)
        if i is None or j is None or slope[j] - slope[i] < tol:
            break
        curvature = K[i][i] + K[j][j] - 2 * K[i][j]
        headroom, legroom = high[i] - b[i], b[j] - low[j]
        step = min(headroom, legroom, (slope[j] - slope[i]) / max(curvature, 1e-12))
        b[i] = high[i] if step == headroom else b[i] + step
        b[j] = low[j] if step == legroom else b[j] - step
        for t in everyone:
            slope[t] += step * (K[i][t] - K[j][t])
    free = [slope[t] for t in everyone if low[t] < b[t] < high[t]]
    levels = free or [slope[t] for t in (i, j) if t is not None]
    return b, -math.fsum(levels) / len(levels)


def _matrix(kernel: Kernel, points: Sequence[Point]) -> list[list[float]]:
    return [[kernel(x, y) for y in points] for x in points]


def classifier(
    kernel: Kernel, points: Sequence[Point], signs: Sequence[int], bounds: Point, tol: float
) -> Machine:
    """The soft-margin classifier of labels +1 and -1; `bounds` is C for each point."""
    n = len(points)
    return Machine(
        kernel, points, *smo(_matrix(kernel, points), signs, [-1] * n, bounds, [0] * n, tol)
    )


def regressor(
    kernel: Kernel, points: Sequence[Point], targets: Point, bounds: Point, epsilon: float,
    tol: float,
) -> Machine:  # fmt: skip
    """ε-insensitive regression: each point has one variable for each side of the tube."""
    n = len(points)
    costs = [epsilon - y for y in targets] + [epsilon + y for y in targets]
    K = _matrix(kernel, [*points, *points])
    b, intercept = smo(K, [1] * n + [-1] * n, costs, [*bounds, *bounds], [0] * (2 * n), tol)
    return Machine(kernel, points, [b[i] + b[n + i] for i in range(n)], intercept)


def one_class(
    kernel: Kernel, points: Sequence[Point], weights: Point, nu: float, tol: float
) -> Machine:
    """Schölkopf's estimate of the region that holds all but a share `nu` of the weight."""
    n = len(points)
    start = [nu * weight for weight in weights]
    return Machine(
        kernel, points, *smo(_matrix(kernel, points), [1] * n, [0] * n, weights, start, tol)
    )
