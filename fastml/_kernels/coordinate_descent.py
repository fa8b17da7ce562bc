"""Cyclic coordinate descent on a quadratic plus an elastic net, with Anderson extrapolation.

A quadratic answers two questions: its downhill slope along a coordinate, and how a move along one
changes the others' slopes. `Gram` stores the answers, and `Columns` works them out from the data.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.linear import row_dot
from fastml._kernels.rows import Array, Matrix, column_at, row_span, values
from fastml._kernels.sgd_rows import fetch_row
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import minimum, peek, poke

CYCLE = 5  # sweeps between extrapolations
_LONG_COLUMN = 1024  # values, from which the processor's own prefetching is enough
_ROUNDING = 1e-29  # the squared relative size of a move that rounding alone can cause


class Gram(NamedTuple):
    slopes: Array
    products: Array  # second derivatives, in the top left corner


class Columns(NamedTuple):
    """Row i adds ``sum_k h[k, i] * (D[k, i] - M[i]) * D[k, i] / 2`` to a linear function.

    D is the change in class k's score, and ``M = sum_k p[k] * D[k]`` under a softmax, else 0.
    Eliminating an intercept subtracts ``drift² / 2``, which centres columns but keeps them sparse.
    """

    slopes: Array  # current only when a gap has just been measured
    first_slopes: Array
    matrix: Matrix  # a row for each column of the data
    rows: Array  # of `matrix`, for each coordinate
    classes: Array
    h: Array
    p: Array  # empty without a softmax
    hD: Array
    M: Array
    leans: Array
    drift: Array  # one value: the steps so far times `leans`


def slope_along(model: Gram | Columns, j: int) -> float:
    raise NotImplementedError("Only kernels can call this.")


def move_along(model: Gram | Columns, j: int, step: float) -> None:
    raise NotImplementedError("Only kernels can call this.")


def _column_slope(model: Columns, j: int) -> float:
    X, base = model.matrix, model.classes[j] * model.h.shape[1]
    start, stop = row_span(X, model.rows[j])
    last = len(model.rows) - 1
    soon, later = peek(model.rows, minimum(j + 1, last)), peek(model.rows, minimum(j + 2, last))
    begin, end = row_span(X, soon)
    if end - begin < _LONG_COLUMN:
        fetch_row(X, soon, later)
    change = row_dot(X, model.rows[j], model.hD, base)
    for at in range(start, stop if model.p.size else start):
        i = column_at(X, start, at)
        change -= peek(values(X), at) * peek(model.h, base + i) * peek(model.M, i)
    return model.first_slopes[j] - change + peek(model.leans, j) * peek(model.drift, 0)


def _column_move(model: Columns, j: int, step: float) -> None:
    X, base = model.matrix, model.classes[j] * model.h.shape[1]
    poke(model.drift, 0, peek(model.drift, 0) + step * peek(model.leans, j))
    start, stop = row_span(X, model.rows[j])
    for at in range(start, stop):
        i = base + column_at(X, start, at)
        poke(model.hD, i, peek(model.hD, i) + step * peek(values(X), at) * peek(model.h, i))
    for at in range(start, stop if model.p.size else start):
        i = column_at(X, start, at)
        poke(model.M, i, peek(model.M, i) + step * peek(values(X), at) * peek(model.p, base + i))


def _gram_move(model: Gram, j: int, step: float) -> None:
    row = j * model.products.shape[1]
    for k in range(len(model.slopes)):
        poke(model.slopes, k, peek(model.slopes, k) - step * peek(model.products, row + k))


@specialise(slope_along, math="reordered")
def _(model: Any, j: Any) -> Any:
    if model.instance_class is Gram:
        return lambda model, j: peek(model.slopes, j)
    return _column_slope


@specialise(move_along)
def _(model: Any, j: Any, step: Any) -> Any:
    return _gram_move if model.instance_class is Gram else _column_move


@kernel(math="reordered")
def column_moments(model: Columns, weights: Array, sums: Array, squares: Array) -> None:
    """Of each coordinate's column, weighted by its class's row of `weights`."""
    X = model.matrix
    for j in range(len(sums)):
        start, stop = row_span(X, model.rows[j])
        base, first, second = model.classes[j] * weights.shape[1], 0.0, 0.0
        for at in range(start, stop):
            term = peek(values(X), at) * peek(weights, base + column_at(X, start, at))
            first, second = first + term, second + term * peek(values(X), at)
        poke(sums, j, first)
        poke(squares, j, second)


@kernel
def duality_gap(
    coef: Array, slopes: Array, shares: Array, l1: float, l2: float, positive: bool, loss: float
) -> float:
    """A bound on a least-squares objective's excess, from the residual as the dual point.

    `loss` is half the mean squared residual. Without a penalty there is no bound, and this is the
    squared gradient. Coordinates with no share in the penalty are taken to be at their best.
    """
    size = squares = inner = steepest = excess = 0.0
    for j in range(len(coef)):
        if peek(shares, j) > 0:
            w, slope = peek(coef, j), peek(slopes, j)
            size, squares, inner = size + abs(w), squares + w * w, inner + w * slope
            steepest = max(steepest, slope - l2 * w if positive else abs(slope - l2 * w))
            excess += max((slope if positive else abs(slope)) - l1, 0.0) ** 2
    if l1 == 0 and l2 == 0:
        return excess
    scale = l1 / steepest if steepest > l1 else 1.0
    gap = (1 - scale) ** 2 * (loss + l2 * squares / 2) + l1 * size - scale * (inner - l2 * squares)
    if l2 > 0:
        gap = min(gap, l1 * size + l2 * squares / 2 - inner + excess / (2 * l2))
    return max(gap, 0.0)


@inline(math="reordered")
def _extrapolate(history: Array, diagonal: Array, system: Array) -> None:
    """Overwrite history[0] with the mix of the later iterates whose mixed steps are shortest."""
    m = len(diagonal)
    for a in range(CYCLE):
        for b in range(a, CYCLE):
            product = 0.0
            for j in range(m):
                first = peek(history, (a + 1) * m + j) - peek(history, a * m + j)
                second = peek(history, (b + 1) * m + j) - peek(history, b * m + j)
                product += peek(diagonal, j) * first * second
            system[a, b] = system[b, a] = product * (1 + 1e-10 * (a == b))
        system[a, CYCLE] = 1.0
    for a in range(CYCLE):  # Gauss-Jordan; the system is positive definite
        for b in range(CYCLE):
            factor = (a != b) * system[b, a] / system[a, a]
            for c in range(CYCLE + 1):
                system[b, c] -= factor * system[a, c]
    whole = 0.0
    for a in range(CYCLE):
        system[a, CYCLE] /= system[a, a]
        whole += system[a, CYCLE]
    for j in range(m):
        mixed, last = 0.0, peek(history, CYCLE * m + j)
        for a in range(CYCLE - 1):
            mixed += system[a, CYCLE] * (peek(history, (a + 1) * m + j) - last)
        mixed = last + mixed / whole
        # Signs are kept, since the objective is smooth only within an orthant. NaN changes nothing.
        poke(history, j, mixed if mixed * last > 0 else (0.0 if mixed * last <= 0 else last))


@kernel
def jump(
    model: Gram | Columns, diagonal: Array, shares: Array, l1: float, l2: float, coef: Array,
    target: Array,
) -> float:  # fmt: skip
    """Move to `target` if the objective is lower there. Returns the change in the quadratic."""
    smooth = penalty = 0.0
    for j in range(len(coef)):
        old, new = peek(coef, j), peek(target, j)
        step = new - old
        if step != 0:
            smooth += step * (step * peek(diagonal, j) / 2 - slope_along(model, j))
            penalty += peek(shares, j) * (l1 * (abs(new) - abs(old)) + l2 * step * (new + old) / 2)
            move_along(model, j, step)
    for j in range(len(coef)):
        if smooth + penalty < 0:
            poke(coef, j, peek(target, j))
        elif peek(target, j) != peek(coef, j):
            move_along(model, j, peek(coef, j) - peek(target, j))
    return smooth if smooth + penalty < 0 else 0.0


@kernel
def descend(
    model: Gram | Columns, diagonal: Array, shares: Array, l1: float, l2: float, positive: bool,
    coef: Array, loss: float, history: Array, system: Array, max_gap: float, relative_move: float,
    absolute_move: float, start: int, stop: int,
) -> tuple[int, float, float, bool]:  # fmt: skip
    """Run sweeps start to stop, until both the gap and every move are small enough.

    Moves and coefficients are measured squared, in units of their curvature. Returns the number of
    the next sweep, the loss, the last gap measured, and whether the descent is finished.
    """
    m, gap = len(coef), np.inf
    for sweep in range(start, stop):
        if sweep % CYCLE == 0 and sweep > 0:
            _extrapolate(history, diagonal, system)
            loss += jump(model, diagonal, shares, l1, l2, coef, history)
        longest = largest = 0.0
        for j in range(m):
            old, curvature, share = peek(coef, j), peek(diagonal, j), peek(shares, j)
            slope, new = slope_along(model, j), 0.0
            pull = slope + curvature * old
            excess = (pull if positive and share > 0 else abs(pull)) - l1 * share
            if excess > 0 and curvature > 0:
                new = np.copysign(excess, pull) / (curvature + l2 * share)
            step = new - old
            if step != 0:
                move_along(model, j, step)
                poke(coef, j, new)
                loss += step * (step * curvature / 2 - slope)
                longest = max(longest, step * step * curvature)
            largest = max(largest, new * new * curvature)
            poke(history, sweep % CYCLE * m + j, old)
            poke(history, (sweep % CYCLE + 1) * m + j, new)
        stalled = longest <= _ROUNDING * largest
        settled = stalled or longest <= max(absolute_move, relative_move * largest)
        if settled or sweep + 1 == stop:
            if max_gap < np.inf:
                for j in range(m):
                    poke(model.slopes, j, slope_along(model, j))
                gap = duality_gap(coef, model.slopes, shares, l1, l2, positive, loss)
            if stalled or (settled and gap <= max_gap):
                return sweep + 1, loss, gap, True
    return stop, loss, gap, False
