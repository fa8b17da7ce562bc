"""The elastic net for several targets that select features together, without an intercept."""

import numpy as np

from fastml._engines.coordinate_descent import Penalty
from fastml._engines.lasso import Outcome, moments_pay, raw_products
from fastml._engines.matrix import from_scipy, frozen, to_scipy
from fastml._engines.memory import require_memory
from fastml._engines.moments import cross_moments
from fastml._engines.origins import NotFiniteError
from fastml._engines.products import times, transpose_times
from fastml._kernels.coordinate_descent import CYCLE
from fastml._kernels.multi_task import sweep_features
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import checkpoint

_FEWEST_ADMITTED = 100


def _duality_gap(coef: Array, slopes: Array, loss: float, penalty: Penalty) -> float:
    """As for one target, with the length of a feature's column in place of a size."""
    l1, l2, _ = penalty
    squares, inner = float(np.vdot(coef, coef)), float(np.vdot(coef, slopes))
    if not l1:
        return float(np.sum((slopes - l2 * coef) ** 2)) / (2 * l2 or 1)
    scale = l1 / np.linalg.norm(slopes - l2 * coef, axis=0).max(initial=l1)
    size = l1 * np.linalg.norm(coef, axis=0).sum()
    gap = (1 - scale) ** 2 * (loss + l2 * squares / 2) + size - scale * (inner - l2 * squares)
    return max(float(gap), 0.0)


class MultiTaskProblem:
    """Descends on the Gram matrix of a growing set of columns. `coef` is targets x features."""

    intercept = 0.0

    def __init__(self, X: Matrix, Y: Array, weights: Array, start: Array) -> None:
        self._X, self._Y, self._weights = X, Y, frozen(weights / weights.sum())
        self._variance = float((self._weights @ Y**2).sum())
        self.coef, self._members = start.astype(np.float64), np.empty(0, np.intp)
        self._gram = np.empty((0, 0))
        self._measure()
        self._admit(np.flatnonzero(start.any(axis=0) | moments_pay(X, True)))

    @np.errstate(invalid="ignore", over="ignore")
    def _measure(self) -> None:
        residuals = self._Y.T - [times(self._X, row) for row in self.coef]
        self._loss = float((residuals**2 @ self._weights).sum()) / 2
        self.slopes = np.array([transpose_times(self._X, r * self._weights) for r in residuals])
        if not np.isfinite(self._loss + np.vdot(self.slopes, self.slopes)):
            raise NotFiniteError

    def _admit(self, features: Array) -> None:
        if not len(features):
            return
        self._members, X = np.union1d(self._members, features), self._X
        require_memory(3 * 8 * len(self._members) ** 2, "The products of the selected columns")
        if len(self._members) < X.shape[1]:
            columns = to_scipy(X)[:, self._members]
            X = from_scipy(columns) if isinstance(X, Csr) else frozen(columns)
        self._gram = frozen(raw_products(cross_moments(X, self._weights), False))

    def _descend(self, penalty: Penalty, tol: float, budget: int) -> tuple[int, bool]:
        """Solve on the members. Returns the iterations, and whether they were enough."""
        members = self._members
        first, first_slopes = self.coef.take(members, 1), self.slopes.take(members, 1)
        coef, slopes, loss = first.copy(), first_slopes.copy(), self._loss
        used, settled = 0, not len(members)
        while used < budget and not settled:
            for _ in range(CYCLE):
                checkpoint()
                move = sweep_features(self._gram, coef, slopes, penalty.l1, penalty.l2)
            used += 1
            loss = self._loss - float(np.vdot(coef - first, slopes + first_slopes)) / 2
            effect = ((coef * coef).sum(axis=0) * self._gram.diagonal()).max()
            settled = (
                move <= tol * tol * effect
                and _duality_gap(coef, slopes, loss, penalty) <= tol * self._variance
            )
        self.coef[:, members], self.slopes[:, members], self._loss = coef, slopes, loss
        if len(members) < self.coef.shape[1]:
            self._measure()
        return used, settled

    def solve(self, penalty: Penalty, tol: float, max_iter: int) -> Outcome:
        n_iter = 0
        while True:
            used, settled = self._descend(penalty, tol, max_iter - n_iter)
            n_iter += used
            steepness = np.linalg.norm(self.slopes, axis=0)
            steepness[self._members] = 0
            wanted = np.flatnonzero(steepness > penalty.l1)
            if not len(wanted) or n_iter == max_iter:
                gap = _duality_gap(self.coef, self.slopes, self._loss, penalty)
                return Outcome(gap, max(n_iter, 1), settled and not len(wanted))
            # Columns that nearly qualify will be needed further down a path.
            room = min(max(_FEWEST_ADMITTED, len(self._members)), _FEWEST_ADMITTED + len(wanted))
            self._admit(np.argsort(-steepness, kind="stable")[:room])
