"""The one SVM solver: SMO on working sets, with shrinking, in float32 and then float64 if needed.

A round solves a small block to a tenth of the KKT gap, and then updates every row's error from
the multipliers that moved. `fastml._kernels.smo` states the problem.
"""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from fastml._engines.svm_gram import Gram, View, Workspace
from fastml._engines.svm_sources import add_rows
from fastml._kernels.rows import Array
from fastml._kernels.smo import SCRATCH_ROWS, choose_working_set, solve_block
from fastml._runtime.progress import Progress
from fastml._runtime.simd import aligned_zeros

PROGRESS_STEPS = 100  # for one problem
_ACTIVE_SHARE_TO_SHRINK = 0.75
_STEPS_LIKE_A_ROUND = 512  # in time taken
_STEPS_PER_ROUND = 4096
_FEWEST_TO_SHRINK = 96
_ROWS_AT_ONCE = 8192
_PROBES = 32


class Problem(NamedTuple):
    """One value for each row of the groups. A row whose bounds are both 0 is held out."""

    groups: Sequence[int]
    target: Array
    low: Array  # at most 0
    high: Array  # at least 0
    epsilon: float = 0.0
    total: float = 0.0  # the sum of the multipliers


class Settings(NamedTuple):
    tol: float
    max_iter: int = -1
    shrinking: bool = True


class Status(Enum):
    CONVERGED, OUT_OF_STEPS, STALLED = range(3)


class Solution(NamedTuple):
    beta: Array
    output: Array  # Kβ, for held-out rows too
    exact: bool = False  # whether it took float64 kernel values
    intercept: float = 0.0
    n_iter: int = 0
    gap: float = math.inf
    status: Status = Status.CONVERGED

    def scaled(self, factor: float) -> "Solution":
        """A start for the same problem with C times `factor`."""
        return Solution(self.beta * factor, self.output * factor, self.exact)


class _Rows(NamedTuple):
    beta: Array
    error: Array
    low: Array
    high: Array

    def slopes(self, epsilon: float) -> tuple[Array, Array]:
        beta, error = self.beta, self.error
        rising = np.where(beta < self.high, error + np.where(beta >= 0, epsilon, -epsilon), np.inf)
        falling = np.where(beta > self.low, error + np.where(beta > 0, epsilon, -epsilon), -np.inf)
        return rising, falling


class _Watch:
    """Counts steps, draws progress, and notices a fit that is going nowhere.

    Work is judged in windows. A fit has stalled after 50 windows that fail to halve the gap; after
    8 if twenty halvings remain; or after 4 if it has hardly begun and, at its present pace, would
    need a thousand more.
    """

    def __init__(self, n_rows: int, settings: Settings, progress: Progress) -> None:
        self.settings, self._progress = settings, progress
        self.steps, self.status = 0, Status.CONVERGED
        self._window, self._drawn = max(10**6, 30 * n_rows), 0
        self._first_gap = 0.0
        self.restart(patient=True)

    def restart(self, patient: bool) -> None:
        self.status, self._patient = Status.CONVERGED, patient
        self._best = self._to_beat = math.inf
        self._effort, self._idle, self._gained = 0, 0, 0.0

    @property
    def steps_left(self) -> int:
        return self.settings.max_iter - self.steps if self.settings.max_iter >= 0 else 2**62

    def note(self, gap: float, steps: int, gained: float, rows: _Rows, epsilon: float) -> None:
        self._first_gap = self._first_gap or gap
        self.steps, self._gained = self.steps + steps, self._gained + gained
        self._best, self._effort = (
            min(self._best, gap),
            self._effort + max(steps, _STEPS_LIKE_A_ROUND),
        )
        closed = math.log(self._first_gap / gap) / math.log(2 * self._first_gap / self.settings.tol)
        self.draw(int(PROGRESS_STEPS * min(closed, 1)), gap)
        if self._effort >= self._window:
            if self._best < self._to_beat:
                self._idle, self._to_beat = 0, self._best / 2
            else:
                self._idle += 1
            hopeless = self._best > self._first_gap / 10 and not (
                _duality_gap(rows, epsilon) < 1000 * self._gained
            )
            allowed = 4 if hopeless else 8 if self._best > 2**20 * self.settings.tol else 50
            if self._idle >= (allowed if self._patient else 1):
                self.status = Status.STALLED
            self._effort, self._gained = 0, 0.0

    def draw(self, done: int, gap: float) -> None:
        self._progress.advance(max(done - self._drawn, 0), gap=gap)
        self._drawn = max(done, self._drawn)


