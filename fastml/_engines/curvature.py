"""Inverses of approximate Hessians, which make quasi-Newton steps blind to units and offsets."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._engines.centred import may_copy
from fastml._engines.data_fit import DataFit
from fastml._engines.matrix import dense_rows, row_length
from fastml._engines.moments import Moments
from fastml._engines.origins import NotFiniteError
from fastml._engines.tiled import row_products
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import run_tasks

Inverse = Callable[[Array], Array]
_NARROW_SPARSE = 300
_MOST_ROW_CONDITION = 1e12  # its rounding is the relative error of an inverse by rows
_ALIKE = 8  # a ratio of variances
_LEAST_TRIAL, _LONGEST_TRIAL = 30, 45  # iterations on the diagonal alone
_MOST_PRODUCTS = 2**24  # entries in the Hessian blocks of all outputs


class Ridge(NamedTuple):
    """The penalty's second derivatives. An infinite one holds the intercept at 0."""

    coef: float
    intercept: float


def _solve_with(factor: Array, vectors: Array) -> Array:
    if vectors.size > len(vectors):
        return np.asarray(dpotrs(factor, vectors, lower=True)[0])
    # For one vector, LAPACK's routine takes three times as long as BLAS's two.
    half = dtrsv(factor, vectors.ravel(), lower=True)
    return np.reshape(dtrsv(factor, half, lower=True, trans=1), vectors.shape)


def cholesky_inverse(matrix: Array) -> Inverse:
    """For a positive semi-definite matrix, which is overwritten. Works on columns of vectors."""
    diagonal = matrix.diagonal().copy()
    if not np.isfinite(diagonal).all():
        raise NotFiniteError
    diagonal[diagonal <= 0] = 1
    # Raising the diagonal by a share of itself treats every unit alike.
    for share in (1e-11, 1e-7, 1e-3, 1, len(diagonal)):
        matrix.flat[:: len(diagonal) + 1] = diagonal * (1 + share)
        factor, failed = dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return partial(_solve_with, factor)
    raise NotFiniteError


def _inverse_by_rows(Z: Array, penalty: float) -> Inverse:
    """Of ``Z.T @ Z + penalty * I`` for a wide Z (Woodbury)."""
    gram = row_products(Z)
    gram.flat[:: len(gram) + 1] += penalty
    inner = partial(_solve_with, dpotrf(gram.T, lower=True, clean=False, overwrite_a=True)[0])
    return lambda vectors: (vectors - Z.T @ inner(Z @ vectors)) / penalty


def centred_inverse(moments: Moments, ridge: Ridge, rows: Array | None = None) -> Inverse:
    """For the Hessian of rows with these moments, by its diagonal unless there is a scatter.

    The centred, weighted `rows` themselves may stand in for that.

    The intercept is eliminated first, so columns' means cost no accuracy, whatever its penalty.
    """
    if not moments.is_finite:
        raise NotFiniteError
    if rows is not None:
        inner = _inverse_by_rows(rows, ridge.coef)
    elif moments.scatter is None:
        diagonal = moments.squares + ridge.coef
        factors = 1 / np.where(diagonal > 0, diagonal, 1)[:, None]
        inner = lambda vectors: np.multiply(vectors, factors, out=vectors)  # noqa: E731
    else:
        moments.scatter.flat[:: len(moments.squares) + 1] += ridge.coef
        inner = cholesky_inverse(moments.scatter)
    flat_mean = moments.mean
    mean, mass = flat_mean[:, None], float(moments.weight[0])
    mass = mass if mass > 1e-200 else 1.0
    lean = inner(mean.copy()) if ridge.intercept else mean
    slack = 1 / ridge.intercept + 1 / mass + np.vdot(mean, lean) if ridge.intercept else math.inf

    def solve(gradient: Array) -> Array:
        step, pull = np.empty(gradient.shape), gradient[-1]
        coef = step[:-1]
        coef[:] = inner(np.subtract(gradient[:-1], mean.dot(pull[None], coef), coef))
        intercept = pull / mass - flat_mean.dot(coef)
        if ridge.intercept:
            restraint = intercept / slack
            coef += lean.dot(restraint[None])
            intercept = restraint / ridge.intercept
        step[-1] = intercept
        return step

    return solve


def products_cost(X: Matrix) -> float:
    """Nanoseconds for the products of all pairs of values in a row."""
    width = row_length(X)
    return 20 + width * width / 2 if isinstance(X, Csr) else 10 + 2 * width + width * width / 40


def factor_cost(width: int) -> float:
    return 30_000 + 30 * width**2 + width**3 / 60


