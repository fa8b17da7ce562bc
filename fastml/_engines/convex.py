"""Fitting a linear model with any smooth loss and any elastic net, by the solver that suits."""

import math

import numpy as np

from fastml._engines import newton, proximal_newton, quasi_newton
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.curvature import Ridge
from fastml._engines.data_fit import DataFit
from fastml._engines.newton import SmallDesign
from fastml._engines.origins import Spread, sampled_spread, shift_far_columns
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.losses import SQUARED, Loss
from fastml._kernels.rows import Array, Matrix

_FLOAT32_TOL = 1e-5  # from here up, float32 products err far below the tolerance


def target_spread(loss: Loss, targets: Array, weights: Array) -> float:
    """The weighted deviation of a regression's targets; 1 for classes."""
    if loss.kind < SQUARED:
        return 1.0
    mass = weights.sum()
    return math.sqrt(weights.dot((targets - weights.dot(targets) / mass) ** 2) / mass)


class SmoothProblem:
    """Minimises ``sum(weights * loss(targets, X @ coef + intercept))`` plus a penalty.

    Weights should sum to 1, since tolerances are absolute. The intercept is
    the coefficient of a constant column of height `bias`, and is penalised as such: 0 means no
    intercept, and infinity a free one.
    """

    def __init__(
        self, X: Matrix, loss: Loss, targets: Array, weights: Array, n_outputs: int, bias: float,
        tol: float, sparse_penalty: bool, spread: Spread | None = None,
    ) -> None:  # fmt: skip
        self._spread, self._origin = spread or sampled_spread(X, weights), np.zeros(X.shape[1])
        single = X.dtype == np.float32 and n_outputs > 1 and tol >= _FLOAT32_TOL
        reach = 30.0 if single else 1e4  # deviations from 0 that the products can bear
        if bias == math.inf:
            # Coordinate descent also slows down on columns that resemble the intercept's.
            X, self._origin = shift_far_columns(X, self._spread, 3 if sparse_penalty else reach)
            self._spread = self._spread._replace(mean=self._spread.mean - self._origin)
        single &= not (np.abs(self._spread.mean) > reach * self._spread.deviation).any()
        self._fit, self._bias = DataFit(X, loss, targets, weights, n_outputs, single), bias
        self._unit = target_spread(loss, targets, weights) or 1.0

    def solve(self, penalty: Penalty, stopping: Stopping, start: Array | None = None) -> Solution:
        """`start` and the result have a row for each feature and a last one of intercepts."""
        fit, share, observe = (
            self._fit,
            1 / self._bias if self._bias else math.inf,
            stopping.observe,
        )
        if start is not None:
            start = start - start.mean(axis=1, keepdims=True) * (fit.coupled and not penalty.l1)
            start[-1] = (start[-1] + self._origin @ start[:-1]) * (self._bias > 0)
        if observe:
            stopping = stopping._replace(
                observe=lambda count, value, theta: observe(count, value, self._unshifted(theta))
            )
        if penalty.l1:
            found = proximal_newton.minimise(fit, penalty, share, self._spread, stopping, start)
        else:
            ridge = self._ridge(penalty)
            start = self._cold_start(ridge) if start is None else start
            found = quasi_newton.minimise(fit, ridge, self._spread, stopping, start, self._unit)
            if fit.coupled:  # as the minimum does, but for rounding
                found.theta[:] -= found.theta.mean(axis=1, keepdims=True)
        return found._replace(theta=self._unshifted(found.theta))

    def _ridge(self, penalty: Penalty) -> Ridge:
        return Ridge(penalty.l2, penalty.l2 * (1 / self._bias) ** 2 if self._bias else math.inf)

    def _cold_start(self, ridge: Ridge) -> Array:
        return quasi_newton.start_from_sample(self._fit, ridge, self._spread, self._unit)

    def _unshifted(self, theta: Array) -> Array:
        intercept = theta[-1] - self._origin @ theta[:-1]
        return np.vstack([theta[:-1], intercept - self._fit.coupled * intercept.mean()])


def solve_smooth(
    X: Matrix, small: SmallDesign | None, loss: Loss, targets: Array, weights: Array,
    n_outputs: int, bias: float, penalty: Penalty, stopping: Stopping, start: Array | None = None,
) -> Solution:  # fmt: skip
    """`SmoothProblem.solve`, by plain Newton steps if one output has a `small` copy of X."""
    if small:
        unit = target_spread(loss, targets, weights) or 1.0
        if found := newton.minimise(small, loss, targets, weights, penalty, stopping, start, unit):
            return found
    settings = n_outputs, bias, stopping.tol, penalty.l1 > 0
    return SmoothProblem(X, loss, targets, weights, *settings).solve(penalty, stopping, start)
