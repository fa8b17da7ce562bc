"""`SmoothProblem` on blocks: the solvers run on the client, and each sum over rows is one pass."""

import math
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.convex import SmoothProblem
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.curvature import Ridge
from fastml._engines.data_fit import DataFit, Evaluation, add_evaluations
from fastml._engines.memory import require_memory
from fastml._engines.moments import Moments, merge
from fastml._engines.origins import Spread, sampled_spread
from fastml._engines.partitions import Block, Partitioned, merge_each
from fastml._engines.quasi_newton import Solution, Stopping, start_from_sample
from fastml._kernels.losses import Loss
from fastml._kernels.rows import Array


def spread_moments(block: Block) -> Moments | None:
    """The block's `sampled_spread`, in a form that merges."""
    weights = block.weights_or_ones()
    if not (mass := weights.sum(keepdims=True)):
        return None
    mean, deviation = sampled_spread(block.X, weights)
    return Moments(mass, mean, np.zeros(len(mean)), mass * deviation**2)


class Recipe(NamedTuple):
    """How each block poses its part. The parts' weights together sum to 1."""

    rows: Callable[[Block], tuple[Array, Array]]  # a block's targets and weights
    loss: Loss
    n_outputs: int
    bias: float
    tol: float
    sparse_penalty: bool
    spread: Spread


class _Part(SmoothProblem):
    def __init__(self, block: Block, recipe: Recipe) -> None:
        rows, loss, *settings = recipe
        targets, weights = rows(block)
        super().__init__(block.X, loss, targets, weights, *settings)  # type: ignore[arg-type]
        self.mass = float(weights.sum())
        self._last: tuple[Array, Evaluation] | None = None

    def evaluate(self, theta: Array) -> Evaluation:
        if self._last is None or not np.array_equal(self._last[0], theta):
            self._last = theta, self._fit.evaluate(theta)
        return self._last[1]


def _part(block: Block, recipe: Recipe) -> _Part:
    return block.remember("smooth", None, lambda: _Part(block, recipe))


def _begin(block: Block, recipe: Recipe, ridge: Ridge | None) -> tuple[Any, ...]:
    """What all parts agree on, and this one's share of a start from its own sample."""
    part = _part(block, recipe)
    fit, mass, start = part._fit, part.mass, np.zeros(part._fit.shape)
    if ridge and mass:
        own = Ridge(ridge.coef * mass, ridge.intercept * mass)
        start = mass * start_from_sample(fit, own, part._spread, mass)
    return (part._origin, part._spread, fit.dtype, fit.row_cost), start


def _evaluate(block: Block, recipe: Recipe, theta: Array) -> Evaluation:
    return _part(block, recipe).evaluate(theta)


def _at(block: Block, recipe: Recipe, theta: Array, method: Any, *args: Any) -> Any:
    part = _part(block, recipe)
    part.evaluate(theta)  # free, unless the block has been loaded anew
    return method(part._fit, *args)


def _share_of_covariances(fit: DataFit, draws_per_row: float) -> list[Moments]:
    return fit.covariances(math.ceil(draws_per_row * fit.n_rows))


def _merge_outputs(a: list[Moments], b: list[Moments]) -> list[Moments]:
    """A list of one stands for all outputs."""
    return [merge(a[k % len(a)], b[k % len(b)]) for k in range(max(len(a), len(b)))]


def _first(a: Any, b: Any) -> Any:
    return a


class _PartitionedFit(DataFit):
    has_rows = False

    def __init__(self, data: Partitioned, recipe: Recipe, dtype: Any, row_cost: float) -> None:
        self.X, self.shape = data.outline, (data.n_features + 1, recipe.n_outputs)
        self.n_rows, self.coupled = data.shape[0], recipe.n_outputs > 1
        self.dtype, self.row_cost, self._data, self._recipe = dtype, row_cost, data, recipe
        self.loss, self._theta = recipe.loss, np.empty(0)

    def evaluate(self, theta: Array) -> Evaluation:
        if not np.array_equal(theta, self._theta):
            self._found = self._data.fold(_evaluate, add_evaluations, self._recipe, theta.copy())
            self._theta = theta.copy()
        return self._found[0], self._found[1].copy()

    def _fold(self, method: Any, merge: Any, *args: Any) -> Any:
        return self._data.fold(_at, merge, self._recipe, self._theta, method, *args)

    def variances(self) -> Moments:
        return self._fold(DataFit.variances, merge)

    def covariances(self, draws: int) -> list[Moments]:
        found = self._fold(_share_of_covariances, _merge_outputs, draws / self.n_rows)
        return [own._replace(scatter=own.scatter.copy()) for own in found]  # which is overwritten

    def hessian(self, features: Array, outputs: Array, origin: Array) -> Array:
        count = len(features)
        require_memory(4 * 8 * count**2, f"The curvatures of {count} partitioned coefficients")
        return self._fold(DataFit.hessian, add, features, outputs, origin).copy()


class PartitionedSmoothProblem(SmoothProblem):
    """For the losses of classes, whose value at zero is the logarithm of their number."""

    def __init__(self, data: Partitioned, recipe: Recipe) -> None:
        self._data, self._recipe, self._bias, self._unit = data, recipe, recipe.bias, 1.0

    def solve(self, penalty: Penalty, stopping: Stopping, start: Array | None = None) -> Solution:
        ridge = None if penalty.l1 or start is not None else self._ridge(penalty)
        (self._origin, self._spread, *facts), self._guess = self._data.fold(
            _begin, partial(merge_each, (_first, add)), self._recipe, ridge
        )
        self._fit = _PartitionedFit(self._data, self._recipe, *facts)
        return super().solve(penalty, stopping, start)

    def _cold_start(self, ridge: Ridge) -> Array:
        """The mean of the blocks' own solutions, unless they differ too much for that to help."""
        at_zero = math.log(max(self._fit.shape[1], 2))
        helps = self._fit.evaluate(self._guess)[0] < at_zero
        return self._guess if helps else np.zeros(self._fit.shape)
