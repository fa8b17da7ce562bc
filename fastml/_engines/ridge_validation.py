"""Cross-validation of least squares that reads each row once for all folds."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fastml._engines.centred import Design
from fastml._engines.least_squares import Problem, pose
from fastml._engines.matrix import frozen, take_rows
from fastml._engines.moments import Moments, cross_moments, merge, moments
from fastml._kernels.rows import Array, Csr, Matrix

_MOST_KEPT_VALUES = 2**26  # in the scatter matrices of all folds


def is_partition(splits: Sequence[tuple[Array, Array]], n_rows: int) -> bool:
    """Whether the test rows cover each row once, and every fold trains on all the others."""
    groups = [[test for _, test in splits], *splits]
    return all((np.bincount(np.concatenate(rows), minlength=n_rows) == 1).all() for rows in groups)


class Folds:
    """The problem of each split's training rows; from merged `moments` where that is possible."""

    def __init__(
        self, X: Matrix, Y: Array, weights: Array | None, intercept: bool,
        splits: list[tuple[Array, Array]], widest_sparse: float,
    ) -> None:  # fmt: skip
        self._X, self._Y, self._weights, self._splits = X, Y, weights, splits
        self._intercept, self._widest_sparse, (n_rows, d) = intercept, widest_sparse, X.shape
        self._counts = [
            len(train) if weights is None else int(np.count_nonzero(weights[train]))
            for train, _ in splits
        ]
        if not all(self._counts) or not all(len(test) for _, test in splits):
            raise ValueError(
                "Every split of cv needs test rows, and training rows of positive weight."
            )
        self.moments: list[Moments] = []  # of each split's test rows
        if (
            min(self._counts) > d
            and (d <= widest_sparse or not isinstance(X, Csr))
            and len(splits) * max(d**2, n_rows, 1000 * len(splits)) <= _MOST_KEPT_VALUES
            and is_partition(splits, n_rows)
        ):
            self.moments = [cross_moments(X, weights, Y, rows=test) for _, test in splits]

    def problem(self, k: int) -> Problem:
        X, Y, weights, (train, test) = self._X, self._Y, self._weights, self._splits[k]
        if not self.moments:
            own = None if weights is None else frozen(weights[train])
            rows = take_rows(X, train)
            return pose(rows, frozen(Y[train]), own, self._intercept, self._widest_sparse)
        masked = np.ones(len(Y)) if weights is None else np.array(weights)
        masked[test] = 0
        merged = reduce(merge, self.moments[:k] + self.moments[k + 1 :])
        return Problem(X, Y, frozen(masked), self._intercept, merged, self._counts[k])


def r_squared(
    problem: Problem, coefs: list[Array], X: Matrix, Y: Array, weights: Array | None
) -> list[float]:
    """Of each set of coefficients of `problem` on other rows, averaged over the targets."""
    weights = None if weights is None else frozen(weights)
    design, stacked = Design(X, weights, problem.means[0]), np.concatenate(coefs, axis=1)
    targets = design.weigh(Y - problem.means[1])

    def squares(rows: slice) -> Array:
        predicted = design.rows_times(rows, stacked).reshape(-1, len(coefs), Y.shape[1])
        errors = predicted - targets[rows, None]
        return np.einsum("iat,iat->at", errors, errors)

    missed, total = design.fold(squares, stacked.shape[1]), moments(frozen(Y), weights).squares
    unexplained = np.divide(missed, total, out=np.sign(missed), where=total > 0)
    scores: list[float] = (1 - unexplained.mean(axis=1)).tolist()
    return scores if len(Y) > 1 else [np.nan] * len(coefs)
