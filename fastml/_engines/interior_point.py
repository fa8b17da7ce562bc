"""Losses with a kink, on narrow data: Mehrotra's predictor and corrector.

It takes a few dozen steps whatever the columns' units, where coordinate descent can take millions.
A row has one hinge ``max(0, level - sign * score)``, or for regression one on each side.
Two sides that meet are one hinge, tilted so that it rises both ways.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

from fastml._engines.curvature import Inverse, Ridge, centred_inverse
from fastml._engines.data_fit import padded, whole_vectors
from fastml._engines.matrix import frozen
from fastml._engines.moments import cross_moments
from fastml._engines.newton import SmallDesign, factor_of, is_well_conditioned
from fastml._engines.products import times, transpose_times
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.interior_point import (
    EXCESS,
    FIELDS,
    REST,
    ROOM,
    SHARE,
    SHORTFALL,
    SIGN,
    follow_step,
    row_pulls,
    take_step,
)
from fastml._kernels.losses import HINGE, Loss
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress

_HINGE_COST = 4  # nanoseconds in one kernel


class _Algebra(NamedTuple):
    """What a step needs of X with its column of ones. Vectors over the rows are padded."""

    stiffness: Array  # the penalty's second derivatives
    scores: Callable[[Array], Array]
    pulled: Callable[[Array], Array]
    inverse: Callable[[Array], Inverse]  # of the Hessian with these curvatures


def _of_rows(X: Matrix, bias: float) -> _Algebra:
    n_rows, ridge = X.shape[0], Ridge(1.0, bias**-2 if bias else math.inf)
    padding = np.zeros(whole_vectors(n_rows) - n_rows)

    def inverse(curvatures: Array) -> Inverse:
        solve = centred_inverse(cross_moments(X, frozen(curvatures[:n_rows])), ridge)
        return lambda gradient: solve(gradient[:, None])[:, 0]

    return _Algebra(
        np.append(np.ones(X.shape[1]), ridge.intercept if bias else 0),
        lambda step: np.append(times(X, step[:-1], float(step[-1])), padding),
        lambda pulls: np.append(transpose_times(X, pulls[:n_rows]), pulls.sum()),
        inverse,
    )


@np.errstate(invalid="ignore", over="ignore")
def _of_copy(small: SmallDesign, costs: Array) -> _Algebra | None:
    stiffness = small.shares**2
    if not is_well_conditioned(small.hessian(costs, stiffness)):
        return None

    def inverse(curvatures: Array) -> Inverse:
        factor = factor_of(small.hessian(curvatures, stiffness))
        return lambda gradient: dpotrs(factor, gradient)[0]

    return _Algebra(stiffness, small.columns.T.dot, small.columns.dot, inverse)


class _Iterate:
    """The coefficients and the hinges' fields, with the complementarity `gap` and `objective`."""

    def __init__(
        self, algebra: _Algebra, signs: Array, levels: Array, costs: Array, tilt: float
    ) -> None:
        self._algebra, self._tilt, self.theta = algebra, tilt, np.zeros(len(algebra.stiffness))
        self._curvatures, self._pulls = np.empty((2, len(costs)))
        margin = float(np.abs(levels).sum(axis=0) @ costs / costs.sum()) / len(levels) or 1.0
        hinges = np.zeros((len(levels), FIELDS, len(costs)))
        fields = hinges.swapaxes(0, 1)
        fields[SIGN], fields[SHORTFALL], fields[SHARE], fields[REST] = signs, levels, 0.5, 0.5
        fields[ROOM], fields[EXCESS] = np.maximum([-levels, levels], 0) + margin
        self._rows, self._mass = (hinges, costs), 2 * len(levels) * float(costs.sum())
        self._blocks = len(costs), _HINGE_COST * len(levels), whole_vectors(1)
        self._move(0.0)

    def _move(self, length: float) -> None:
        work = partial(take_step, *self._rows, self._tilt, length, self._curvatures)
        self.gap, loss = map(sum, zip(*map_blocks(work, *self._blocks), strict=True))
        self._penalty_gradient = self._algebra.stiffness * self.theta
        self.objective = loss + float(self._penalty_gradient.dot(self.theta)) / 2

    def _direction(self, inverse: Inverse, centre: float) -> tuple[Array, float, float]:
        """Newton's step towards products of multiplier and slack that all equal `centre`.

        Also how far it can go before something reaches zero, and the gap's second-order term.
        """
        map_blocks(partial(row_pulls, *self._rows, self._tilt, centre, self._pulls), *self._blocks)
        step = inverse(self._algebra.pulled(self._pulls) - self._penalty_gradient)
        work = partial(follow_step, *self._rows, centre, self._algebra.scores(step))
        falls, crossed = zip(*map_blocks(work, *self._blocks), strict=True)
        return step, 1 / max(*falls, 1e-3), sum(crossed)

    def advance(self) -> float:
        """Take one step, and return its length."""
        inverse = self._algebra.inverse(self._curvatures)
        _, reach, crossed = self._direction(inverse, 0.0)
        length = min(1.0, reach)
        shrunk = max(1 - length + length**2 * crossed / self.gap, 0.0)
        step, reach, _ = self._direction(inverse, shrunk**3 * self.gap / self._mass)
        length = min(1.0, 0.995 * reach)
        self.theta += length * step
        self._move(length)
        return length


def interior_point(
    X: Matrix, small: SmallDesign | None, loss: Loss, targets: Array, costs: Array, bias: float,
    stopping: Stopping,
) -> Solution:  # fmt: skip
    """Minimise ``|theta|² / 2 + sum(costs * loss)``, to a relative gap of a hundredth of tol."""
    tilt, targets, costs = 0.0, padded(targets), padded(costs)
    if loss.kind == HINGE:
        signs, levels = targets[None], np.ones((1, len(targets)))
    elif loss.threshold == 0:
        signs, levels, costs, tilt = np.ones((1, 1)), targets[None], frozen(2 * costs), 0.5
    else:
        signs = np.array([[1.0], [-1.0]])
        levels = signs * targets - loss.threshold
    algebra = (small and _of_copy(small, costs)) or _of_rows(X, bias)
    point = _Iterate(algebra, signs, levels, costs, tilt)
    goal, infeasible, least = max(stopping.tol / 100, 1e-13), 1.0, 1e-12 * point.gap
    iteration, converged = 0, False
    with Progress("interior point") as progress:
        while iteration < stopping.max_iter and not converged:
            iteration, infeasible = iteration + 1, infeasible * (1 - point.advance())
            converged = point.gap <= goal * max(point.objective, least) and infeasible <= goal
            progress.advance(gap=point.gap)
    theta = np.zeros((X.shape[1] + 1, 1))
    theta[: len(point.theta), 0] = point.theta
    return Solution(theta, iteration, converged)
