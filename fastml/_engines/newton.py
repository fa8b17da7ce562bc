"""Newton's method for one output on a small matrix, where a step's overhead is most of its cost."""

import math
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._engines.coordinate_descent import Accuracy, Descent, Penalty
from fastml._engines.data_fit import Evaluation, padded, whole_vectors
from fastml._engines.matrix import frozen, to_scipy
from fastml._engines.quasi_newton import UNPROVEN, Solution, Stopping, backtrack, needs_proof
from fastml._kernels.coordinate_descent import Gram
from fastml._kernels.data_fit import single_output_losses
from fastml._kernels.losses import Loss
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import checkpoint

_MOST_WORK = 6e6  # about the products in one step
_LEAST_PIVOT = 1e-7  # as a share of its column's squares
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


class SmallDesign:
    """A float64 copy of ``[X - origin, 1]`` by column, whose rows are padded with zeros.

    `bias` is the height of the intercept's column. If it is infinite, the intercept is free, and
    the origin is the mean under `weights`, which sum to 1.
    """

    @classmethod
    def of(cls, X: Matrix, bias: float, weights: Array | None = None) -> Self | None:
        n_rows, width = X.shape
        return cls(X, bias, weights) if n_rows * width * (width + 30) <= _MOST_WORK else None

    @np.errstate(invalid="ignore", over="ignore")
    def __init__(self, X: Matrix, bias: float, weights: Array | None) -> None:
        (n_rows, width), self.origin = X.shape, np.zeros(X.shape[1])
        self.columns = np.zeros((width + (bias > 0), whole_vectors(n_rows)))
        own = self.columns[:width, :n_rows]
        own[:] = (to_scipy(X).toarray() if isinstance(X, Csr) else X).T
        self.columns[width:, :n_rows] = 1
        if bias == math.inf and weights is not None:
            self.origin = own.dot(weights)
            own -= self.origin[:, None]
        # Each coordinate's share in an L1 penalty; squared, in an L2 penalty.
        self.shares = np.ones(len(self.columns))
        self.shares[width:] = 1 / (bias or 1)

    def hessian(self, curvatures: Array, ridge: Array | float) -> Array:
        scaled = self.columns * np.sqrt(curvatures)
        products: Array = scaled.dot(scaled.T)
        products.ravel()[:: len(products) + 1] += ridge
        return products

    def theta(self, coef: Array) -> Array:
        """As `Solution` holds it."""
        theta = np.zeros((len(self.origin) + 1, 1))
        theta[: len(coef), 0] = coef
        theta[-1] -= self.origin.dot(theta[:-1])
        return theta

    def coef(self, theta: Array) -> Array:
        coef = theta[: len(self.columns), 0].copy()
        coef[len(self.origin) :] += self.origin.dot(theta[:-1, 0])
        return coef


def is_well_conditioned(hessian: Array) -> bool:
    """False for collinear columns, for those far from zero, and for values that are not finite."""
    factor, failed = dpotrf(hessian.T)
    return not failed and bool((factor.diagonal() ** 2 > _LEAST_PIVOT * hessian.diagonal()).all())


def factor_of(hessian: Array) -> Array:
    """Cholesky's, with the diagonal raised as little as it takes. `hessian` is overwritten."""
    diagonal, share = hessian.ravel()[:: len(hessian) + 1], 1e-11
    factor, failed = dpotrf(hessian.T)
    while failed and share < 1e3:
        diagonal += share * np.where(diagonal > 0, diagonal, 1)
        (factor, failed), share = dpotrf(hessian.T), share * 1e4
    return np.asarray(factor)


@np.errstate(invalid="ignore", over="ignore")
def minimise(
    design: SmallDesign, loss: Loss, targets: Array, weights: Array, penalty: Penalty,
    stopping: Stopping, start: Array | None, unit: float,
) -> Solution | None:  # fmt: skip
    """With an L1 term, a step is a coordinate descent. None if the columns need more care.

    A step's predicted gain bounds the squared slopes, so it serves both of the stopping rules.
    """
    Z, rows, tol = design.columns, (loss, padded(targets), padded(weights)), stopping.tol
    ridge, lasso = penalty.l2 * design.shares**2, penalty.l1 * design.shares
    coef = np.zeros(len(Z)) if start is None else design.coef(start)
    curvatures = np.empty(Z.shape[1])

    def evaluate(coef: Array) -> Evaluation:
        scores, pull = coef.dot(Z), ridge * coef
        value = single_output_losses(*rows, curvatures, scores, 0, len(scores)) + pull.dot(coef) / 2
        return value + (lasso.dot(np.abs(coef)) if penalty.l1 else 0), Z.dot(scores) + pull

    value, gradient = evaluate(coef)
    hessian, floor, gain = design.hessian(curvatures, ridge), tol * value, value
    if not (math.isfinite(value) and is_well_conditioned(hessian)):
        return None
    for iteration in range(1, stopping.max_iter + 1):
        if penalty.l1:
            model, moved = Gram(-gradient, frozen(hessian)), coef.copy()
            wanted = Accuracy(absolute_move=1e-4 * gain * min(gain / value, 1) / len(Z))
            descent = Descent(model, hessian.diagonal(), design.shares, moved)
            descent.run(Penalty(penalty.l1, 0.0), wanted, 500)
            step = moved - coef
            gain = float(lasso.dot(np.abs(coef) - np.abs(moved)) - gradient.dot(step))
        else:
            step = dpotrs(factor_of(hessian), -gradient)[0]
            gain = -float(gradient.dot(step))
        found = backtrack(evaluate, coef, value, step, gain, _ROUNDING * value)
        if found is None:
            return Solution(design.theta(coef), iteration, gain <= 1e-6 * max(value, floor))
        _, coef, value, gradient = found
        stopped = stopping.observe and stopping.observe(iteration, value, design.theta(coef))
        enough = tol * min(max(value, floor), tol * unit * unit / (2 + penalty.l2))
        if (
            needs_proof(loss)
            and ridge.all()
            and gradient.dot(gradient / ridge) > 2 * UNPROVEN * tol * value
        ):
            enough = 0
        if stopped or gain <= max(enough, _ROUNDING * value):
            return Solution(design.theta(coef), iteration, True)
        hessian = design.hessian(curvatures, ridge)
        checkpoint()
    return Solution(design.theta(coef), stopping.max_iter, False)
