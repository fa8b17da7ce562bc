"""Linear support vector machines by coordinate descent on their duals, for wide data."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastml._engines.design import NotFiniteError, pass_cost
from fastml._engines.matrix import frozen
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.dual_descent import (
    LOWER,
    NORM,
    RECORD,
    RIDGE,
    TARGET,
    UPPER,
    squared_norms,
    sweep_classes,
    sweep_rows,
)
from fastml._kernels.losses import HINGE, INSENSITIVE, SQUARED, Loss
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.pool import checkpoint, map_blocks
from fastml._runtime.progress import Progress
from fastml._runtime.simd import aligned_zeros

_CALL_NANOSECONDS = 2e7


def row_norms(X: Matrix, bias: float) -> Array:
    """The squared lengths of the rows, with the intercept's column."""
    norms = np.empty(X.shape[0])
    map_blocks(partial(squared_norms, X, norms), len(norms), pass_cost(X))
    if not np.isfinite(norms).all():
        raise NotFiniteError
    return frozen(norms + bias * bias)


def _sweep_until(
    sweep: Callable[..., tuple[int, float]], rows: Array, row_cost: float, stopping: Stopping,
    seed: int,
) -> tuple[int, bool]:  # fmt: skip
    """Sweep a shrinking set of rows, and all of them again to finish. Counts whole passes."""
    order, state, size = rows.copy(), np.array([seed], np.int64), int(_CALL_NANOSECONDS / row_cost)
    count, worst, visits, checked = len(rows), math.inf, 0, math.inf
    with Progress("dual descent", unit="sweep") as progress:
        while visits < stopping.max_iter * len(rows):
            kept, beyond, worst = 0, worst / 4, 0.0
            for start in range(0, count, size + 1):
                stop = min(start + size + 1, count)
                kept, violation = sweep(order, count, beyond, state, start, stop, kept)
                worst = max(worst, violation)
                checkpoint()
            # A sweep of a few rows still costs its dispatch.
            visits += max(count, len(rows) // 50)
            if count == len(rows):
                if worst <= stopping.tol:
                    return -(-visits // len(rows)), True
                checked = worst
            # Rows set aside early may have been misjudged, so they are not left until the end.
            count = len(rows) if worst <= max(stopping.tol / 2, checked / 100) else kept
            progress.advance(violation=worst)
    return stopping.max_iter if len(rows) else 1, not len(rows)


def descend_dual(
    X: Matrix, norms: Array, loss: Loss, targets: Array, costs: Array, bias: float,
    stopping: Stopping, seed: int,
) -> Solution:  # fmt: skip
    """Minimise ``|theta|² / 2 + sum(costs * loss)``, for any hinge or insensitive loss."""
    records, theta = aligned_zeros((len(norms), RECORD), np.float64), np.zeros(X.shape[1] + 1)
    regression, kinked = loss.kind >= SQUARED, loss.kind in (HINGE, INSENSITIVE)
    limit = costs if kinked else np.inf
    records[:, TARGET], records[:, NORM] = targets, norms
    records[:, UPPER] = np.where(regression | (targets > 0), limit, 0)
    records[:, LOWER] = np.where(regression | (targets < 0), -limit, 0)
    if not kinked:
        np.divide(0.5, costs, out=records[:, RIDGE], where=costs > 0)
    unit = 0.5
    if regression:
        unit = math.sqrt(np.cov(targets, aweights=costs, ddof=0)) or np.abs(targets).max()
    sweep = partial(sweep_rows, X, records, loss.threshold * regression, bias, theta)
    rows = np.flatnonzero((costs > 0) & (norms > 0))
    stopping = stopping._replace(tol=stopping.tol * unit)
    return Solution(theta[:, None], *_sweep_until(sweep, rows, 2 * pass_cost(X), stopping, seed))


def crammer_singer(
    X: Matrix,
    codes: Array,
    n_classes: int,
    costs: Array,
    bias: float,
    stopping: Stopping,
    seed: int,
) -> Solution:
    """Minimise ``|theta|² / 2`` plus each row's cost times its worst hinge against another class."""
    norms, theta = row_norms(X, bias), np.zeros((n_classes, X.shape[1] + 1))
    duals, scratch = np.zeros((len(codes), n_classes)), np.empty(n_classes)
    sweep = partial(sweep_classes, X, codes, frozen(costs), norms, bias, duals, theta, scratch)
    rows, cost = np.flatnonzero((costs > 0) & (norms > 0)), 2 * n_classes * pass_cost(X)
    return Solution(theta.T, *_sweep_until(sweep, rows, cost, stopping, seed))
