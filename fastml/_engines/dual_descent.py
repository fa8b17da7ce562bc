"""Linear support vector machines by coordinate descent on their duals, for wide data."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastml._engines.convex import target_spread
from fastml._engines.matrix import frozen
from fastml._engines.origins import NotFiniteError
from fastml._engines.products import pass_cost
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
from fastml._kernels.sgd_rows import shuffle_rows
from fastml._runtime.pool import checkpoint, map_blocks
from fastml._runtime.progress import Progress
from fastml._runtime.simd import aligned_zeros

_CALL_NANOSECONDS = 2e7


def row_norms(X: Matrix) -> Array:
    """The squared lengths of the rows."""
    norms = np.empty(X.shape[0])
    map_blocks(partial(squared_norms, X, norms), len(norms), pass_cost(X))
    if not np.isfinite(norms).all():
        raise NotFiniteError
    return norms


def _sweep_until(
    sweep: Callable[..., tuple[int, float, float]], rows: Array, row_cost: float,
    stopping: Stopping, seed: int, after_sweep: Callable[[], float] = float, by_mean: bool = False,
) -> tuple[int, bool]:  # fmt: skip
    """Sweep a shrinking set of rows, and all of them again to finish. Counts whole passes.

    `tol` bounds the largest violation, or the mean. `after_sweep` may move the scores, and returns
    by how much.
    """
    order, sweeps = rows.astype(np.int32), 0
    size = int(_CALL_NANOSECONDS / row_cost) + 1
    count, worst, visits, checked = len(rows), math.inf, 0, math.inf
    with Progress("dual descent", unit="sweep") as progress:
        while visits < stopping.max_iter * len(rows):
            kept, beyond, worst, summed = 0, worst / 20, 0.0, 0.0
            sweeps += 1
            shuffle_rows(frozen(order[:count].copy()), seed << 31 ^ sweeps, order)
            for start in range(0, count, size):
                kept, largest, part = sweep(order, beyond, start, min(start + size, count), kept)
                worst, summed = max(worst, largest), summed + part
                checkpoint()
            moved = after_sweep()
            worst = max(worst, moved)
            violation = max(summed / len(rows), moved) if by_mean else worst
            # A sweep of a few rows still costs its dispatch.
            visits += max(count, len(rows) // 50)
            if count == len(rows):
                if violation <= stopping.tol:
                    return -(-visits // len(rows)), True
                checked = violation
            # Rows set aside early may have been misjudged, so they are not left until the end.
            count = len(rows) if violation <= max(stopping.tol / 2, checked / 30) else kept
            progress.advance(violation=violation)
    return stopping.max_iter if len(rows) else 1, not len(rows)


def descend_dual(
    X: Matrix, norms: Array, loss: Loss, targets: Array, costs: Array, bias: float,
    stopping: Stopping, seed: int,
) -> Solution:  # fmt: skip
    """Minimise ``|theta|² / 2 + sum(costs * loss)``, for any hinge or insensitive loss."""
    records, theta = aligned_zeros((len(norms), RECORD), np.float64), np.zeros(X.shape[1] + 1)
    regression, kinked = loss.kind >= SQUARED, loss.kind in (HINGE, INSENSITIVE)
    limit = costs if kinked else np.inf
    # An intercept's column longer than the rows couples them all, and slows the sweeps. They see a
    # shorter one, and a multiplier (as in an augmented Lagrangian) makes up the difference.
    share = min(max(0.1 * norms.mean() / bias**2, 0.1), 1.0) if bias else 1.0
    records[:, TARGET], records[:, NORM] = targets, norms + share * bias**2
    exact = seen = 0.0

    def correct_intercept() -> float:
        nonlocal exact, seen
        exact += (theta[-1] - seen) / share
        move = share * (exact - theta[-1])
        theta[-1] = seen = theta[-1] + move
        return abs(move)

    records[:, UPPER] = np.where(regression | (targets > 0), limit, 0)
    records[:, LOWER] = np.where(regression | (targets < 0), -limit, 0)
    if not kinked:
        np.divide(0.5, costs, out=records[:, RIDGE], where=costs > 0)
    unit = 0.5
    if regression:  # LIBLINEAR's measure is the mean violation at the start
        at_start = np.maximum(np.abs(targets[costs > 0]) - loss.threshold, 0).mean()
        unit = min(at_start, target_spread(loss, targets, costs) or math.inf)
    sweep = partial(sweep_rows, X, records, loss.threshold * regression, bias * share**0.5, theta)
    rows, cost = np.flatnonzero((costs > 0) & (records[:, NORM] > 0)), 2 * pass_cost(X)
    stopping = stopping._replace(tol=stopping.tol * unit)
    ending = _sweep_until(sweep, rows, cost, stopping, seed, correct_intercept, regression)
    return Solution(theta[:, None], *ending)


def crammer_singer(
    X: Matrix,
    codes: Array,
    n_classes: int,
    costs: Array,
    bias: float,
    stopping: Stopping,
    seed: int,
) -> Solution:
    """Minimise ``|theta|² / 2`` plus each row's cost times its worst hinge with another class."""
    norms, theta = frozen(row_norms(X) + bias * bias), np.zeros((n_classes, X.shape[1] + 1))
    duals, scratch = np.zeros((len(codes), n_classes)), np.empty(n_classes)
    sweep = partial(sweep_classes, X, codes, frozen(costs), norms, bias, duals, theta, scratch)
    rows, cost = np.flatnonzero((costs > 0) & (norms > 0)), 2 * n_classes * pass_cost(X)
    return Solution(theta.T, *_sweep_until(sweep, rows, cost, stopping, seed))