def _duality_gap(rows: _Rows, epsilon: float) -> float:
    """A bound on how far the objective can still fall."""
    rising, falling = rows.slopes(epsilon)
    level = (rising.min() + falling.max()) / 2
    up, down = rising < level, falling > level
    return float(
        (level - rising[up]) @ (rows.high - rows.beta)[up]
        + (falling[down] - level) @ (rows.beta - rows.low)[down]
    )


def _descend(
    view: View, rows: _Rows, epsilon: float, tol: float, watch: _Watch, room: Workspace
) -> float:
    """Close the gap among the view's rows to `tol`, and return it. All errors end up current."""
    n, dtype = len(rows.beta), view.source.dtype
    size = view.block_size()
    scratch = aligned_zeros((SCRATCH_ROWS, view.source.padded(size)), dtype)
    keys, active = np.empty(2 * n), np.empty(n, bool)
    members, moved, numbers = np.arange(size), np.empty(size, np.intp), np.empty(size)
    rounding, count = float(np.finfo(dtype).eps), 0
    may_shrink = watch.settings.shrinking and n >= _FEWEST_TO_SHRINK
    block_known = False
    while True:
        lowest, highest, n_active, count = choose_working_set(
            *rows, epsilon, keys, active, members, count, numbers
        )
        gap = highest - lowest
        if gap < tol or watch.status is not Status.CONVERGED:
            return gap
        if not (watch.steps_left and gap < math.inf):
            watch.status = Status.STALLED if watch.steps_left else Status.OUT_OF_STEPS
            return gap
        if may_shrink and n_active <= _ACTIVE_SHARE_TO_SHRINK * n and view.gains_by_narrowing():
            _descend_among(view, rows, active, epsilon, tol, watch, room)
            block_known = False
            continue
        if not block_known:
            K = room.take(size, view.source)
            view.block(members[:count], K)
            block_known = size == n
        # A block of all rows is the problem itself, so only float32's drift limits its depth.
        block_tol = max(1e-4 * gap, 0.9 * tol) if size == n else max(0.1 * gap, 0.5 * tol)
        steps, n_moved, gained = solve_block(
            K, members[:count], *rows, epsilon, (lowest + highest) / 2, block_tol,
            min(_STEPS_PER_ROUND, watch.steps_left), rounding, scratch, moved, numbers,
        )  # fmt: skip
        if not n_moved:
            watch.status = Status.STALLED
            return gap
        if block_known:
            add_rows(K, moved[:n_moved], numbers[:n_moved], rows.error)
        else:
            view.add(moved[:n_moved], numbers[:n_moved], rows.error)
        watch.note(gap, steps, gained, rows, epsilon)


def _descend_among(
    view: View, rows: _Rows, active: Array, epsilon: float, tol: float, watch: _Watch,
    room: Workspace,
) -> None:  # fmt: skip
    """Shrink: solve for the active rows alone, then bring the others' errors up to date."""
    inside, outside = np.flatnonzero(active), np.flatnonzero(~active)
    part = _Rows(*(array[inside] for array in rows))
    _descend(view.narrowed(inside), part, epsilon, tol, watch, room)
    change = part.beta - rows.beta[inside]
    rows.beta[inside], rows.error[inside] = part.beta, part.error
    moved, source = np.flatnonzero(change), view.source
    for first in range(0, len(outside) if len(moved) else 0, _ROWS_AT_ONCE):
        stale = outside[first : first + _ROWS_AT_ONCE]
        errors = rows.error[stale]
        source.add(
            view.rows[inside[moved]], change[moved], source.columns(view.rows[stale]), errors
        )
        rows.error[stale] = errors


