"""Cross-validation of least squares that reads each row once for all folds."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from fastml._engines.centred import Design
from fastml._engines.least_squares import Problem, pose
from fastml._engines.matrix import frozen, take_rows
from fastml._engines.moments import cross_moments, merge, moments
from fastml._kernels.rows import Array, Csr, Matrix

_MOST_KEPT_VALUES = 2**26  # in the scatter matrices of all folds


def _is_partition(splits: list[tuple[Array, Array]], n_rows: int) -> bool:
    """Whether the test rows cover each row once, and every fold trains on all the others."""
    groups = [[test for _, test in splits], *splits]
    return all((np.bincount(np.concatenate(rows), minlength=n_rows) == 1).all() for rows in groups)


def training_problems(
    X: Matrix, Y: Array, weights: Array | None, intercept: bool, splits: list[tuple[Array, Array]],
    widest_sparse: float,
) -> Iterator[Problem]:  # fmt: skip
    """The problem of each split's training rows; from merged moments where that is possible."""
    (n_rows, d), folds = X.shape, []
    all_weights = np.ones(n_rows) if weights is None else weights
    counts = [int(np.count_nonzero(all_weights[train])) for train, _ in splits]
    if not all(counts) or not all(len(test) for _, test in splits):
        raise ValueError("Every split of cv needs test rows, and training rows of positive weight.")
    if (
        min(counts) > d
        and (d <= widest_sparse or not isinstance(X, Csr))
        and len(splits) * max(d**2, n_rows, 1000 * len(splits)) <= _MOST_KEPT_VALUES
        and _is_partition(splits, n_rows)
    ):
        folds = [cross_moments(X, weights, Y, rows=test) for _, test in splits]
    for k, (train, test) in enumerate(splits):
        if folds:
            masked = np.array(all_weights)
            masked[test] = 0
            merged = reduce(merge, folds[:k] + folds[k + 1 :])
            yield Problem(X, Y, frozen(masked), intercept, merged, counts[k])
        else:
            own = None if weights is None else frozen(weights[train])
            yield pose(take_rows(X, train), frozen(Y[train]), own, intercept, widest_sparse)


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
