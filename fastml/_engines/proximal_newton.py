"""A smooth data fit plus an elastic net: coordinate descent on a quadratic model, repeatedly."""

import math

import numpy as np

from fastml._engines.coordinate_descent import Accuracy, ColumnDescent, Descent, Penalty, on_columns
from fastml._engines.data_fit import DataFit, Evaluation
from fastml._engines.matrix import frozen
from fastml._engines.origins import NotFiniteError, Spread
from fastml._engines.quasi_newton import Solution, Stopping, backtrack, steepest_slope
from fastml._kernels.coordinate_descent import Gram
from fastml._kernels.rows import Array, Csr
from fastml._runtime.progress import Progress

_FEWEST_ADMITTED = 300
_LARGEST_GRAM = 1500
# Curvature added to every row while much is left to gain, or rare columns would overshoot.
_DAMPING = 0.02


def _descent(
    fit: DataFit, members: Array, slopes: Array, shares: Array, coef: Array, damping: float
) -> tuple[Descent, int]:
    """On the quadratic model in the flat positions `members`; and the sweeps that it is worth."""
    (features, outputs), X = np.divmod(members, fit.shape[1]), fit.X
    count, stored = len(members), fit.n_rows * len(members)
    if isinstance(X, Csr):  # judged as a whole, so that one fit compiles one kind of descent
        count, stored = math.prod(fit.shape), len(X.data) * fit.shape[1]
    pays = count <= _LARGEST_GRAM and fit.n_rows * count * (4 + count / 30) <= 60 * stored + 1e6
    if pays or not fit.has_rows:
        hessian = fit.hessian(features, outputs, np.zeros(X.shape[1]))
        return Descent(Gram(slopes, frozen(hessian)), hessian.diagonal(), shares, coef), 500
    h, p = fit.factored_curvatures()
    if fit.coupled:
        model = on_columns(slopes, fit.columns, features, outputs, h, p)
        return ColumnDescent(model, fit.diagonal_curvatures(), False, shares, coef), 50
    model = on_columns(slopes, fit.columns, features, outputs, h + damping * fit.weights)
    return ColumnDescent(model, model.h, features[-1] == X.shape[1], shares, coef), 50


def minimise(
    fit: DataFit, penalty: Penalty, intercept_share: float, spread: Spread, stopping: Stopping,
    start: Array | None,
) -> Solution:  # fmt: skip
    """`intercept_share` scales the intercept's penalty; infinity holds it at 0."""
    (l1, l2, _), tol = penalty, stopping.tol
    theta, shares = np.zeros(fit.shape) if start is None else start, np.ones((fit.shape[0], 1))
    shares[-1] = intercept_share if intercept_share < math.inf else 0
    size = Spread(0 * spread.mean, np.hypot(*spread))
    thresholds, flat_shares = l1 * shares, shares.repeat(fit.shape[1])

    def cost(theta: Array) -> float:
        sizes = np.abs(theta)
        if l2:
            sizes *= 1 + l2 / (2 * l1) * sizes
        return l1 * float(shares[:, 0].dot(sizes).sum())

    def evaluate(theta: Array) -> Evaluation:
        value, gradient = fit.evaluate(theta)
        if intercept_share == math.inf:
            gradient[-1] = 0
        return value + cost(theta), gradient

    value, gradient = evaluate(theta)
    if not (math.isfinite(value) and np.isfinite(gradient).all()):
        raise NotFiniteError
    gain, finished, rounding = math.inf, True, 8 * float(np.finfo(fit.dtype).eps)
    with Progress("proximal Newton", stopping.max_iter) as progress:
        for iteration in range(stopping.max_iter + 1):
            support = (theta != 0).ravel().nonzero()[0]
            violation = np.maximum(np.abs(gradient) - thresholds, 0)
            w = theta.take(support)
            pull = flat_shares[support] * (l1 * np.sign(w) + l2 * w)
            violation.put(support, gradient.take(support) + pull)
            # An unfinished descent understates what is left to gain.
            little = gain <= tol * value * (1 if finished else 0.1)
            if little and steepest_slope(violation, size) <= tol:
                return Solution(theta, iteration, True)
            if iteration == stopping.max_iter:
                break
            violation[-1] = np.inf if intercept_share < math.inf else 0
            violation.put(support, 0)
            wanted, room = (violation > 0).ravel().nonzero()[0], max(_FEWEST_ADMITTED, len(support))
            complete = len(wanted) <= room
            if not complete:
                wanted = wanted[np.argpartition(-violation.take(wanted), room)[:room]]
            members = np.sort(np.concatenate([support, wanted]))
            if not len(members):
                return Solution(theta, iteration + 1, True)
            descent, sweeps = _descent(
                fit, members, -gradient.take(members), flat_shares[members], theta.take(members),
                _DAMPING * min(gain / value, 1),
            )  # fmt: skip
            # The model is worth solving only about as well as the last one predicted.
            wanted_gain = min(gain, value) * min(0.1, max(gain / value, tol))
            accuracy = Accuracy(absolute_move=wanted_gain / len(members))
            _, finished = descent.run(penalty, accuracy, sweeps)
            step, old, new = np.zeros(fit.shape), theta.take(members), descent.coef
            step.put(members, new - old)
            saved = l1 * (np.abs(old) - np.abs(new)) + l2 / 2 * (old - new) * (old + new)
            gain = float(flat_shares[members].dot(saved) - np.vdot(gradient, step))
            found = backtrack(evaluate, theta, value, step, gain, rounding * value)
            if found is None:
                return Solution(theta, iteration + 1, gain <= 1e-6 * value)
            _, theta, value, gradient = found
            progress.advance(objective=value)
            stopped = stopping.observe and stopping.observe(iteration + 1, value, theta)
            if stopped or (complete and gain <= rounding * value):
                return Solution(theta, iteration + 1, True)
    return Solution(theta, stopping.max_iter, False)
