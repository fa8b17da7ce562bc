"""Held-out errors along a path. Folds are weights on the one matrix, or merged moments."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fastml._engines.coordinate_descent import Penalty
from fastml._engines.lasso import (
    MomentsProblem,
    Outcome,
    Path,
    Problem,
    follow_path,
    moments_pay,
    on_working_set,
    raw_products,
)
from fastml._engines.matrix import frozen, take_rows, to_scipy
from fastml._engines.moments import Moments, cross_moments, merge
from fastml._engines.ridge_validation import is_partition
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import Progress

Fold = tuple[Array, Array]  # the numbers of the training rows and of the test rows
_ERROR_CELLS = 2**20


def _errors_from_moments(test: Moments, path: Path) -> Array:
    mixes = np.column_stack([path.coefs, -np.ones(len(path.coefs))])
    variances = np.einsum("ij,ij->i", mixes @ raw_products(test, True), mixes)
    errors: Array = np.maximum(variances, 0) + (mixes @ test.mean + path.intercepts) ** 2
    return errors


class CrossValidation:
    """The problem on all rows, as `whole`, and the errors of its folds."""

    def __init__(
        self, X: Matrix, y: Array, weights: Array, fit_intercept: bool, folds: Sequence[Fold]
    ) -> None:
        self._X, self._y, self._weights, self._folds = X, y, weights, folds
        self._fit_intercept, self._zeros = fit_intercept, np.zeros(X.shape[1])
        self._by_moments = moments_pay(X, many_solves=True)
        self._tested: list[Moments] = []
        # Merging costs folds² matrices, and so only pays for a few.
        if self._by_moments and len(folds) <= 20 and is_partition(folds, len(y)):
            self._tested = [self._moments_of(test) for _, test in folds]
            self.whole = self._from_moments(reduce(merge, self._tested))
        else:
            self.whole = self._weighted(weights)

    def _rows(self, rows: Array) -> Matrix:
        if (np.diff(rows) == 1).all():
            return take_rows(self._X, slice(rows[0], rows[-1] + 1))
        return take_rows(self._X, rows)

    def _moments_of(self, rows: Array) -> Moments:
        return cross_moments(self._rows(rows), frozen(self._weights[rows]), self._y[rows])

    def _from_moments(self, moments: Moments) -> Problem:
        return MomentsProblem(moments, 0, self._fit_intercept, self._zeros)

    def _weighted(self, weights: Array) -> Problem:
        if self._by_moments:
            return self._from_moments(cross_moments(self._X, frozen(weights), self._y))
        return on_working_set(self._X, self._y, weights, self._fit_intercept, self._zeros)

    def _training_problem(self, fold: int) -> Problem:
        if self._tested:
            return self._from_moments(reduce(merge, self._tested[:fold] + self._tested[fold + 1 :]))
        counts = np.bincount(self._folds[fold][0], minlength=len(self._y))
        return self._weighted(self._weights * counts)

    def _test_errors(self, fold: int, path: Path) -> Array:
        if self._tested:
            return _errors_from_moments(self._tested[fold], path)
        test, used = self._folds[fold][1], np.flatnonzero(path.coefs.any(axis=0))
        coefs, sums = path.coefs[:, used].T, np.zeros(len(path.coefs))
        size = max(1, _ERROR_CELLS // max(coefs.shape))
        for rows in np.split(test, range(size, len(test), size)):
            X = self._X
            block = to_scipy(X)[rows][:, used] if isinstance(X, Csr) else X[np.ix_(rows, used)]
            residuals = block @ coefs + path.intercepts - self._y[rows, None]
            sums += self._weights[rows] @ residuals**2
        errors: Array = sums / self._weights[test].sum()
        return errors

    def errors(
        self, penalties: list[Penalty], tol: float, max_iter: int
    ) -> tuple[Array, list[Outcome]]:
        """Mean squared errors of shape (penalties, folds), and how every solve ended."""

        def run(fold: int) -> tuple[Array, list[Outcome]]:
            path = follow_path(self._training_problem(fold), penalties, tol, max_iter)
            progress.advance()
            return self._test_errors(fold, path), path.outcomes

        numbers = range(len(self._folds))
        with Progress("cross-validation", len(numbers), "fold") as progress:
            # Narrow solves are mostly Python, for which threads would only queue.
            found = run_tasks(run, numbers) if len(self._zeros) > 64 else list(map(run, numbers))
        errors, outcomes = zip(*found, strict=True)
        return np.column_stack(errors), [outcome for path in outcomes for outcome in path]
