"""Stochastic gradient descent on several linear outputs, in one pass over the rows.

A step costs the stored values of its row, whatever the options. An output's coefficients are
``scale * weights``, so the L2 penalty and the projection change one number. The sum of its past
coefficients is ``sums + scale_sum * weights`` (Bottou, "Stochastic gradient descent tricks").
The L1 penalty is cumulative (Tsuruoka, Tsujii and Ananiadou, 2009).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from fastml._kernels.losses import LOG, Loss, evaluate_one, softmax_loss
from fastml._kernels.rows import Array, Matrix, column_at, is_dense, row_span, to_index
from fastml._kernels.sgd_rows import add_row, fetch_row, score_row
from fastml._runtime.jit import inline, kernel, specialise
from fastml._runtime.simd import (
    lane,
    lanes,
    load_as,
    maximum,
    minimum,
    peek,
    poke,
    prefetch,
    single,
    splat,
    store,
    total,
    where,
    zeros,
)
from fastml._runtime.vector import Vector

CONSTANT, OPTIMAL, INVERSE_SCALING, PASSIVE_AGGRESSIVE_1, PASSIVE_AGGRESSIVE_2 = range(5)

# One record for each output.
OUTPUT = np.dtype(
    [
        # Sums over an epoch: also the weighted gradients' sizes, and what the limit let pass.
        ("objective", np.float64),
        ("pulled", np.float64),
        ("taken", np.float64),
        ("active", np.int64),
        ("label", np.float64),  # the target that counts as +1; NaN for regression
        ("label_weight", np.float64),
        ("pace", np.float64),  # a factor on the schedule's rate
        ("scale", np.float64),
        ("intercept", np.float64),
        ("squared_norm", np.float64),
        ("dot", np.float64),  # of the coefficients with the current row
        ("scale_sum", np.float64),
        ("intercept_sum", np.float64),
        ("l1_due", np.float64),
        # Over a batch, sums of each row's pull times 1, times `dot`, and times its room to move.
        ("pull", np.float64),
        ("along", np.float64),
        ("reach", np.float64),
        ("force", np.float64),  # the sizes of the batch's weighted gradients
    ],
    align=True,
)


class Rule(NamedTuple):
    """How a step is made."""

    loss: Loss
    schedule: int
    eta0: float
    time_shape: float  # added to t by the optimal schedule; its power for inverse scaling
    l2: float
    l1: float
    intercept_rate: float
    limited: bool
    padding: float  # added to a row's squared length in the limit
    max_norm: float
    average_from: float
    batch_size: int


class Touched(NamedTuple):
    """For sparse rows, the columns on which a batch or the L1 penalty acts. Else it is unused."""

    columns: Array  # a count, and then the columns
    listed: Array  # for each column, whether it is among them


@inline
def _rate(rule: Rule, t: float) -> float:
    if rule.schedule == OPTIMAL:
        return rule.eta0 / (rule.time_shape + t)
    if rule.schedule != INVERSE_SCALING:
        return rule.eta0
    if rule.time_shape == 0.25:
        return rule.eta0 / math.sqrt(math.sqrt(t))
    return rule.eta0 / (math.sqrt(t) if rule.time_shape == 0.5 else math.pow(t, rule.time_shape))


@inline
def _shrink(
    output: Any, rule: Rule, eta: float, weights: Array, sums: Array, k: int, dense: bool
) -> float:
    """Apply the L2 penalty to output k, and return the factor on its coefficients."""
    factor = max(0.0, 1.0 - eta * rule.l2)
    output.scale *= factor
    # A sum of past coefficients loses as many digits as the scale has fallen.
    if output.scale < (1e-6 if sums.size else 1e-60):
        width = weights.shape[1]
        start, stop, stride = (k * width, (k + 1) * width, 1) if dense else (k, weights.size, width)
        for at in range(start, stop, stride):
            if sums.size:
                poke(sums, at, peek(sums, at) + output.scale_sum * peek(weights, at))
            poke(weights, at, peek(weights, at) * output.scale)
        output.scale, output.scale_sum = 1.0, 0.0
    return factor


@inline
def _move(
    output: Any, rule: Rule, factor: float, pull: float, along: float, reach: float, length: float,
    force: float,
) -> float:  # fmt: skip
    """Account for a step of squared length `length`, and return the share of it to take.

    A limited step stops where its row's residual is zero, or for a logistic loss its tangent. For a
    batch that is the projection onto the half-space which holds every such model (Polyak's step).
    """
    share = 1.0
    if rule.limited:
        full = length + (rule.intercept_rate + rule.padding) * pull * pull
        if full > reach:
            share = reach / full
        output.pulled += force
        output.taken += force * share
    output.intercept += share * pull * rule.intercept_rate
    moved = share * (2.0 * factor * along + share * length)
    output.squared_norm = factor * factor * output.squared_norm + moved
    return share


@inline
def _list_columns(X: Matrix, i: int, columns: Array, listed: Array) -> None:
    start, stop = row_span(X, i)
    count = to_index(peek(columns, 0))
    for at in range(start, stop):
        column = column_at(X, start, at)
        poke(columns, count + 1, column)
        count += 1 - peek(listed, column)
        poke(listed, column, 1)
    poke(columns, 0, count)


@inline
def _place(X: Matrix, columns: Array, width: int, k: int, j: int) -> int:
    """Where output k keeps its weight for the j-th column that the step touches."""
    return k * width + j if is_dense(X) else peek(columns, j + 1) * width + k


def _piece(X: Matrix) -> Vector:
    """Zeros for as many touched weights as lie side by side."""
    raise NotImplementedError("Only kernels can call this.")


@specialise(_piece)
def _(X: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X: zeros(np.float64, 1)
    return lambda X: single(np.float64(0.0))


@inline
def _move_weights(weights: Array, sums: Array, at: int, change: Vector, past: float) -> None:
    store(weights, at, load_as(change, weights, at) + change)
    if past:
        store(sums, at, load_as(change, sums, at) - past * change)


@inline
def _end_step(
    X: Matrix, rule: Rule, rate: float, weights: Array, sums: Array, outputs: Array,
    touched: Touched, direction: Array | None, paid: Array | None,
) -> None:  # fmt: skip
    """On the touched columns, apply a batch's step and then the L1 penalty that is due."""
    (columns, listed), width, zero = touched, weights.shape[1], _piece(X)
    count = X.shape[1] if is_dense(X) else to_index(peek(columns, 0))
    for k in range(len(outputs)):
        output = peek(outputs, k)
        if not output.active:
            continue
        if direction is not None:
            factor = _shrink(output, rule, rate * output.pace, weights, sums, k, is_dense(X))
            squares = zero
            for j in range(0, count, lanes(zero)):
                piece = load_as(zero, direction, _place(X, columns, width, k, j))
                squares += piece * piece
            pull, along, reach, force = output.pull, output.along, output.reach, output.force
            share = _move(output, rule, factor, pull, along, reach, total(squares), force)
            step, past = share / output.scale, output.scale_sum
            output.pull = output.along = output.reach = output.force = 0.0
            for j in range(0, count, lanes(zero)):
                at = _place(X, columns, width, k, j)
                _move_weights(weights, sums, at, step * load_as(zero, direction, at), past)
                store(direction, at, zero)
        if paid is not None:
            output.l1_due += rate * output.pace * rule.l1
            due, scale, past, lost = output.l1_due, output.scale, output.scale_sum, zero
            inverse = 1.0 / scale
            for j in range(0, count, lanes(zero)):
                at = _place(X, columns, width, k, j)
                old, spent = load_as(zero, weights, at), load_as(zero, paid, at)
                lower, upper = (spent + due) * inverse, (spent - due) * inverse
                cut = where(old > 0.0, minimum(old, lower), maximum(old, upper))
                change = where(old != 0.0, zero - cut, zero)
                _move_weights(weights, sums, at, change, past)
                store(paid, at, spent + scale * change)
                lost -= change * (old + old + change)
            output.squared_norm -= scale * scale * total(lost)
    if not is_dense(X):
        for j in range(count):
            poke(listed, peek(columns, j + 1), 0)
        poke(columns, 0, 0)


@kernel
def descend(
    X: Matrix, targets: Array, row_weights: Array, order: Array, start: int, stop: int,
    ahead: int, first_t: float, rule: Rule, weights: Array, sums: Array, outputs: Array,
    steps: Array, several: int | None, coupled: bool | None, touched: Touched | None,
    direction: Array | None, l1_paid: Array | None,
) -> bool:  # fmt: skip
    """Learn from the rows ``order[start:stop]`` of an epoch whose first step is at `first_t`.

    `row_weights` is empty for equal weights, and `sums` without averaging. `steps` is scratch,
    one per output and padded. Rows are fetched `ahead` of their turn. Returns whether all rows'
    squared norms were finite. The last five arguments are None to compile no code for them: the
    number of several outputs, a softmax, and for batches or L1 their arrays like the weights.
    """
    n_outputs, last, poison = 1 if several is None else several, len(order) - 1, 0.0
    batch_size = 1 if direction is None else rule.batch_size
    for position in range(start, stop):
        soon = to_index(peek(order, min(position + ahead, last)))
        if not is_dense(X):  # `score_row` fetches dense rows
            fetch_row(X, soon, to_index(peek(order, min(position + 2 * ahead, last))))
        prefetch(targets, soon)
        i, weight = to_index(peek(order, position)), 1.0
        if len(row_weights):
            prefetch(row_weights, soon)
            weight = peek(row_weights, i)
        batch = position // batch_size
        t = first_t + batch
        rate, target = _rate(rule, t), peek(targets, i)
        norm = score_row(X, i, soon, weights, outputs, several, steps)
        poison += 0.0 * norm

        joint = steepness = 0.0
        if coupled is not None:
            for k in range(n_outputs):
                output = peek(outputs, k)
                output.dot = output.scale * peek(steps, k)
                poke(steps, k, output.dot + output.intercept)
            label, first = splat(zeros(steps, 1), target), to_index(0)
            joint = lane(softmax_loss(label, steps, first, lanes(steps), n_outputs, True), 0)
            for k in range(n_outputs):
                steepness += peek(steps, k) ** 2

        for k in range(n_outputs):
            output = peek(outputs, k)
            if not output.active:
                poke(steps, k, 0.0)
                continue
            eta, own_weight = rate * output.pace, weight
            if coupled is not None:
                dot, value, gradient = output.dot, joint / n_outputs, peek(steps, k)
                room = joint * gradient**2 / steepness if steepness else 0.0
            else:
                dot, y = output.scale * peek(steps, k), target
                if not math.isnan(output.label):
                    hit = np.float64(target == output.label)
                    y = hit + hit - 1.0
                    own_weight *= hit * output.label_weight + (1.0 - hit)
                value, gradient, _ = evaluate_one(rule.loss, y, dot + output.intercept)
                room = value if rule.loss.kind == LOG else gradient * (dot + output.intercept - y)
            output.objective += own_weight * value
            if rule.schedule < PASSIVE_AGGRESSIVE_1:
                output.objective += 0.5 * rule.l2 * output.squared_norm
                pull = -eta * own_weight * gradient
            elif rule.schedule == PASSIVE_AGGRESSIVE_1:
                pull = -min(eta, value / norm) * own_weight * gradient if norm else 0.0
            else:
                pull = -value / (norm + 0.5 / eta) * own_weight * gradient
            reach, force = eta * own_weight * room, own_weight * abs(gradient)
            if direction is not None:
                pull /= batch_size  # also in a short last batch, whose mean would be noisier
                output.pull += pull
                output.along += pull * dot
                output.reach += reach / batch_size
                output.force += force
            else:
                factor = _shrink(output, rule, eta, weights, sums, k, is_dense(X))
                length = pull * pull * norm
                share = _move(output, rule, factor, pull, pull * dot, reach, length, force)
                pull *= share * (1.0 / output.scale)
            poke(steps, k, pull)

        if direction is None:
            add_row(X, i, weights, n_outputs, steps)
            if t >= rule.average_from:
                for k in range(n_outputs):
                    poke(steps, k, -peek(outputs, k).scale_sum * peek(steps, k))
                add_row(X, i, sums, n_outputs, steps)
        else:
            add_row(X, i, direction, n_outputs, steps)
        if touched is not None:
            if not is_dense(X):
                _list_columns(X, i, touched.columns, touched.listed)
            if position < min((batch + 1) * batch_size - 1, last):
                continue
            _end_step(X, rule, rate, weights, sums, outputs, touched, direction, l1_paid)

        if t >= rule.average_from or rule.max_norm < np.inf:
            for k in range(n_outputs):
                output = peek(outputs, k)
                if output.squared_norm > rule.max_norm**2:
                    output.scale *= rule.max_norm / math.sqrt(output.squared_norm)
                    output.squared_norm = rule.max_norm**2
                if t >= rule.average_from and output.active:
                    output.scale_sum += output.scale
                    output.intercept_sum += output.intercept
    return poison == 0
