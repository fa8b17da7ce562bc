"""Classification, regression and novelty detection, each posed as problems for the SMO solver."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import combinations, count
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.platt import fit_sigmoid
from fastml._engines.smo import PROGRESS_STEPS, Problem, Settings, Solution, Status, feasible, solve
from fastml._engines.svm_gram import Gram
from fastml._kernels.rows import Array
from fastml._runtime.config import config_context, thread_count
from fastml._runtime.pool import checkpoint, run_tasks
from fastml._runtime.progress import Progress

FOLDS = 5
_DENSITY_SAMPLE = 96
_ROWS_WORTH_A_THREAD = 128  # in a mean class; with fewer, threads only queue for the interpreter


class Machine(NamedTuple):
    """What is kept of one solution."""

    support: Array  # rows of X
    beta: Array
    intercept: float
    n_iter: int
    gap: float
    status: Status
    sigmoid: tuple[float, float] | None = None

    @classmethod
    def of(cls, rows: Array, found: Solution) -> "Machine":
        (used,) = found.beta.nonzero()
        summary = found.intercept, found.n_iter, found.gap, found.status
        return cls(rows[used], found.beta[used], *summary)


def _progress(label: str, problems: int) -> Progress:
    return Progress(label, problems * PROGRESS_STEPS, unit="step")


def side_by_side(work: Callable[[Any], Any], tasks: Sequence[Any], at_once: int) -> list[Any]:
    """`run_tasks` for problems on one `Gram`, no more than `at_once` of them at a time."""
    results, claims, threads = [None] * len(tasks), count(), thread_count()
    lanes = min(at_once, threads, len(tasks))

    def run_lane(_: int) -> None:
        while (index := next(claims)) < len(tasks):
            checkpoint()
            # While every thread has a problem of its own, offering it help only costs time.
            busy = lanes == threads and index + lanes < len(tasks)
            with config_context(n_threads=1) if busy else nullcontext():
                results[index] = work(tasks[index])

    run_tasks(run_lane, range(lanes))
    return results


def class_groups(codes: Array, rows: Array, n_classes: int) -> list[Array]:
    """The groups of a classifier's `Gram`. Two classes share one, which wastes no cache."""
    ordered = rows[np.argsort(codes[rows], kind="stable")]
    if n_classes == 2:
        return [ordered]
    return np.split(ordered, np.cumsum(np.bincount(codes[rows]))[:-1])


def pair_problem(
    gram: Gram, pair: tuple[int, int], codes: Array, bounds: Array
) -> tuple[Array, Problem]:
    """The rows of two classes, and the problem in which the first is positive."""
    groups: Sequence[int] = pair if len(gram.groups) > 1 else (0,)
    rows = np.concatenate([gram.groups[group] for group in groups])
    positive, limits = codes[rows] == pair[0], bounds[rows]
    low, high = np.where(positive, 0, -limits), np.where(positive, limits, 0)
    return rows, Problem(groups, np.where(positive, 1.0, -1.0), low, high)


def without(problem: Problem, held_out: Array) -> Problem:
    """The problem on the other rows. Its solution has outputs for the held-out ones as well."""
    return problem._replace(
        low=np.where(held_out, 0, problem.low), high=np.where(held_out, 0, problem.high)
    )


def deal_folds(codes: Array, rows: Array, random: np.random.RandomState) -> Array:
    """A fold for each of `rows`, dealt evenly within each class."""
    shuffled = random.permutation(rows)
    folds = np.zeros(len(codes), np.int8)
    folds[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(len(rows)) % FOLDS
    return folds


def classify(
    gram: Gram,
    codes: Array,
    n_classes: int,
    bounds: Array,
    settings: Settings,
    calibration: tuple[Array, Array] | None = None,
) -> list[Machine]:
    """One machine for each pair of classes. `calibration` is each row's fold and weight."""
    pairs = list(combinations(range(n_classes), 2))

    def fit_pair(pair: tuple[int, int]) -> Machine:
        rows, problem = pair_problem(gram, pair, codes, bounds)
        whole = solve(gram, problem, settings, progress)
        machine = Machine.of(rows, whole)
        if calibration is None:
            return machine
        folds, weights = (array[rows] for array in calibration)
        unseen = np.empty(len(rows))
        for fold in range(FOLDS):
            held_out = folds == fold
            part = solve(gram, without(problem, held_out), settings, progress, start=whole)
            unseen[held_out] = part.output[held_out] + part.intercept
        return machine._replace(sigmoid=fit_sigmoid(unseen, problem.target > 0, weights))

    with _progress("SVC", len(pairs) * (1 if calibration is None else 1 + FOLDS)) as progress:
        tiny = len(codes) < _ROWS_WORTH_A_THREAD * n_classes
        return side_by_side(fit_pair, pairs, 1 if tiny else gram.at_once)


def regress(
    gram: Gram, targets: Array, weights: Array, C: float, epsilon: float, settings: Settings
) -> Machine:
    (rows,) = gram.groups
    level = float(np.median(targets[rows]))  # so that an offset costs the errors no digits
    bounds = C * weights[rows]
    problem = Problem((0,), targets[rows] - level, -bounds, bounds, epsilon)
    with _progress("SVR", 1) as progress:
        machine = Machine.of(rows, solve(gram, problem, settings, progress))
    return machine._replace(intercept=machine.intercept + level)


def enclose(gram: Gram, weights: Array, nu: float, settings: Settings) -> Machine:
    """Schölkopf's one-class machine, started on the rows where a sample finds least density."""
    (rows,) = gram.groups
    nothing, bounds = np.zeros(len(rows)), weights[rows]
    problem = Problem((0,), nothing, nothing, bounds, total=nu * float(bounds.sum()))
    sample = np.arange(0, len(rows), -(-len(rows) // _DENSITY_SAMPLE))
    density = np.zeros(len(rows))
    gram.view((0,), not gram.has_float32((0,))).add(sample, bounds[sample], density)
    with _progress("OneClassSVM", 1) as progress:
        guess = feasible(problem, nothing, density)
        return Machine.of(rows, solve(gram, problem, settings, progress, first_guess=guess))
