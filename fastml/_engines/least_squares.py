"""Least squares and ridge: the cheapest method that the data's shape and condition allow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from fastml._engines.centred import Design, may_copy, triangle_of
from fastml._engines.chunks import fold_chunks
from fastml._engines.matrix import frozen, take_rows
from fastml._engines.memory import require_memory
from fastml._engines.moments import Moments, cross_moments, moments
from fastml._engines.normal_equations import (
    MAX_CONDITION,
    Columns,
    Factor,
    factor_products,
    factor_triangle,
    live_columns,
    numerical_rank,
    penalised_triangle,
    plain_solution,
    products_of,
)
from fastml._engines.scatter import (
    SINGLE_CONDITION,
    WORTH_SINGLE,
    cholesky,
    decompose,
    thin_svd,
    unit_diagonal,
)
from fastml._engines.sparse_least_squares import conjugate_gradients, positive_descent
from fastml._kernels.rows import Array, Csr, Matrix

_MOST_FACTORED_ROWS = 300
_REFINE_FROM = 1e6  # a condition number, or the ratio of the total to the residual squares


@dataclass(frozen=True)
class Problem:
    X: Matrix
    Y: Array  # rows x targets
    weights: Array | None
    intercept: bool
    moments: Moments  # of [X, Y]; with the scatter if the normal equations are to be used
    n_rows: int  # of positive weight

    @property
    def is_tall(self) -> bool:
        return self.moments.scatter is not None

    @property
    def needs_iteration(self) -> bool:
        return not (self.is_tall or may_copy(self.X))

    @property
    def is_slow_to_factor(self) -> bool:
        """Beside the few iterations that a penalty leaves to do."""
        return isinstance(self.X, Csr) and not self.is_tall and self.n_rows > _MOST_FACTORED_ROWS

    @cached_property
    def means(self) -> tuple[Array, Array]:
        """What centring takes from X and from Y."""
        mean, d = self.moments.mean * self.intercept, self.X.shape[1]
        return mean[:d], mean[d:]

    @cached_property
    def design(self) -> Design:
        return Design(self.X, self.weights, self.means[0] if self.intercept else None)

    @cached_property
    def centred_targets(self) -> Array:
        if not self.intercept:
            return self.Y
        d = self.X.shape[1]
        centred: Array = self.Y - self.moments.origin[d:] - self.moments.offset[d:]
        return centred

    @property
    def weighted_targets(self) -> Array:
        return self.design.weigh(np.array(self.centred_targets))

    def columns(self, penalty: float) -> Columns:
        eps = float(np.finfo(self.X.dtype).eps)
        return live_columns(self.moments, self.X.shape[1], self.intercept, penalty, eps)

    def intercepts(self, coef: Array) -> Array:
        intercepts: Array = self.means[1] - self.means[0] @ coef
        return intercepts

    @property
    def log_weights(self) -> float:
        return 0.0 if self.weights is None else float(np.log(self.weights[self.weights > 0]).sum())

    def triangle(self) -> Array:
        return self.design.triangle(self.centred_targets)

    def residuals(self, coef: Array) -> tuple[Array, Array]:
        return self.design.residuals(self.centred_targets, coef)

    def is_near_zero(self, columns: Columns) -> bool:
        """Whether products with these columns may be centred afterwards."""
        distances = np.sqrt(self.moments.weight) * np.abs(self.design.mean[columns.live])
        return bool((distances < 20 * columns.scale).all())

    def squared_lengths(self, directions: Array, columns: Columns) -> Array:
        """Of the centred, weighted X times each direction."""
        near_zero = self.is_near_zero(columns)

        def of_rows(rows: slice) -> Array:
            images = self.design.rows_times(rows, directions, near_zero)
            return np.einsum("ij,ij->j", images, images)

        count = directions.shape[1]
        # Unshifted rows are not copied, so only their images need to fit in cache.
        shape = len(self.Y), max(count, 8) if near_zero else self.X.shape[1]
        return fold_chunks(of_rows, np.add, shape, count * self.X.shape[1] / shape[1])

    def of_targets(self, chosen: Array) -> "Problem":
        d, (weight, *vectors, scatter) = self.X.shape[1], self.moments
        kept = np.concatenate([np.arange(d), d + chosen])
        origin, offset, squares = (vector[kept] for vector in vectors)
        scatter = None if scatter is None else scatter[np.ix_(kept, kept)]
        subset = Moments(weight, origin, offset, squares, scatter)
        return replace(self, Y=self.Y[:, chosen], moments=subset)


class Solution(NamedTuple):
    coef: Array  # features x targets
    method: str
    rank: int | None = None
    residual: Array | None = None  # each target's weighted sum of squares, if there is no penalty
    root: Array | None = None  # has the singular values of the centred X, if there is no penalty
    whitener: Array | None = None
    n_iter: Array | None = None
    converged: bool = True
    triangular: bool = False  # whether the inverse of `root` stands in for `whitener`


def _suits_single(found: Moments) -> bool:
    scaled, _ = unit_diagonal(products_of(found, True))
    np.fill_diagonal(scaled, 1)
    return found.is_finite and cholesky(scaled)[1] < SINGLE_CONDITION


def tall_moments(X: Matrix, Y: Array | None, weights: Array | None) -> Moments:
    """`cross_moments`, in float32 where the data's size and condition allow."""
    n_rows, d = X.shape
    if (
        not isinstance(X, Csr)
        and X.dtype == np.float32
        and n_rows > max(200 * d, WORTH_SINGLE / d**2)
    ):
        sample = np.arange(0, n_rows, n_rows // (10 * d))
        if _suits_single(cross_moments(X, weights, Y, rows=sample, single=True)):
            found = cross_moments(X, weights, Y, single=True)
            if _suits_single(found):
                return found
    return cross_moments(X, weights, Y)


def pose(
    X: Matrix, Y: Array, weights: Array | None, intercept: bool, widest_sparse: float = np.inf
) -> Problem:
    """One pass over the data. Sparse columns beyond `widest_sparse` get no normal equations."""
    n_rows, d = X.shape[0] if weights is None else int(np.count_nonzero(weights)), X.shape[1]
    if n_rows > d and (d <= widest_sparse or not isinstance(X, Csr)):
        return Problem(X, Y, weights, intercept, tall_moments(X, Y, weights), n_rows)
    if weights is not None and n_rows < len(weights):
        kept = np.flatnonzero(weights)
        X, Y, weights = take_rows(X, kept), frozen(Y[kept]), frozen(weights[kept])
    of_x, of_y = moments(X, weights), moments(Y, weights)
    joined = (np.concatenate(pair) for pair in zip(of_x[1:4], of_y[1:4], strict=True))
    return Problem(X, Y, weights, intercept, Moments(of_x.weight, *joined), n_rows)


def _are_null(problem: Problem, columns: Columns, null: Array, penalty: float) -> bool:
    """Whether the rows confirm that these combinations of scaled columns vanish."""
    directions = columns.embed(null / columns.scale[:, None])
    squares = problem.squared_lengths(directions, columns)
    lengths = np.sqrt(squares + penalty * (directions**2).sum(axis=0))
    return bool((lengths < np.maximum(1e-12, columns.rounding_along(null))).all())


def factorise(problem: Problem, penalty: float = 0.0, cutoff: float = 0.0) -> Factor:
    """Factor a tall problem by Cholesky, by eigenvectors if it is collinear, or else by QR."""
    columns = problem.columns(penalty)
    factor, null = factor_products(
        products_of(problem.moments, problem.intercept), columns, penalty
    )
    if factor.condition * cutoff**2 < 1 and (
        not null.size or _are_null(problem, columns, null, penalty)
    ):
        return factor
    return factor_triangle(problem.triangle(), columns, penalty, cutoff)


def refined(problem: Problem, factor: Factor, penalty: float) -> tuple[Array, Factor]:
    """The coefficients and their factor, corrected from the residuals if digits were lost."""
    coef, explained = factor.coef, (factor.rotated**2).sum(axis=0)
    close_fit = not penalty and (explained > _REFINE_FROM * factor.residual).any()
    if factor.condition < _REFINE_FROM and not close_fit:
        return coef, factor
    gradient, squares = problem.residuals(coef)
    step = factor.whitener.T @ (gradient - penalty * coef)
    residual = squares + penalty * (coef**2).sum(axis=0) - (step**2).sum(axis=0)
    better = factor._replace(rotated=factor.rotated + step, residual=np.maximum(residual, 0))
    return coef + factor.whitener @ step, better


def _shortest_solution(transposed: Array, targets: Array) -> Array:
    """The shortest u with ``transposed.T @ u = targets``, whose equations are independent.

    With sorted rows and pivoted columns, QR is accurate for each row's own scale (Cox and Higham).
    """
    order = np.argsort(-np.abs(transposed).max(axis=1, initial=0), kind="stable")
    Q, R, pivots = decompose(linalg.qr, transposed[order], mode="economic", pivoting=True)
    solution = np.empty((len(transposed), targets.shape[1]))
    solution[order] = Q @ linalg.solve_triangular(R, targets[pivots], trans="T")
    return solution


def _solve_wide_copy(problem: Problem, penalty: float, cutoff: float) -> Solution:
    columns, targets = problem.columns(penalty), problem.weighted_targets
    Z = problem.design.columns()[:, columns.live]
    if penalty:
        stacked = np.concatenate([Z.T, np.sqrt(penalty) * np.eye(len(Z))])
        return Solution(columns.embed(_shortest_solution(stacked, targets)[: Z.shape[1]]), "svd")
    left, singular, right = thin_svd(Z / columns.scale)
    kept = numerical_rank(singular, right.T, columns, cutoff)
    rotated = left[:, kept].T @ targets / singular[kept, None]
    coef = _shortest_solution((right[kept] * columns.scale).T, rotated)
    residual, root = ((targets - Z @ coef) ** 2).sum(axis=0), triangle_of(Z.T)
    return Solution(columns.embed(coef), "svd", int(kept.sum()), residual, root)


def _solve_wide(problem: Problem, penalty: float, cutoff: float) -> Solution:
    """``coef = Z.T @ dual``, from the products of the rows."""
    design, targets = problem.design, problem.weighted_targets
    gram, _ = design.filled_row_gram()
    gram.flat[:: len(gram) + 1] += penalty
    scaled, scale = unit_diagonal(gram)
    root, condition = cholesky(scaled, penalty / scale.max() ** 2, _REFINE_FROM)
    if cutoff or condition > MAX_CONDITION:
        return _solve_wide_copy(problem, penalty, cutoff)
    root *= scale
    dual = linalg.cho_solve((root, False), targets, check_finite=False)
    coef = design.transposed_times(dual)
    if condition > _REFINE_FROM:
        missed = targets - design.times(coef) - penalty * dual
        coef += design.transposed_times(linalg.cho_solve((root, False), missed))
    if penalty:  # no statistics are drawn from the factor
        return Solution(coef, "cholesky")
    root -= np.outer(root @ design.constant, design.constant)
    return Solution(coef, "cholesky", len(gram) - problem.intercept, np.zeros(coef.shape[1]), root)


def _solve_plainly(problem: Problem, penalty: float, cutoff: float) -> Solution | None:
    """A tall problem that loses too few digits to need an inverse, or a look at the rows."""
    products, columns = products_of(problem.moments, problem.intercept), problem.columns(penalty)
    d = columns.n_features
    if not penalty and (cutoff or len(columns.live) < d):
        return None
    if not (found := plain_solution(products, columns, penalty, _REFINE_FROM)):
        return None
    coef, root, explained = found
    if penalty:  # no statistics are drawn from the factor
        return Solution(coef, "cholesky")
    residual = products.diagonal()[d:] - explained
    if (explained >= _REFINE_FROM * residual).any():
        return None
    root *= columns.scale
    return Solution(coef, "cholesky", d, residual, root, triangular=True)


def _reduced(problem: Problem, columns: Columns, penalty: float) -> tuple[Array, Array]:
    """A problem of few rows, in the scaled live columns, with the same objective."""
    if problem.is_tall:
        products = products_of(problem.moments, problem.intercept)
        factor, null = factor_products(products, columns, penalty)
        if not null.size and factor.condition < _REFINE_FROM:
            return factor.root[:, columns.live] / columns.scale, factor.rotated
    return penalised_triangle(problem.triangle(), columns, penalty)


def _solve_positive(problem: Problem, penalty: float) -> Solution:
    d = problem.X.shape[1]
    require_memory(3 * 8 * d**2 * (penalty > 0), f"A positive fit of {d} dense columns")
    columns = problem.columns(penalty)
    design, targets = _reduced(problem, columns, penalty)
    coef = np.zeros((len(columns.live), targets.shape[1]))
    for t in range(targets.shape[1] if design.size else 0):
        coef[:, t] = optimize.nnls(design, targets[:, t], maxiter=30 * len(coef))[0] / columns.scale
    return Solution(columns.embed(coef), "nnls")


def solve(
    problem: Problem, penalty: float = 0.0, *, positive: bool = False, cutoff: float = 0.0,
    tol: float = 1e-6, max_iter: int | None = None,
) -> Solution:  # fmt: skip
    """Minimise ``|y - X @ coef|² + penalty * |coef|²``; among equal fits, the shortest.

    `cutoff` drops singular values of the scaled columns below that share of the largest. `tol` and
    `max_iter` matter only for sparse data that is too large to factor.
    """
    if problem.needs_iteration or (penalty and problem.is_slow_to_factor):
        iterate = positive_descent if positive else conjugate_gradients
        design, columns, targets = problem.design, problem.columns(penalty), problem.centred_targets
        runs = [iterate(design, columns, y[:, None], penalty, tol, max_iter) for y in targets.T]
        coef, n_iter, converged = map(np.array, zip(*runs, strict=True))
        method = "lbfgs" if positive else "sparse_cg"
        return Solution(coef.T, method, n_iter=n_iter, converged=bool(converged.all()))
    if positive:
        return _solve_positive(problem, penalty)
    if not problem.is_tall:
        return _solve_wide(problem, penalty, cutoff)
    if plain := _solve_plainly(problem, penalty, cutoff):
        return plain
    coef, factor = refined(problem, factorise(problem, penalty, cutoff), penalty)
    rank = len(factor.rotated)
    return Solution(coef, "cholesky", rank, factor.residual, factor.root, factor.whitener)
