"""The rows of a logistic regression, in memory or on Dask, and the fit to them."""

from functools import partial
from typing import Any

import numpy as np

from fastml._api.base import Estimator
from fastml._api.convex import checked_factors, classes_and_weights
from fastml._api.inputs import check_X
from fastml._api.partitions import LABELS, block_codes, count_classes, merge_classes, read_blocks
from fastml._engines.convex import solve_smooth
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.moments import merge
from fastml._engines.newton import SmallDesign
from fastml._engines.origins import Spread
from fastml._engines.partitioned_convex import PartitionedSmoothProblem, Recipe, spread_moments
from fastml._engines.partitions import Block, merge_each
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.losses import Loss, named_loss
from fastml._kernels.rows import Array


def n_outputs(classes: Array) -> int:
    return 1 if len(classes) == 2 else len(classes)


def _loss(classes: Array) -> Loss:
    return named_loss("log_loss" if len(classes) == 2 else "softmax")


def _targets(classes: Array, codes: Array) -> Array:
    return 2 * codes - 1 if len(classes) == 2 else codes


class LocalRows:
    def __init__(self, model: Estimator, X: Any, y: Any, weights: Any, class_weight: Any) -> None:
        self.X = check_X(model, X, reset=True, finite=False)
        self.classes, self._codes, weights, factors = classes_and_weights(
            y, self.X.shape[0], weights, class_weight
        )
        self._weights = weights if class_weight is None else weights * factors[self._codes]
        self.mass = float(self._weights.sum())

    def solve(
        self, bias: float, penalty: Penalty, stopping: Stopping, start: Array | None
    ) -> Solution:
        weights, count = self._weights / self.mass, n_outputs(self.classes)
        small = SmallDesign.of(self.X, bias, weights) if count == 1 else None
        rows = _loss(self.classes), _targets(self.classes, self._codes), weights
        return solve_smooth(self.X, small, *rows, count, bias, penalty, stopping, start)


def _survey(block: Block) -> tuple[Any, ...]:
    return count_classes(block), spread_moments(block)


def _block_rows(classes: Array, factors: Array, block: Block) -> tuple[Array, Array]:
    codes = block_codes(block, classes)
    weights = factors.take(codes)
    return _targets(classes, codes), weights if block.weights is None else weights * block.weights


class PartitionedRows:
    """X has only the type and the columns of the data."""

    def __init__(self, model: Estimator, X: Any, y: Any, weights: Any, class_weight: Any) -> None:
        self._data = data = read_blocks(model, X, y, weights, check_y=LABELS)
        (self.classes, mass), found = data.fold(
            _survey, partial(merge_each, (merge_classes, merge))
        )
        self._spread = Spread(found.mean, np.sqrt(found.variance))
        self._factors = checked_factors(class_weight, self.classes, np.arange(len(mass)), mass)
        self.X, self.mass = np.zeros((1, data.n_features), data.dtype), float(mass @ self._factors)

    def solve(
        self, bias: float, penalty: Penalty, stopping: Stopping, start: Array | None
    ) -> Solution:
        rows = partial(_block_rows, self.classes, self._factors / self.mass)
        settings = n_outputs(self.classes), bias, stopping.tol, penalty.l1 > 0, self._spread
        recipe = Recipe(rows, _loss(self.classes), *settings)
        return PartitionedSmoothProblem(self._data, recipe).solve(penalty, stopping, start)