def blocks_pay(X: Matrix, n_outputs: int, pass_cost: float) -> bool:
    """Whether a matrix for each output fits in memory, and costs at most some dozens of passes."""
    width = X.shape[1]
    cost = n_outputs * (factor_cost(width) + min(X.shape[0], 5 * width) * products_cost(X))
    return n_outputs * width**2 <= _MOST_PRODUCTS and cost <= 40 * pass_cost + 3e7


def _rows_cost(X: Matrix) -> float:
    n_rows, width = X.shape
    return factor_cost(n_rows) + n_rows * width * (4 + n_rows / 40)


def _rows_pay(X: Matrix, pass_cost: float) -> bool:
    """`blocks_pay` for the products of pairs of rows, where those are the fewer."""
    n_rows, width = X.shape
    fits = n_rows < width and n_rows * width <= _MOST_PRODUCTS
    return fits and _rows_cost(X) <= 40 * pass_cost + 3e7


@np.errstate(all="ignore")
def _is_round(X: Array) -> bool:
    """Whether the variance is spread over a good share of all directions, judged from few rows.

    The mean squared product of independent rows is the sum of the squared eigenvalues.
    """
    sample = X[np.linspace(0, len(X) - 1, min(len(X), 64) // 2 * 2).astype(int)].astype(np.float64)
    gaps = sample[::2] - sample[1::2]
    products = gaps @ gaps.T
    crossed = np.square(np.triu(products, 1)).sum() * 2 / (len(gaps) * (len(gaps) - 1))
    return bool(X.shape[1] * crossed < 4 * products.diagonal().mean() ** 2)


class Curvature:
    """Builds inverses at the last point that `fit` evaluated, each from more rows than the last."""

    def __init__(self, fit: DataFit, ridge: Ridge, origin: Array) -> None:
        self._fit, self._ridge, self._origin = fit, ridge, origin * (ridge.intercept == 0)
        self._pass_cost = 50_000 + fit.n_rows * fit.row_cost
        n_outputs, self._trial = fit.shape[1], 0.0
        self._blocks_from = 0 if blocks_pay(fit.X, n_outputs, self._pass_cost) else math.inf
        self._columns_pay = self._blocks_from == 0
        plain = fit.has_rows and not fit.coupled
        wide_sparse = isinstance(fit.X, Csr) and fit.X.shape[1] > _NARROW_SPARSE
        copied = may_copy(fit.X) and (wide_sparse or not isinstance(fit.X, Csr))
        self._by_rows = plain and copied and _rows_pay(fit.X, self._pass_cost)
        if self._by_rows:
            self._blocks_from = wide_sparse * max(_LEAST_TRIAL, _rows_cost(fit.X) / self._pass_cost)
        elif wide_sparse:
            # Many sparse columns are nearly orthogonal, so the diagonal gets its chance first.
            self._blocks_from += n_outputs * factor_cost(fit.shape[0]) / self._pass_cost / 2
        if plain and self._blocks_from == 0 and not isinstance(fit.X, Csr):
            # So it does where rows are few for the columns, until it has cost as much as a matrix.
            width = fit.shape[0]
            cost = factor_cost(width) + min(fit.n_rows, 5 * width) * products_cost(fit.X)
            if cost > max(_LEAST_TRIAL * self._pass_cost, 3e6) and _is_round(fit.X):
                self._blocks_from = self._trial = min(cost / self._pass_cost, _LONGEST_TRIAL)
        self._in_blocks = self._blocks_from == 0
        affordable = (300_000 + 0.3 * self._pass_cost / n_outputs) / products_cost(fit.X)
        self._draws = int(max(5 * fit.shape[0], affordable))
        self._in_full = fit.coupled and self._full_cost <= 8 * self._pass_cost + 2e6
        exact = self._in_full or (not fit.coupled and 2 * self._draws >= fit.n_rows)
        self.is_cheap = exact and self._in_blocks and self._passes <= 3

    @property
    def _full_cost(self) -> float:
        size = math.prod(self._fit.shape)
        return factor_cost(size) + self._fit.n_rows * (8 * size + size**2 / 40)

    @property
    def _passes(self) -> float:
        """The cost of the next inverse."""
        fit = self._fit
        if self._in_full or not self._in_blocks:
            return self._full_cost / self._pass_cost if self._in_full else 12
        if self._by_rows:
            return _rows_cost(fit.X) / self._pass_cost
        products = min(self._draws, fit.n_rows) * products_cost(fit.X)
        return fit.shape[1] * (factor_cost(fit.shape[0]) + products) / self._pass_cost

    def lifetime(self, built: int) -> float:
        """The iterations that an inverse should serve, even if progress is slow."""
        if self._in_full or (self._in_blocks and not self._fit.coupled):
            return max(self._passes / 2, 1)
        if self._trial:
            return self._trial - built
        # These never become exact, and a new one discards what L-BFGS has learnt of the rest.
        return max(self._passes / 2, 2 * built, 3)

    def bounds_gain(self, gradient: Array, allowance: float) -> bool:
        """Whether the penalty's curvature alone shows that little is left to gain."""
        return bool(np.vdot(gradient[:-1], gradient[:-1]) <= 2 * self._ridge.coef * allowance)

    def may_be_stale(self, gradient: Array, allowance: float) -> bool:
        """Whether an old matrix could hide a gain: of few rows, one may hold a direction."""
        few_rows = self._fit.n_rows < 2 * self._fit.shape[0]
        exact = self._in_blocks and not self._fit.coupled
        return few_rows and exact and not self.bounds_gain(gradient, allowance)

    def leaves_diagonal(self, gradient: Array, allowance: float) -> bool:
        """Turn from the diagonal to the matrix, unless the penalty bounds what is left to gain.

        The diagonal understates the gain along nearly collinear columns.
        """
        fit, X = self._fit, self._fit.X
        if self._in_blocks or self._in_full or not fit.has_rows or isinstance(X, Csr):
            return False
        if self.bounds_gain(gradient, allowance):
            return False
        if not self._trial and (fit.shape[1] * X.shape[1] ** 2 > _MOST_PRODUCTS or _is_round(X)):
            return False
        self._blocks_from, self._columns_pay = 0, X.shape[1] ** 2 <= _MOST_PRODUCTS
        return True

    def inverse(self, passes_so_far: int) -> Inverse:
        fit = self._fit
        # Blocks miss how classes compete. A fit that is slow for it earns the whole matrix.
        if fit.coupled and math.prod(fit.shape) ** 2 <= _MOST_PRODUCTS:
            self._in_full |= self._full_cost <= passes_so_far * self._pass_cost
        if self._in_full:
            return self._full_inverse()
        if self._by_rows and passes_so_far >= self._blocks_from:
            found, self._in_blocks = fit.variances(), True
            if found.squares.sum() < _MOST_ROW_CONDITION * self._ridge.coef:
                dense = dense_rows(fit.X, slice(None)) if isinstance(fit.X, Csr) else fit.X
                rows = dense - found.mean
                rows *= np.sqrt(fit.diagonal_curvatures()).T
                return centred_inverse(found, self._ridge, rows)
            self._by_rows, self._trial = False, 0.0
            self._blocks_from = 0 if self._columns_pay else math.inf
        self._in_blocks = passes_so_far >= self._blocks_from
        if not self._in_blocks:
            return centred_inverse(self._variances(), self._ridge)
        draws = self._draws
        self._draws = min(fit.n_rows, draws * (1 if fit.coupled else 2))
        blocks = run_tasks(lambda own: centred_inverse(own, self._ridge), fit.covariances(draws))
        if len(blocks) == 1:
            return blocks[0]

        def solve(gradient: Array) -> Array:
            step = np.hstack([block(gradient[:, k : k + 1]) for k, block in enumerate(blocks)])
            return step - step.mean(axis=1, keepdims=True)

        return solve

    def _variances(self) -> Moments:
        """Dense columns that outnumber the rows must overlap, which their own squares miss.

        Their sum then lies in fewer directions, and steps stay in those if columns count alike.
        """
        fit, found = self._fit, self._fit.variances()
        crowding = fit.shape[0] / fit.n_rows
        if isinstance(fit.X, Csr) or crowding < 1 or not found.is_finite or not found.squares.any():
            return found
        typical = np.median(found.squares[found.squares > 0])
        alike = found.squares / np.clip(found.squares / typical, 1 / _ALIKE, _ALIKE)
        return found._replace(squares=alike * (1 + crowding))

    def _full_inverse(self) -> Inverse:
        """Of a softmax, whose intercept is free or absent."""
        (length, n_outputs), origin = self._fit.shape, self._origin
        free = length if self._ridge.intercept == 0 else length - 1
        features, outputs = np.divmod(np.arange(free * n_outputs), n_outputs)
        hessian = self._fit.hessian(features, outputs, origin)
        # Moving all classes alike changes no probability; curvature there keeps steps from it.
        typical = hessian.diagonal().reshape(free, n_outputs).mean(axis=1)[features]
        hessian += (features[:, None] == features) * (typical / n_outputs)
        hessian.flat[:: len(features) + 1] += self._ridge.coef * (features < length - 1)
        inner = cholesky_inverse(hessian)

        def solve(gradient: Array) -> Array:
            step = gradient.copy()
            step[:-1] -= origin[:, None] * gradient[-1]
            step[:free], step[free:] = inner(step[:free].ravel()).reshape(free, n_outputs), 0
            step[-1] -= origin @ step[:-1]
            return step

        return solve
