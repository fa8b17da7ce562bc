"""What the estimators with a squared error and a closed form share."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_X, require_finite
from fastml._api.linear import LinearRegressor
from fastml._api.moments import check_moments, optional_weights
from fastml._api.partitions import TARGETS, measure_products, read_blocks
from fastml._api.targets import check_targets
from fastml._engines.least_squares import Problem, Solution, pose
from fastml._engines.partitioned_least_squares import PartitionedProblem
from fastml._kernels.rows import Array, Matrix


class LeastSquaresModel(LinearRegressor):
    fit_intercept: bool

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Array, Array | None]:
        """X is not yet known to be finite; `_pose` sees to that."""
        X = check_X(self, X, reset=True, finite=False, keep_fortran=True)
        y = check_targets(y, X.shape[0], multi_output=True)
        return X, y, optional_weights(sample_weight, X.shape[0])

    def _pose(
        self, X: Matrix, y: Array, weights: Array | None, widest_sparse: float = np.inf
    ) -> Problem:
        problem = pose(X, y.reshape(len(y), -1), weights, bool(self.fit_intercept), widest_sparse)
        if problem.X is not X:  # rows without weight were dropped unseen
            require_finite(X)
        check_moments(problem.moments, X)
        return problem

    def _problem(
        self, X: Any, y: Any, sample_weight: Any, widest_sparse: float
    ) -> tuple[Problem, Array]:
        """From the arguments of `fit`, local or on Dask; and an array with y's columns."""
        if not is_dask(X):
            X, y, weights = self._read(X, y, sample_weight)
            return self._pose(X, y, weights, widest_sparse), y
        data = read_blocks(
            self, X, y, sample_weight, check_y=TARGETS, many_passes=False, finite=False,
            keep_fortran=True,
        )  # fmt: skip
        found, log_weights, flat = measure_products(data)
        problem = PartitionedProblem.of(data, found, bool(self.fit_intercept), log_weights)
        return problem, problem.Y[0] if flat else problem.Y

    def _keep(self, problem: Problem, coef: Array, flat: bool) -> None:
        """Store float64 coefficients (features x targets) in the type of X."""
        coef = coef.astype(problem.X.dtype, copy=False)
        # After the rounding, which a large mean would otherwise magnify.
        intercept = problem.intercepts(coef).astype(coef.dtype, copy=False)
        self.coef_ = np.ascontiguousarray(coef[:, 0] if flat else coef.T)
        self.intercept_ = (intercept[0] if flat else intercept) if self.fit_intercept else 0.0

    def _warn_unless_converged(self, solution: Solution) -> None:
        if not solution.converged:
            warnings.warn(
                f"{type(self).__name__} stopped at its limit of iterations before reaching tol. "
                "Scale the columns, or raise tol or the limit.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags
