"""Least squares on blocks. Merged moments solve most problems; the rest revisit the rows."""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from fastml._engines.centred import Design, stacked_triangle
from fastml._engines.least_squares import Problem
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments
from fastml._engines.partitions import Block, Partitioned, merge_each
from fastml._kernels.rows import Array


def _ask(block: Block, whole: tuple[Any, ...], method: Any, *args: Any) -> Any:
    """Call a method of the block's own problem, which is centred as the whole is."""
    targets, intercept, moments = whole
    Y = frozen(block.y.reshape(len(block.y), -1)[:, targets])
    return method(Problem(block.X, Y, block.weights, intercept, moments, len(Y)), *args)


def _full_triangle(problem: Problem) -> Array:
    return problem.design.full_triangle(problem.centred_targets)


def _square(triangle: Array) -> Array:
    return np.pad(triangle, ((0, triangle.shape[1] - len(triangle)), (0, 0)))


def _triangle_about(block: Block, mean: Array) -> Array:
    return Design(block.X, None, mean).full_triangle(np.empty((block.X.shape[0], 0)))


def centred_triangle(data: Partitioned, mean: Array) -> Array:
    """R of the QR decomposition of the centred rows."""
    return _square(data.fold(_triangle_about, stacked_triangle, mean))[1:, 1:]


@dataclass(frozen=True)
class PartitionedProblem(Problem):
    """X is only an outline, and Y holds the numbers of the targets."""

    data: Partitioned
    sum_of_log_weights: float

    @classmethod
    def of(
        cls, data: Partitioned, found: Moments, intercept: bool, log_weights: float
    ) -> "PartitionedProblem":
        targets, n_rows = np.arange(len(found.squares) - data.n_features), data.census.n_weighted
        return cls(data.outline, targets[None], None, intercept, found, n_rows, data, log_weights)

    def _fold(self, method: Any, merge: Any, *args: Any) -> Any:
        whole = self.Y[0], self.intercept, self.moments._replace(scatter=None)
        return self.data.fold(_ask, merge, whole, method, *args)

    @property
    def log_weights(self) -> float:
        return self.sum_of_log_weights

    def triangle(self) -> Array:
        lead = int(self.intercept)
        return _square(self._fold(_full_triangle, stacked_triangle))[lead:, lead:]

    def residuals(self, coef: Array) -> tuple[Array, Array]:
        return self._fold(Problem.residuals, partial(merge_each, (add, add)), coef)

    def squared_lengths(self, directions: Array, columns: Any) -> Array:
        return self._fold(Problem.squared_lengths, add, directions, columns)
