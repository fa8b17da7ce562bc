"""Linear support vector machines with independent outputs: choosing among the solvers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastml._engines.convex import solve_smooth
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.curvature import blocks_pay, factor_cost, products_cost
from fastml._engines.dual_descent import descend_dual, row_norms
from fastml._engines.interior_point import interior_point
from fastml._engines.newton import SmallDesign
from fastml._engines.products import by_frequency, pass_cost
from fastml._engines.quasi_newton import Solution, Stopping, needs_proof
from fastml._kernels.losses import HINGE, INSENSITIVE, SQUARED, Loss
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import Progress

_MOST_DUAL_PASSES = 100
_WIDEST_INTERIOR = 2048
_DIRECT_STEPS, _STAGE_STEPS = 200, 60
_SOFTENINGS = (1e6, 1e5, 1e4, 1e3, 1e2, 10)


def _primal(
    X: Matrix, small: SmallDesign | None, loss: Loss, targets: Array, costs: Array, bias: float,
    l1: bool, stopping: Stopping,
) -> Solution:  # fmt: skip
    if loss.kind in (HINGE, INSENSITIVE):
        return interior_point(X, small, loss, targets, costs, bias, stopping)
    mass, tol = float(costs.sum()), stopping.tol
    weights, penalty = costs / mass, Penalty(l1 / mass, (not l1) / mass)
    if loss.kind < SQUARED:  # a rare class is fitted as closely as a common one
        stopping = stopping._replace(tol=tol * max(1 - abs(float(weights @ targets)), 1e-3))
    solve = partial(solve_smooth, X, small, loss, targets, weights, 1, bias)
    has_time = stopping.max_iter > _DIRECT_STEPS + _STAGE_STEPS * (len(_SOFTENINGS) + 1)
    if l1 or not (needs_proof(loss) and has_time):
        return solve(penalty, stopping)
    if (found := solve(penalty, stopping._replace(max_iter=_DIRECT_STEPS))).converged:
        return found
    # Near a hard margin, each step settles one row. A softer margin's solution settles most.
    steps, start, brief = found.n_iter, None, stopping._replace(max_iter=_STAGE_STEPS)
    for factor in _SOFTENINGS:
        start, taken, _ = solve(Penalty(0.0, factor * penalty.l2), brief, start)
        steps += taken
    found = solve(penalty, stopping._replace(max_iter=stopping.max_iter - steps), start)
    return found._replace(n_iter=steps + found.n_iter)


def _dual_passes(X: Matrix, loss: Loss, max_iter: int) -> int:
    """How many passes of dual descent to try before a second-order solver takes over."""
    (n_rows, width), one_pass = X.shape, 2 * X.shape[0] * pass_cost(X)
    if loss.kind not in (HINGE, INSENSITIVE):
        narrow = width < max(n_rows, 200) and blocks_pay(X, 1, one_pass)
        return 0 if narrow else min(max_iter // 2, _MOST_DUAL_PASSES)
    step_cost = factor_cost(width) + n_rows * products_cost(X)
    if step_cost <= 6 * one_pass + 2e6:
        return 0
    patience = _MOST_DUAL_PASSES + int(5 * step_cost / one_pass)
    return max_iter if width > _WIDEST_INTERIOR else min(max_iter // 2, patience)


def fit_linear_svm(
    X: Matrix, loss: Loss, outputs: Callable[[int], tuple[Array, Array]], n_outputs: int,
    bias: float, l1: bool, stopping: Stopping, seed: int,
) -> Solution:  # fmt: skip
    """For each ``targets, costs = outputs(k)``, minimise ``penalty(theta) + sum(costs * loss)``.

    The penalty is ``|theta|² / 2``, or with `l1` the sum of sizes. It includes the intercept, as
    the coefficient of a constant column of height `bias`; 0 means no intercept.
    """
    passes = 0 if l1 else _dual_passes(X, loss, stopping.max_iter)
    norms = row_norms(X) if passes else np.empty(0)
    small = None if passes else SmallDesign.of(X, bias)
    renumbered, numbers = X, np.arange(X.shape[1])
    if passes and isinstance(X, Csr) and n_outputs > 1:
        renumbered, numbers = by_frequency(X)

    def solve(targets: Array, costs: Array) -> Solution:
        if not costs.any():
            return Solution(np.zeros((X.shape[1] + 1, 1)), 0, True)
        if passes:
            brief = stopping._replace(max_iter=passes)
            found = descend_dual(renumbered, norms, loss, targets, costs, bias, brief, seed)
            if found.converged or brief == stopping:
                return found._replace(theta=found.theta[np.append(numbers, -1)])
        return _primal(X, small, loss, targets, costs, bias, l1, stopping)

    def solve_output(k: int) -> Solution:
        found = solve(*outputs(k))
        progress.advance()
        return found

    if n_outputs == 1:
        return solve(*outputs(0))
    with Progress("one against the rest", n_outputs, "class") as progress:
        # Small solves are mostly Python, for which threads would only queue.
        quick = X.shape[0] * pass_cost(X) < 1e5
        found = (map if quick else run_tasks)(solve_output, range(n_outputs))
        thetas, counts, converged = zip(*found, strict=True)
    return Solution(np.array([theta[:, 0] for theta in thetas]).T, max(counts), all(converged))
