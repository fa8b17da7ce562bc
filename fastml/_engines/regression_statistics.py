"""Classical inference for least squares: independent normal errors, of variance 1 / weight."""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg.lapack import dtrtrs

from fastml._engines.least_squares import Problem, Solution
from fastml._engines.tiled import inverse_triangle
from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas


def _row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)


class Statistics(NamedTuple):
    """Arrays have a leading axis of targets. Among the terms, the intercept comes last."""

    estimates: Array  # targets x terms, in float64
    unit_variances: Array  # of the terms, for noise of variance one; see `standard_errors`
    residual: Array  # weighted sums of squares
    total: Array
    root: Array  # has the singular values of the centred design
    n_rows: int
    rank: int
    intercept: bool
    log_weights: float

    @property
    def degrees_of_freedom(self) -> int:
        return self.n_rows - self.rank - self.intercept

    @property
    def residual_std(self) -> Array:
        return np.sqrt(self.residual / (self.degrees_of_freedom or np.nan))

    @property
    def standard_errors(self) -> Array:
        variances = self.unit_variances
        # With rows to spare, NaN marks a triangular root whose inverse the fit did not need.
        full_rank = self.rank == len(variances) - 1
        if full_rank and self.degrees_of_freedom > 0 and np.isnan(variances[0]):
            with serial_blas:
                variances = np.append(_row_squares(inverse_triangle(self.root)), variances[-1])
        return np.outer(self.residual_std, np.sqrt(variances))

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def t_values(self) -> Array:
        return self.estimates / self.standard_errors

    @property
    def p_values(self) -> Array:
        return 2 * special.stdtr(self.degrees_of_freedom, -np.abs(self.t_values))

    def half_widths(self, level: float) -> Array:
        return self.standard_errors * special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)

    @property
    @np.errstate(divide="ignore")
    def log_likelihood(self) -> Array:
        variance = self.residual / self.n_rows
        return (self.log_weights - self.n_rows * (np.log(2 * np.pi * variance) + 1)) / 2

    @property
    def aic(self) -> Array:
        return 2 * (self.rank + self.intercept) - 2 * self.log_likelihood

    @property
    def bic(self) -> Array:
        return np.log(self.n_rows) * (self.rank + self.intercept) - 2 * self.log_likelihood

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def r_squared(self) -> Array:
        return 1 - self.residual / self.total

    @property
    def adjusted_r_squared(self) -> Array:
        inflation = (self.n_rows - self.intercept) / (self.degrees_of_freedom or np.nan)
        return 1 - (1 - self.r_squared) * inflation

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def f_value(self) -> Array:
        return np.maximum(self.total - self.residual, 0) / self.rank / self.residual_std**2

    @property
    def f_p_value(self) -> Array:
        return special.fdtrc(self.rank, self.degrees_of_freedom, self.f_value)

    @property
    def singular_values(self) -> Array:
        singular = np.zeros(min(self.n_rows, len(self.unit_variances) - 1))
        found = np.linalg.svd(self.root, compute_uv=False)[: self.rank]
        singular[: len(found)] = found
        return singular

    @property
    def condition_number(self) -> float:
        if self.rank < len(self.unit_variances) - 1:
            return np.inf
        return float(np.linalg.cond(self.root / np.linalg.norm(self.root, axis=0)))


def statistics(problem: Problem, solution: Solution) -> Statistics | None:
    """None for a solution that was not found by factoring."""
    coef, _, rank, residual, root, whitener, *_ = solution
    if rank is None or residual is None or root is None:
        return None
    found, d = problem.moments, len(coef)
    variances = np.full(d + 1, np.nan)
    if whitener is not None:
        variances[:d] = _row_squares(whitener)
    if problem.intercept and (solution.triangular or whitener is not None):
        mean = problem.means[0]
        lever = dtrtrs(root, mean, trans=1)[0] if whitener is None else mean @ whitener
        variances[d] = 1 / found.weight[0] + lever @ lever
    total = found.squares[d:] + (0 if problem.intercept else found.weight * found.mean[d:] ** 2)
    return Statistics(
        np.concatenate([coef, problem.intercepts(coef)[None]]).T, variances, residual, total, root,
        problem.n_rows, rank, problem.intercept, problem.log_weights,
    )  # fmt: skip
