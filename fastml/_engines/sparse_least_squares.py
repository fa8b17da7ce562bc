"""Iterative least squares for sparse data too large to factor, one target at a time.

Each solver returns the coefficients, its iterations, and whether it converged: whether the gradient
by columns scaled to length one fell below `tol` times its size at zero.
"""

import numpy as np
from scipy import optimize

from fastml._engines.centred import Design
from fastml._engines.normal_equations import Columns
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress

_TIGHTEST = 1e-15


def _inverse_lengths(columns: Columns) -> Array:
    return columns.embed(1 / columns.scale[:, None])[:, 0]


def conjugate_gradients(
    design: Design, columns: Columns, y: Array, penalty: float, tol: float, max_iter: int | None
) -> tuple[Array, int, bool]:
    """On the normal equations. With no penalty nothing is rescaled, to keep the shortest fit."""
    d, metric = design.shape[1], _inverse_lengths(columns) ** 2
    # Only long columns are scaled: the penalty clusters the eigenvalues of the others.
    preconditioner = np.minimum(metric, 1 / (64 * penalty)) if penalty else np.sign(metric)
    coef, direction, previous = np.zeros(d), np.zeros(d), 1.0
    gradient = design.residuals(y, coef[:, None])[0][:, 0]
    goal, limit = max(tol / 2, _TIGHTEST) ** 2 * (metric @ gradient**2), max_iter or 10 * d
    with Progress("Conjugate gradients") as progress:
        for iteration in range(limit):
            if metric @ gradient**2 <= goal:
                return coef, iteration, True
            descent = preconditioner * gradient
            current = descent @ gradient
            direction *= current / previous
            direction += descent
            curved = design.gram_times(direction)
            curved += penalty * direction
            step, previous = current / (direction @ curved), current
            coef += step * direction
            gradient -= step * curved
            progress.advance()
    return coef, limit, bool(metric @ gradient**2 <= goal)


def positive_descent(
    design: Design, columns: Columns, y: Array, penalty: float, tol: float, max_iter: int | None
) -> tuple[Array, int, bool]:
    """L-BFGS-B, with the columns and the target scaled to length one."""
    length = float(np.linalg.norm(design.roots * y[:, 0])) or 1.0
    unit = _inverse_lengths(columns) * length

    def objective(scaled: Array) -> tuple[float, Array]:
        coef = scaled * unit
        gradient, squares = design.residuals(y, coef[:, None])
        progress.advance()
        value = (squares[0] + penalty * coef @ coef) / 2
        return value / length**2, (penalty * coef - gradient[:, 0]) * unit / length**2

    with Progress("L-BFGS-B") as progress:
        start = np.zeros(design.shape[1])
        goal = tol * np.abs(objective(start)[1]).max()
        options = {"gtol": goal, "ftol": _TIGHTEST, "maxiter": max_iter or 15_000}
        result = optimize.minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0),
            options=options,
        )
    return result.x * unit, result.nit, result.status != 1