def feasible(problem: Problem, beta: Array, error: Array) -> Array:
    """`beta` inside the box and at the right sum, mended where `error` says it costs least."""
    beta = np.clip(beta, problem.low, problem.high)
    excess = float(beta.sum()) - problem.total
    if abs(excess) > 1e-12 * np.abs(beta).sum():
        bound = problem.low if excess > 0 else problem.high
        order = np.argsort(-error if excess > 0 else error, kind="stable")
        room = np.minimum(np.abs(beta - bound)[order], 2 * abs(excess))
        spent = np.cumsum(room)
        filled = int(np.searchsorted(spent, abs(excess) * (1 + 1e-12), "right"))
        beta[order[:filled]] = bound[order[:filled]]
        left = abs(excess) - (spent[filled - 1] if filled else 0.0)
        if filled < len(beta) and left > 1e-12 * abs(excess):
            beta[order[filled]] -= math.copysign(left, excess)
    return beta


def _float32_error(gram: Gram, view: View, beta: Array, output: Array, enough: float) -> float:
    """An estimate if that is below `enough`; else measured in float64 on a sample of rows.

    The sample holds the support vectors most at risk, and rows from all over.
    """
    support, rounding = np.flatnonzero(beta), gram.space.rounding
    risk = np.abs(beta[support]) * (0 if rounding is None else rounding[view.rows[support]])
    if (estimate := float(np.linalg.norm(risk))) <= enough:
        return estimate
    riskiest = np.argpartition(-risk, min(_PROBES, len(risk)) - 1)[:_PROBES]
    probes = np.concatenate([support[riskiest], np.arange(_PROBES) * len(beta) // _PROBES])
    exact, source = np.zeros(len(probes)), gram.space.exact
    source.add(view.rows[support], beta[support], source.columns(view.rows[probes]), exact)
    return float(np.abs(exact - output[probes]).max())


def _intercept(rows: _Rows, epsilon: float) -> float:
    """From the free multipliers; with none, the middle of the range that the others allow."""
    beta = rows.beta
    free = (rows.low < beta) & (beta < rows.high)
    if epsilon:
        free &= beta != 0
    if count := np.count_nonzero(free):
        slopes = rows.error + np.copysign(epsilon, beta) if epsilon else rows.error
        return -float(np.add.reduce(slopes[free])) / count
    rising, falling = rows.slopes(epsilon)
    ends = [end for end in (rising.min(), falling.max()) if math.isfinite(end)]
    return -float(sum(ends) / max(len(ends), 1))


def solve(
    gram: Gram,
    problem: Problem,
    settings: Settings,
    progress: Progress,
    start: Solution | None = None,
    first_guess: Array | None = None,
) -> Solution:
    """Solve to a KKT gap below `settings.tol`.

    `start` is a solution on the same groups of `gram`, for any bounds: that of another C, or of
    other held-out rows. `first_guess` gives multipliers to start from when there is none.
    """
    n = len(problem.target)
    known = start or Solution(np.zeros(n), np.zeros(n))
    beta = known.beta if first_guess is None else first_guess
    is_zero = start is None and first_guess is None and not problem.total
    beta = beta.copy() if is_zero else feasible(problem, beta, known.output - problem.target)
    exact = known.exact or not gram.has_float32(problem.groups) or abs(problem.target).max() > 1e10
    watch, tol = _Watch(n, settings, progress), settings.tol
    while True:
        view = gram.view(problem.groups, exact)
        rows = _Rows(beta, known.output - problem.target, problem.low, problem.high)
        if len(changed := (beta != known.beta).nonzero()[0]):
            view.add(changed, (beta - known.beta)[changed], rows.error)
        watch.restart(patient=exact)
        gap = _descend(view, rows, problem.epsilon, tol, watch, gram.workspace)
        if exact or watch.status is Status.OUT_OF_STEPS:
            break
        if gap < tol:
            error = _float32_error(gram, view, beta, rows.error + problem.target, tol / 8)
            # Either end of the gap may be off by that error, so the gap makes room for it.
            if error <= tol / 2:
                if gap >= (tighter := 1.25 * tol - 2 * error):
                    gap = _descend(view, rows, problem.epsilon, tighter, watch, gram.workspace)
                if gap < tol or not watch.steps_left:
                    break
        exact, known = True, Solution(np.zeros(n), np.zeros(n))
        if not np.isfinite(rows.error).all():
            beta = feasible(problem, known.beta, -problem.target)
    watch.draw(PROGRESS_STEPS, max(gap, 0))
    status = Status.CONVERGED if gap < tol else watch.status
    intercept, output = _intercept(rows, problem.epsilon), rows.error + problem.target
    return Solution(beta, output, bool(exact), intercept, watch.steps, max(gap, 0.0), status)
