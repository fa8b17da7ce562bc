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
from fastml._runtime.simd import maximum, minimum, peek, poke

CYCLE = 5  # sweeps between extrapolations
# What a pass over the coordinates does. From JUMP on, each goes to its value in `history[0]`.
SWEEP, _MEASURE, JUMP, EXTRAPOLATE, _UNDO = range(5)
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
    X, base = model.matrix, peek(model.classes, j) * model.h.shape[1]
    start, stop = row_span(X, peek(model.rows, j))
    last = len(model.rows) - 1
    soon, later = peek(model.rows, minimum(j + 1, last)), peek(model.rows, minimum(j + 2, last))
    begin, end = row_span(X, soon)
    if end - begin < _LONG_COLUMN:
        fetch_row(X, soon, later)
    change = row_dot(X, peek(model.rows, j), model.hD, base)
    for at in range(start, stop if model.p.size else start):
        i = column_at(X, start, at)
        change -= peek(values(X), at) * peek(model.h, base + i) * peek(model.M, i)
    return peek(model.first_slopes, j) - change + peek(model.leans, j) * peek(model.drift, 0)


def _column_move(model: Columns, j: int, step: float) -> None:
    X, base = model.matrix, peek(model.classes, j) * model.h.shape[1]
    poke(model.drift, 0, peek(model.drift, 0) + step * peek(model.leans, j))
    start, stop = row_span(X, peek(model.rows, j))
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
        start, stop = row_span(X, peek(model.rows, j))
        base, first, second = peek(model.classes, j) * weights.shape[1], 0.0, 0.0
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
            steepest = maximum(steepest, slope - l2 * w if positive else abs(slope - l2 * w))
            beyond = maximum((slope if positive else abs(slope)) - l1, 0.0)
            excess += beyond * beyond
    if l1 == 0 and l2 == 0:
        return excess
    scale = l1 / steepest if steepest > l1 else 1.0
    gap = l1 * size - scale * (inner - l2 * squares)
    gap += (1 - scale) * (1 - scale) * (loss + l2 * squares / 2)
    if l2 > 0:
        gap = minimum(gap, l1 * size + l2 * squares / 2 - inner + excess / (2 * l2))
    return maximum(gap, 0.0)


@inline(math="reordered")
def _extrapolate(history: Array, diagonal: Array, system: Array) -> None:
    """Overwrite history[0] with the mix of the later iterates whose mixed steps are shortest."""
    m, (n, width) = len(diagonal), system.shape  # not CYCLE, whose loops would be unrolled
    for a in range(n):
        for b in range(a, n):
            product = 0.0
            for j in range(m):
                first = peek(history, (a + 1) * m + j) - peek(history, a * m + j)
                second = peek(history, (b + 1) * m + j) - peek(history, b * m + j)
                product += peek(diagonal, j) * first * second
            poke(system, b * width + a, product)
            poke(system, a * width + b, product * (1 + 1e-10 * (a == b)))
        poke(system, a * width + n, 1.0)
    for pair in range(n * n):  # Gauss-Jordan; the system is positive definite
        pivot, row = pair // n * width, pair % n * width
        factor = (pivot != row) * peek(system, row + pair // n) / peek(system, pivot + pair // n)
        for c in range(width):
            poke(system, row + c, peek(system, row + c) - factor * peek(system, pivot + c))
    whole = 0.0
    for a in range(n):
        poke(system, a, peek(system, a * width + n) / peek(system, a * width + a))
        whole += peek(system, a)
    for j in range(m):
        mixed, last = 0.0, peek(history, n * m + j)
        for a in range(n - 1):
            mixed += peek(system, a) * (peek(history, (a + 1) * m + j) - last)
        mixed = last + mixed / whole
        # Signs are kept, since the objective is smooth only within an orthant. NaN changes nothing.
        poke(history, j, mixed if mixed * last > 0 else (0.0 if mixed * last <= 0 else last))


@kernel
def descend(
    model: Gram | Columns, diagonal: Array, shares: Array, l1: float, l2: float, positive: bool,
    coef: Array, loss: float, history: Array, system: Array, max_gap: float, relative_move: float,
    absolute_move: float, sweep: int, stop: int, phase: int,
) -> tuple[int, float, float, bool]:  # fmt: skip
    """Run sweeps up to `stop`, until both the gap and every move are small enough.

    Moves and coefficients are measured squared, in units of their curvature. Returns the number of
    the next sweep, the loss, the last gap measured, and whether the descent is finished. The phases
    share one loop over the coordinates, so that a quadratic's code is compiled once.
    """
    m, gap, settled, stalled = len(coef), np.inf, False, False
    while True:
        if phase == EXTRAPOLATE:
            _extrapolate(history, diagonal, system)
        longest = largest = smooth = penalty = 0.0
        for j in range(m):
            old, curvature, share = peek(coef, j), peek(diagonal, j), peek(shares, j)
            new, slope = old if phase == _MEASURE else peek(history, j), 0.0
            if phase <= _MEASURE or (new != old and phase != _UNDO):
                slope = slope_along(model, j)
            if phase == SWEEP:
                pull, new = slope + curvature * old, 0.0
                excess = (pull if positive and share > 0 else abs(pull)) - l1 * share
                if excess > 0 and curvature > 0:
                    new = np.copysign(excess, pull) / (curvature + l2 * share)
                largest = maximum(largest, new * new * curvature)
                poke(history, sweep % CYCLE * m + j, old)
                poke(history, (sweep % CYCLE + 1) * m + j, new)
            elif phase == _MEASURE:
                poke(model.slopes, j, slope)
            else:
                poke(history, j, old)
            step = new - old
            if step != 0:
                move_along(model, j, step)
                poke(coef, j, new)
                smooth += step * (step * curvature / 2 - slope)
                penalty += share * (l1 * (abs(new) - abs(old)) + l2 * step * (new + old) / 2)
                longest = maximum(longest, step * step * curvature)
        if phase > _MEASURE:  # a jump stands only if it lowers the objective
            lower = phase != _UNDO and smooth + penalty < 0
            loss += smooth if lower else 0.0
            phase = SWEEP if lower or phase == _UNDO else _UNDO
            continue
        if phase == SWEEP:
            loss, sweep, stalled = loss + smooth, sweep + 1, longest <= _ROUNDING * largest
            settled = stalled or longest <= maximum(absolute_move, relative_move * largest)
            if (settled or sweep == stop) and max_gap < np.inf:
                phase = _MEASURE
                continue
        else:
            gap = duality_gap(coef, model.slopes, shares, l1, l2, positive, loss)
        finished = stalled or (settled and gap <= max_gap)
        if finished or sweep == stop:
            return sweep, loss, gap, finished
        phase = EXTRAPOLATE if sweep % CYCLE == 0 else SWEEP
