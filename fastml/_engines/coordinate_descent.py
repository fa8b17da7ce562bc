"""Minimising a quadratic plus an elastic net: the inner solver of every model with an L1 term."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from fastml._engines.matrix import frozen, row_length
from fastml._kernels.coordinate_descent import (
    CYCLE,
    EXTRAPOLATE,
    JUMP,
    SWEEP,
    Columns,
    Gram,
    column_moments,
    descend,
)
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.interrupts import interruptible
from fastml._runtime.pool import checkpoint

_WORK_PER_CALL = 3e7  # values read, so that Ctrl-C is seen
_NO_SOFTMAX = frozen(np.empty((0, 0)))


class Penalty(NamedTuple):
    """``l1 * |w| + l2 * w² / 2`` for each coefficient; `positive` also keeps it from below 0."""

    l1: float
    l2: float
    positive: bool = False


class Accuracy(NamedTuple):
    """When a descent ends. Moves are squared, in units of the coordinate's curvature."""

    gap: float = math.inf
    relative_move: float = 0.0
    absolute_move: float = 0.0


def on_columns(
    slopes: Array, matrix: Matrix, rows: Array, classes: Array, h: Array, p: Array | None = None
) -> Columns:
    """The quadratic with these slopes now, and curvatures h of shape (classes, data rows)."""
    return Columns(
        slopes.copy(), frozen(slopes), matrix, frozen(rows, np.intp), frozen(classes, np.intp),
        frozen(h), _NO_SOFTMAX if p is None else frozen(p), np.zeros(h.shape), np.zeros(h.shape[1]),
        np.zeros(len(rows)), np.zeros(1),
    )  # fmt: skip


class Descent:
    """A quadratic and a point on it, which successive runs move; so a path starts warm.

    `shares` scale the penalty of each coordinate. `loss` is the quadratic's value, and matters
    only to the duality gap of least squares.
    """

    def __init__(
        self, model: Gram | Columns, diagonal: Array, shares: Array, coef: Array, loss: float = 0.0
    ) -> None:
        self.model, self.coef, self.loss, self.gap = model, coef, float(loss), math.inf
        self._shape = model, frozen(diagonal), frozen(shares)
        self._scratch = np.empty((CYCLE + 1, len(coef))), np.empty((CYCLE, CYCLE + 1))
        length = len(coef) if isinstance(model, Gram) else 2 * row_length(model.matrix)
        self._sweep_cost = len(coef) * length + 1
        self._sweeps_per_call = max(1, int(_WORK_PER_CALL / self._sweep_cost))

    def run(self, penalty: Penalty, accuracy: Accuracy, max_sweeps: int) -> tuple[int, bool]:
        """Returns the number of sweeps, and whether they reached the accuracy."""
        # By then the sweeps have cost about as much as a Cholesky factor would.
        patience = CYCLE * (4 + len(self.coef) // 100)
        sweeps, next_solve = 0, patience if isinstance(self.model, Gram) else max_sweeps
        phase = SWEEP
        while True:
            stop = min(sweeps + self._sweeps_per_call, next_solve, max_sweeps)
            sweeps, self.loss, self.gap, finished = interruptible(
                self._sweep_cost, descend, *self._shape, *penalty, self.coef, self.loss,
                *self._scratch, *accuracy, sweeps, stop, phase,
            )  # fmt: skip
            if finished or sweeps == max_sweeps:
                return sweeps, finished
            checkpoint()
            phase = SWEEP if sweeps % CYCLE else EXTRAPOLATE
            if sweeps == next_solve:
                self._scratch[0][0] = self._solve_on_support(penalty)
                phase, next_solve = JUMP, next_solve + patience

    def _solve_on_support(self, penalty: Penalty) -> Array:
        """Where active-set steps lead, which collinear columns do not slow as they do sweeps."""
        model, diagonal, shares = self._shape
        assert isinstance(model, Gram)
        support = np.flatnonzero((self.coef != 0) & (diagonal > 0))
        w, share = self.coef[support], shares[support]
        hessian = model.products.take(support, 0).take(support, 1)
        hessian.flat[:: len(w) + 1] = diagonal[support] * (1 + 1e-13) + penalty.l2 * share
        slopes = model.slopes[support] - share * (penalty.l1 * np.sign(w) + penalty.l2 * w)
        kinked, free = (share > 0) & (penalty.l1 > 0 or penalty.positive), np.arange(len(w))
        for _ in range(min(len(w), 1 + 1000 // (len(w) + 1))):
            _, step, failed = dposv(hessian.T, slopes)
            if failed:
                break
            # Stop at the first coefficient to reach zero, and go on without it.
            pace = np.where(kinked[free], -step / w[free], 0)
            first = pace.argmax()
            length = 1 / max(pace[first], 1)
            w[free] += length * step
            if length == 1:
                break
            w[free[first]] = 0
            kept = np.flatnonzero(w[free])
            free, slopes = free[kept], (1 - length) * slopes[kept]
            hessian = hessian.take(kept, 0).take(kept, 1)
            if not len(free):
                break
        target = self.coef.copy()
        target[support] = np.maximum(w, 0) if penalty.positive else w
        return target


class ColumnDescent(Descent):
    """One run on `Columns`, whose rows have these `curvatures` in each class's own score.

    With `centre` there is one class, and its last coordinate is an intercept. That is then kept at
    its best throughout: columns that resemble it would otherwise take several times the sweeps.
    """

    def __init__(
        self, model: Columns, curvatures: Array, centre: bool, shares: Array, coef: Array,
        loss: float = 0.0,
    ) -> None:  # fmt: skip
        self._centre, self._sums, diagonal = centre, np.empty(len(coef)), np.empty(len(coef))
        column_moments(model, frozen(curvatures), self._sums, diagonal)
        super().__init__(model, diagonal, shares, coef, loss)

    def run(self, penalty: Penalty, accuracy: Accuracy, max_sweeps: int) -> tuple[int, bool]:
        model, diagonal, shares = self._shape
        assert isinstance(model, Columns)
        old, share = self.coef[-1], shares[-1]
        root = math.sqrt(diagonal[-1] + penalty.l2 * share)
        # A penalised intercept is a quadratic only while it keeps its sign.
        if not (self._centre and root > 0 and (old or not share)):
            return super().run(penalty, accuracy, max_sweeps)
        pull = (model.slopes[-1] - share * (penalty.l1 * np.sign(old) + penalty.l2 * old)) / root
        leans = self._sums[:-1] / root
        slopes = model.slopes[:-1] - leans * pull
        rest = on_columns(slopes, model.matrix, model.rows[:-1], model.classes[:-1], model.h)
        rest.leans[:] = leans
        # Where the difference is lost to rounding, too high a curvature only shortens steps.
        centred = np.maximum(diagonal[:-1] - leans**2, 1e-8 * diagonal[:-1])
        inner = Descent(rest, centred, shares[:-1], self.coef[:-1].copy(), self.loss)
        ending = inner.run(penalty, accuracy, max_sweeps)
        new = old + (pull - rest.drift[0]) / root
        if share and not new * old > 0:
            return super().run(penalty, accuracy, max_sweeps)
        self.coef[:-1], self.coef[-1] = inner.coef, new
        return ending
