"""Epochs of stochastic gradient descent, and when to stop them.

Threads share the outputs of a one-versus-rest model, and a spare one shuffles the next epoch.
Each output sees every row in the same order, so the sharing cannot change a result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen, row_length, take_rows
from fastml._engines.sgd_order import Samples, epoch_order, run_length
from fastml._engines.sgd_outputs import Group, Iterate, empty_iterate
from fastml._kernels.losses import SOFTMAX
from fastml._kernels.rows import Array, is_dense
from fastml._kernels.sgd import CONSTANT, PASSIVE_AGGRESSIVE_1, Rule, descend
from fastml._runtime.config import thread_count
from fastml._runtime.pool import checkpoint, row_blocks, run_tasks
from fastml._runtime.progress import Progress
from fastml._runtime.simd import register_lanes

_BYTES_AHEAD = 3072  # of rows on their way from memory
_LONGEST_CALL = 50_000_000  # nanoseconds
_ROWS_WORTH_A_SHUFFLER = 30_000
_VALIDATION_CHUNK = 1 << 18  # stored values copied at a time
_ADAPTIVE_SLOWDOWN, _LEAST_ADAPTIVE_RATE = 5.0, 1e-6
_LIMITED_SLOWDOWN = 20.0  # a full step doubles the squared error of the noise; this adds about 3%


@dataclass(frozen=True)
class Plan:
    max_epochs: int
    tol: float | None
    patience: int
    adaptive: bool
    seed: int | None  # None keeps the rows in order
    validation: Samples | None = None
    report: Callable[[int, float, float | None], None] | None = None


class Descent(NamedTuple):
    iterate: Iterate
    t: float
    objectives: list[float]  # for each epoch
    validation_scores: list[float]


def _validation_scores(held: Samples, iterate: Iterate, labels: Array, joint: bool) -> Array:
    """For each output, R² or accuracy: of its own two classes, or of the `joint` model."""
    coef, intercept = frozen(iterate.model[0]), iterate.model[1].astype(np.float64)
    weights = held.weights[held.rows] if len(held.weights) else np.ones(len(held.rows))
    targets, regression = held.targets[held.rows], math.isnan(labels[0])
    errors, chunk = np.zeros(len(labels)), int(_VALIDATION_CHUNK / (1 + row_length(held.X))) + 1
    for start in range(0, len(targets), chunk):
        part = slice(start, start + chunk)
        X = take_rows(held.X, held.rows[part] if len(targets) < held.X.shape[0] else part)
        scores, y = apply_linear(X, coef, intercept, joint)[0], targets[part, None]
        if joint:
            errors += weights[part] @ (scores != y[:, 0])
        else:
            errors += weights[part] @ (
                (scores - y) ** 2 if regression else (scores > 0) != (y == labels)
            )
    if not regression:
        return 1 - errors / weights.sum()
    spread = weights @ (targets - np.average(targets, weights=weights)) ** 2
    return 1 - errors / spread if spread else (errors == 0).astype(float)


@dataclass
class _Watch:
    """Tells when one output has stopped improving."""

    best: float = math.inf
    idle_epochs: int = 0

    def stalls(self, figure: float, tol: float, patience: int) -> bool:
        self.idle_epochs = self.idle_epochs + 1 if figure > self.best - tol else 0
        self.best = min(self.best, figure)
        return self.idle_epochs >= patience


def _slower_pace(pace: float, share_taken: float, rule: Rule, adaptive: bool) -> float:
    """The pace at which a stalled output goes on; 0 if it has converged.

    While the limit cuts the steps, the schedule has little effect and the noise does not
    fall. A schedule that is meant to fall then jumps below the rate that was in effect.
    """
    if share_taken < 0.9 and (adaptive or rule.schedule != CONSTANT):
        return pace * share_taken / _LIMITED_SLOWDOWN
    goes_on = adaptive and pace * rule.eta0 > _LEAST_ADAPTIVE_RATE
    return pace / _ADAPTIVE_SLOWDOWN if goes_on else 0.0


class _Trainer:
    def __init__(
        self, data: Samples, rule: Rule, start: Iterate, labels: Array, label_weights: Array
    ) -> None:
        self.data, self.rule, self.n_outputs = data, rule, len(labels)
        X, n_rows, self.coupled = data.X, len(data.rows), rule.loss.kind == SOFTMAX or None
        row_cost = self.n_outputs * (10 + row_length(X) / 4)
        self.threaded = len(row_blocks(n_rows, row_cost)) > 1
        self.block = int(_LONGEST_CALL / (4 * row_cost)) + 1
        self.ahead = min(2 + int(_BYTES_AHEAD / (1 + row_length(X) * X.dtype.itemsize)), 16)
        self.steps_per_epoch = -(-n_rows // rule.batch_size)

        unit = 1 if is_dense(X) else register_lanes(np.float64)
        threads = thread_count() if self.threaded and not self.coupled else 1
        size = math.ceil(self.n_outputs / (threads * unit)) * unit
        self.groups = [
            Group(X, rule, start, slice(first, first + size), labels, label_weights)
            for first in range(0, self.n_outputs, size)
        ]
        weights = data.weights[data.rows] if len(data.weights) else None
        mass = np.full(self.n_outputs, float(n_rows if weights is None else weights.sum()))
        if (label_weights != 1).any():
            codes = data.targets[data.rows].astype(np.intp)
            mass += (label_weights - 1) * np.bincount(codes, weights, self.n_outputs)
            mass[mass <= 0] = 1
        self.mass = mass.tolist()
        self.objectives, self.shares_taken = [0.0] * self.n_outputs, [1.0] * self.n_outputs
        self.watches = {k: _Watch() for k in range(self.n_outputs)}  # of the active outputs

    def _descend(self, group: Group, order: Array, t: float) -> None:
        X, targets, weights, _ = self.data
        several = len(group.outputs) if self.n_outputs > 1 else None
        for start in range(0, len(order), self.block):
            if start:
                checkpoint()
            if not descend(
                X, targets, weights, order, start, min(start + self.block, len(order)), self.ahead,
                t, self.rule, group.weights, group.sums, group.outputs, group.steps, several,
                self.coupled, group.touched, group.direction, group.l1_paid,
            ):  # fmt: skip
                raise FloatingPointError

    def epoch(self, order: Array, t: float, spare_task: Callable[[], None]) -> None:
        """Train the active outputs on the rows in `order`, and run `spare_task` meanwhile."""
        groups = self.groups
        if len(groups) > 1:
            groups = [group for group in groups if group.outputs["active"].any()]
        if len(groups) > 1 or len(order) >= _ROWS_WORTH_A_SHUFFLER:
            descents: list[Callable[[], None]] = [
                partial(self._descend, group, order, t) for group in groups
            ]
            run_tasks(lambda task: task(), [*descents, spare_task])
        else:
            self._descend(groups[0], order, t)
            spare_task()
        for group in groups:
            self._tally(group, t)

    def _tally(self, group: Group, t: float) -> None:
        """Close the epoch that began at step t."""
        rule, outputs = self.rule, group.outputs
        if group.sums.size:
            averaged = max(t + self.steps_per_epoch - max(t, rule.average_from), 0)
            group.n_averaged += averaged * outputs["active"]
        if rule.l1 and rule.schedule < PASSIVE_AGGRESSIVE_1:
            group.epoch_sums[:, 0] += len(self.data.rows) * rule.l1 * group.l1_norms()
        for k, (summed, pulled, taken) in enumerate(group.epoch_sums.tolist(), group.span.start):
            if k in self.watches:
                self.objectives[k] = summed / self.mass[k]
                self.shares_taken[k] = taken / pulled if pulled else 1.0
        group.epoch_sums.fill(0)

    def iterate(self, dtype: np.dtype) -> Iterate:
        out = empty_iterate(self.n_outputs, self.data.X.shape[1], self.rule, dtype)
        run_tasks(lambda group: group.write(out), self.groups)
        return out


def train(
    data: Samples, rule: Rule, plan: Plan, start: Iterate, t: float, labels: Array,
    label_weights: Array,
) -> Descent:  # fmt: skip
    """Descend from `start` at step t. Raises FloatingPointError if X or the model is not finite.

    Output k learns the class ``labels[k]``, whose rows count ``label_weights[k]`` times, against
    the rest; for a label of NaN it learns the targets. Each output stops on its own.
    """
    trainer = _Trainer(data, rule, start, labels, label_weights)
    records = [record for group in trainer.groups for record in group.records]
    watches, joint = trainer.watches, rule.loss.kind == SOFTMAX
    objectives: list[float] = []
    scores: list[float] = []
    run = 1 if plan.seed is None else run_length(data, plan.max_epochs)
    orders = [epoch_order(data.rows, plan.seed, t, run)]

    def shuffle_next() -> None:
        if len(objectives) + 1 < plan.max_epochs:
            orders.append(epoch_order(data.rows, plan.seed, t + trainer.steps_per_epoch, run))

    with Progress("SGD", plan.max_epochs, "epoch") as progress:
        while watches and orders:
            trainer.epoch(orders.pop(), t, shuffle_next)
            t += trainer.steps_per_epoch
            objectives.append(sum(trainer.objectives))
            if not math.isfinite(objectives[-1]):
                raise FloatingPointError
            figures = [objectives[-1]] * len(labels) if joint else trainer.objectives
            if plan.validation is not None:
                each = _validation_scores(
                    plan.validation, trainer.iterate(start.coef.dtype), labels, joint
                )
                figures = (-each).tolist()
                scores.append(float(each.mean()))
            if plan.report is not None:
                plan.report(len(objectives), objectives[-1], scores[-1] if scores else None)
            progress.advance(objective=objectives[-1])
            for k, watch in list(watches.items()):
                if plan.tol is not None and watch.stalls(figures[k], plan.tol, plan.patience):
                    watch.idle_epochs = 0
                    pace, share = float(records[k]["pace"]), trainer.shares_taken[k]
                    records[k]["pace"] = _slower_pace(pace, share, rule, plan.adaptive)
                    if not records[k]["pace"]:
                        records[k]["active"] = 0
                        del watches[k]
    for record in records:
        if not math.isfinite(record["squared_norm"] + record["intercept"]):
            raise FloatingPointError
    return Descent(trainer.iterate(start.coef.dtype), t, objectives, scores)
