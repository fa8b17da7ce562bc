"""Losses with a kink, on narrow data: Mehrotra's predictor and corrector.

It takes a few dozen steps whatever the columns' units, where coordinate descent can take millions.
A row has one hinge ``max(0, level - sign * score)``, or for regression one on each side.
"""

import math

import numpy as np

from fastml._engines.curvature import Inverse, Ridge, centred_inverse
from fastml._engines.design import times, transpose_times, weighted_scatter
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.losses import HINGE, Loss
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.progress import Progress


class _Iterate:
    """`duals` holds each hinge's multiplier, as a share of its cost, and 1 less that share.

    `slacks` holds, paired with them, the room before the hinge and the loss beyond it.
    """

    def __init__(self, X: Matrix, signs: Array, levels: Array, costs: Array, ridge: Ridge) -> None:
        self._X, self._signs, self._levels, self._costs, self._ridge = (
            X,
            signs,
            levels,
            costs,
            ridge,
        )
        self.theta, self._shortfalls = np.zeros(X.shape[1] + 1), levels.copy()
        self.duals = np.full((2, *levels.shape), 0.5)
        margin = np.average(np.abs(levels).mean(axis=0), weights=costs) or 1.0
        self.slacks = np.maximum([-levels, levels], 0) + margin

    def summed(self, terms: Array) -> float:
        return float((terms @ self._costs).sum())

    def objective(self) -> float:
        penalty = float(self._penalty_gradient() @ self.theta) / 2
        return penalty + self.summed(np.maximum(self._shortfalls, 0))

    def _penalty_gradient(self) -> Array:
        gradient = self.theta.copy()
        gradient[-1] *= self._ridge.intercept if self._ridge.intercept < math.inf else 0
        return gradient

    def _direction(
        self, inverse: Inverse, ratios: Array, softness: Array, aims: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Newton's step towards ``duals * slacks == duals * aims``, and its change in scores."""
        unmet = (self._shortfalls + aims[0] - aims[1]) * softness
        pulls = (self._signs * (self.duals[0] + unmet)).sum(axis=0) * self._costs
        gradient = np.append(transpose_times(self._X, pulls), pulls.sum())
        step = inverse((gradient - self._penalty_gradient())[:, None])[:, 0]
        gains, duals = self._signs * times(self._X, step[:-1], step[-1]), np.empty(aims.shape)
        np.subtract(unmet, gains * softness, out=duals[0])
        np.negative(duals[0], out=duals[1])
        return step, gains, duals, aims - self.slacks - ratios * duals

    def _reach(self, duals: Array, slacks: Array) -> float:
        """How far a step can go before something reaches zero."""
        return -1 / min((duals / self.duals).min(), (slacks / self.slacks).min(), -1e-3)

    def advance(self, gap: float) -> float:
        """Take one step from this complementarity gap, and return its length."""
        ratios = self.slacks / self.duals
        softness = 1 / (ratios[0] + ratios[1])
        moments = weighted_scatter(self._X, softness.sum(axis=0) * self._costs)
        system = centred_inverse(moments, self._ridge), ratios, softness
        _, _, duals, slacks = self._direction(*system, np.zeros(ratios.shape))
        length, crossed = min(1, self._reach(duals, slacks)), duals * slacks
        shrunk = max(1 - length + length**2 * self.summed(crossed) / gap, 0)
        centre = shrunk**3 * gap / (2 * len(softness) * self._costs.sum())
        step, gains, duals, slacks = self._direction(*system, (centre - crossed) / self.duals)
        length = min(1, 0.995 * self._reach(duals, slacks))
        self.theta = self.theta + length * step
        self._shortfalls -= length * gains
        self.duals += length * duals
        self.slacks += length * slacks
        return length


def interior_point(
    X: Matrix, loss: Loss, targets: Array, costs: Array, bias: float, stopping: Stopping
) -> Solution:
    """Minimise ``|theta|² / 2 + sum(costs * loss)``, to a relative gap of a hundredth of tol."""
    if loss.kind == HINGE:
        signs, levels = targets[None], np.ones((1, len(targets)))
    else:
        signs = np.array([[1.0], [-1.0]])
        levels = signs * targets - loss.threshold
    point = _Iterate(X, signs, levels, costs, Ridge(1.0, bias**-2 if bias else math.inf))
    goal, infeasible = max(stopping.tol / 100, 1e-13), 1.0
    gap = first_gap = point.summed(point.duals * point.slacks)
    with Progress("interior point") as progress:
        for iteration in range(1, stopping.max_iter + 1):
            infeasible *= 1 - point.advance(gap)
            gap = point.summed(point.duals * point.slacks)
            if gap <= goal * max(point.objective(), 1e-12 * first_gap) and infeasible <= goal:
                return Solution(point.theta[:, None], iteration, True)
            progress.advance(gap=gap)
    return Solution(point.theta[:, None], stopping.max_iter, False)
