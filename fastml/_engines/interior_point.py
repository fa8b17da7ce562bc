"""Losses with a kink, on narrow data: Mehrotra's predictor and corrector.

It takes a few dozen steps whatever the columns' units, where coordinate descent can take millions.
A row has one hinge ``max(0, level - sign * score)``, or for regression one on each side.
Two sides that meet are one hinge, tilted so that it rises both ways.
"""

import math
from functools import partial

import numpy as np

from fastml._engines.curvature import Inverse, Ridge, centred_inverse
from fastml._engines.matrix import frozen
from fastml._engines.products import block_step, pass_cost, weighted_scatter
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.interior_point import (
    EXCESS,
    RECORD,
    REST,
    ROOM,
    SHARE,
    SHORTFALL,
    SIGN,
    add_pulls,
    follow_step,
    take_step,
)
from fastml._kernels.losses import HINGE, Loss
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.pool import map_blocks, reduce_blocks
from fastml._runtime.progress import Progress

_HINGE_COST = 6  # nanoseconds in one kernel


class _Iterate:
    """The coefficients and the hinges' records, with the complementarity `gap` and `objective`."""

    def __init__(
        self, X: Matrix, signs: Array, levels: Array, costs: Array, tilt: float, ridge: Ridge
    ) -> None:
        self._tilt, self._ridge, self._curvatures = tilt, ridge, np.empty(len(costs))
        self.theta, self._stiffness = np.zeros(X.shape[1] + 1), np.ones(X.shape[1] + 1)
        self._stiffness[-1] = ridge.intercept if ridge.intercept < math.inf else 0
        margin = float(np.abs(levels).mean(axis=0) @ costs / costs.sum()) or 1.0
        hinges = np.zeros((*levels.T.shape, RECORD))
        fields = hinges.T
        fields[SIGN], fields[SHORTFALL], fields[SHARE], fields[REST] = signs, levels, 0.5, 0.5
        fields[ROOM], fields[EXCESS] = np.maximum([-levels, levels], 0) + margin
        self._rows, self._mass = (X, hinges, frozen(costs)), 2 * len(levels) * float(costs.sum())
        self._blocks = len(costs), pass_cost(X) + _HINGE_COST * len(levels), block_step(X)
        self._move(0.0)

    def _move(self, length: float) -> None:
        work = partial(take_step, *self._rows[1:], self._tilt, length, self._curvatures)
        self.gap, loss = map(sum, zip(*map_blocks(work, *self._blocks), strict=True))
        self._penalty_gradient = self._stiffness * self.theta
        self.objective = loss + float(self._penalty_gradient @ self.theta) / 2

    def _direction(self, inverse: Inverse, centre: float) -> tuple[Array, float, float]:
        """Newton's step towards products of multiplier and slack that all equal `centre`.

        Also how far it can go before something reaches zero, and the gap's second-order term.
        """

        def pulls(start: int, stop: int) -> Array:
            sums = np.zeros(len(self.theta))
            add_pulls(*self._rows, self._tilt, centre, sums, start, stop)
            return sums

        pulled: Array = reduce_blocks(pulls, np.add, *self._blocks)
        step = inverse((pulled - self._penalty_gradient)[:, None])[:, 0]
        work = partial(follow_step, *self._rows, centre, step)
        falls, crossed = zip(*map_blocks(work, *self._blocks), strict=True)
        return step, 1 / max(*falls, 1e-3), sum(crossed)

    def advance(self) -> float:
        """Take one step, and return its length."""
        inverse = centred_inverse(weighted_scatter(self._rows[0], self._curvatures), self._ridge)
        _, reach, crossed = self._direction(inverse, 0.0)
        length = min(1.0, reach)
        shrunk = max(1 - length + length**2 * crossed / self.gap, 0.0)
        step, reach, _ = self._direction(inverse, shrunk**3 * self.gap / self._mass)
        length = min(1.0, 0.995 * reach)
        self.theta += length * step
        self._move(length)
        return length


def interior_point(
    X: Matrix, loss: Loss, targets: Array, costs: Array, bias: float, stopping: Stopping
) -> Solution:
    """Minimise ``|theta|² / 2 + sum(costs * loss)``, to a relative gap of a hundredth of tol."""
    tilt = 0.0
    if loss.kind == HINGE:
        signs, levels = targets[None], np.ones((1, len(targets)))
    elif loss.threshold == 0:
        signs, levels, costs, tilt = np.ones((1, 1)), targets[None], 2 * costs, 0.5
    else:
        signs = np.array([[1.0], [-1.0]])
        levels = signs * targets - loss.threshold
    point = _Iterate(X, signs, levels, costs, tilt, Ridge(1.0, bias**-2 if bias else math.inf))
    goal, infeasible = max(stopping.tol / 100, 1e-13), 1.0
    least = 1e-12 * point.gap
    with Progress("interior point") as progress:
        for iteration in range(1, stopping.max_iter + 1):
            infeasible *= 1 - point.advance()
            if point.gap <= goal * max(point.objective, least) and infeasible <= goal:
                return Solution(point.theta[:, None], iteration, True)
            progress.advance(gap=point.gap)
    return Solution(point.theta[:, None], stopping.max_iter, False)
