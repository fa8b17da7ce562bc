"""A smooth data fit plus an L2 penalty, by L-BFGS on top of an approximate inverse Hessian.

Where the Hessian is cheap it is renewed at every step, and this is Newton's method.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtrs

from fastml._engines.curvature import Curvature, Ridge
from fastml._engines.data_fit import DataFit, Evaluation
from fastml._engines.origins import NotFiniteError, Spread
from fastml._kernels.losses import SQUARED_HINGE, Loss
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress

_MEMORY_VALUES = 2**22
UNPROVEN = 100  # how far a proven bound on the gain may exceed the tolerance
_FAST = 0.02  # the ratio of successive predicted gains at which a new Hessian would not help


class Solution(NamedTuple):
    theta: Array
    n_iter: int
    converged: bool


class Stopping(NamedTuple):
    tol: float
    max_iter: int
    # Given the iteration, the objective and theta; a true answer ends the fit.
    observe: Callable[[int, float, Array], bool] | None = None


def steepest_slope(gradient: Array, spread: Spread) -> float:
    """The largest slope, as if columns were centred and none had a deviation above 1."""
    centred = np.dot(spread.mean[:, None], gradient[-1:])
    centred -= gradient[:-1]
    if spread.deviation.max() > 1:
        centred /= np.maximum(spread.deviation, 1)[:, None]
    return float(max(centred.max(), -centred.min(), np.abs(gradient[-1]).max()))


def backtrack(
    evaluate: Callable[[Array], Evaluation], theta: Array, value: float, step: Array, gain: float,
    noise: float,
) -> tuple[float, Array, float, Array] | None:  # fmt: skip
    """Shorten `step` until it earns some of its first-order `gain` (Armijo); None if none does."""
    length = 1.0
    for _ in range(40):
        trial = theta + (step if length == 1 else length * step)
        new_value, gradient = evaluate(trial)
        if new_value <= value - 1e-4 * length * gain + noise:
            return length, trial, new_value, gradient
        parabola = length * gain / (2 * (new_value - value + length * gain))
        length *= min(parabola, 0.5) if parabola > 0.05 else 0.05
    return None


class _Memory:
    """L-BFGS in compact form (Byrd, Nocedal and Schnabel), over a fixed inverse M.

    It keeps the steps s and the products z = My of the gradient's changes y, but never y.
    """

    def __init__(self, size: int) -> None:
        self._depth = min(30, max(3, _MEMORY_VALUES // size))
        self._pairs = np.empty((self._depth, 2, size))
        self._sy, self._yz = np.zeros((2, self._depth, self._depth))
        self._count, self._products = 0, np.empty((0, 2))

    def downhill(self, gradient: Array, plain: Array, last: tuple[Array, ...] | None) -> Array:
        """The step, from `plain` = M @ gradient and the last step, gradient and `plain`."""
        if last is None:
            self._count, self._products = 0, self._products[:0]
            return -plain
        slot, held = self._count % self._depth, min(self._count + 1, self._depth)
        pairs, before = self._pairs[:held].reshape(2 * held, -1), np.zeros((held, 2))
        pairs[2 * slot] = last[0].ravel()
        np.subtract(plain.ravel(), last[2].ravel(), out=pairs[2 * slot + 1])
        before[: len(self._products)] = self._products
        before[slot] = self._pairs[slot] @ last[1].ravel()
        self._products = (pairs @ gradient.ravel()).reshape(held, 2)
        sy, yz = (self._products - before).T
        if not (sy[slot] > 0 and yz[slot] > 0):
            return self.downhill(gradient, plain, None)
        self._sy[:held, slot], self._yz[:held, slot], self._yz[slot, :held] = sy, yz, yz
        self._count += 1
        order = np.arange(self._count - held, self._count) % self._depth
        R, scale, (a, b) = self._sy[order][:, order], sy[slot] / yz[slot], self._products[order].T
        first = dtrtrs(R, a)[0]
        middle = R.diagonal() * first + scale * (self._yz[order][:, order] @ first - b)
        mix = np.empty((held, 2))
        mix[order, 0], mix[order, 1] = dtrtrs(R, middle, trans=1)[0], -scale * first
        step: Array = (mix.ravel() / scale @ pairs).reshape(plain.shape)
        step += plain
        step *= -scale
        return step


def needs_proof(loss: Loss) -> bool:
    """Whether a small predicted gain is no reason to stop, unless the penalty bounds the true one.

    A Newton step holds rows at a hinge's margin that the next step may set free.
    """
    return loss.kind == SQUARED_HINGE


def _with_ridge(fit: DataFit, ridge: Ridge) -> Callable[[Array], Evaluation]:
    def evaluate(theta: Array) -> Evaluation:
        value, gradient = fit.evaluate(theta)
        gradient[:-1] += ridge.coef * theta[:-1]
        value += ridge.coef * float(np.vdot(theta[:-1], theta[:-1])) / 2
        if 0 < ridge.intercept < math.inf:
            gradient[-1] += ridge.intercept * theta[-1]
            value += ridge.intercept * float(theta[-1] @ theta[-1]) / 2
        return value, gradient

    return evaluate


def start_from_sample(fit: DataFit, ridge: Ridge, spread: Spread, unit: float) -> Array:
    """On tall data, the first few steps need only some of the rows."""
    count = max(4000, 100 * fit.shape[0])
    if fit.n_rows < 12 * count:
        return np.zeros(fit.shape)
    rows = np.sort(np.random.default_rng(0).integers(fit.n_rows, size=count))
    # The firmer penalty keeps rare columns from being fitted to a row or two.
    firmer = Ridge(ridge.coef * fit.n_rows / count, ridge.intercept)
    zero = np.zeros(fit.shape)
    return minimise(fit.on_rows(rows), firmer, spread, Stopping(3e-3, 8), zero, unit).theta


def minimise(
    fit: DataFit, ridge: Ridge, spread: Spread, stopping: Stopping, theta: Array,
    unit: float = 1.0,
) -> Solution:  # fmt: skip
    """Stop once no slope exceeds tol, and the predicted gain is below that share of the objective.

    `unit` is the size of a typical target.
    """
    evaluate, tol = _with_ridge(fit, ridge), stopping.tol
    value, gradient = evaluate(theta)
    if not (math.isfinite(value) and np.isfinite(gradient).all()):
        raise NotFiniteError
    if ridge.intercept == math.inf:  # its slope then only helps to centre the inverse
        spread = Spread(0 * spread.mean, np.hypot(*spread))
    curvature, memory = Curvature(fit, ridge, spread.mean), _Memory(theta.size)
    floor, rounding = tol * value, 8 * float(np.finfo(fit.dtype).eps)
    inverse, built, last = curvature.inverse(0), 0, None
    last_gain, length, stalls, moved = math.inf, 0.0, 0, theta

    def predict() -> tuple[Array, Array, float]:
        plain = inverse(gradient)
        step = memory.downhill(gradient, plain, last)
        return plain, step, -float(np.vdot(gradient, step))

    with Progress("quasi-Newton", stopping.max_iter) as progress:
        for iteration in range(stopping.max_iter + 1):
            if iteration > 0 and curvature.is_cheap:
                inverse, built, last = curvature.inverse(iteration), iteration, None
            plain, step, gain = predict()
            fast = length == 1 and gain <= _FAST * last_gain
            if gain <= tol * max(value, floor) and iteration > 0:
                free = gradient if ridge.intercept < math.inf else _without_last_row(gradient)
                proven = not needs_proof(fit.loss) or curvature.bounds_gain(
                    gradient, UNPROVEN * tol * value
                )
                level = (proven and steepest_slope(free, spread) <= tol * unit) or stalls >= 3
                allowance = UNPROVEN * tol * max(value, floor)
                stale = built < iteration and curvature.may_be_stale(gradient, allowance)
                if level and (stale or curvature.leaves_diagonal(gradient, allowance)):
                    inverse, built, last = curvature.inverse(iteration), iteration, None
                    plain, step, gain = predict()
                elif level:
                    # After so good a prediction, the next is right without a pass to check it.
                    sure = fast and np.abs(step).max() <= np.abs(moved).max() / 4
                    return Solution(theta + step if sure else theta, iteration, True)
            if iteration == stopping.max_iter:
                break
            if not fast and iteration - built >= curvature.lifetime(built):
                inverse, built, last = curvature.inverse(iteration), iteration, None
                plain, step, gain = predict()
            found = backtrack(evaluate, theta, value, step, gain, rounding * value)
            if found is None or stalls >= 6:
                return Solution(theta, iteration + 1, gain <= 1e-6 * max(value, floor))
            # Gains lost in the objective's rounding still count while they shrink.
            stalls += gain <= rounding * value and gain >= last_gain / 2
            length, last_gain = found[0], gain
            moved = step if length == 1 else length * step
            last = moved, gradient, plain
            _, theta, value, gradient = found
            progress.advance(objective=value)
            if stopping.observe and stopping.observe(iteration + 1, value, theta):
                return Solution(theta, iteration + 1, True)
    return Solution(theta, stopping.max_iter, False)


def _without_last_row(gradient: Array) -> Array:
    return np.vstack([gradient[:-1], np.zeros(gradient.shape[1])])
