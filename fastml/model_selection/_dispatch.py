"""Running every candidate on every fold."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from fastml._api.base import Estimator
from fastml._api.inputs import check_matrix
from fastml._engines.spread import can_spread, spread
from fastml._engines.svm import side_by_side
from fastml._runtime.blas import serial_blas
from fastml._runtime.config import n_jobs_context, threads_shared
from fastml._runtime.progress import Progress
from fastml.model_selection._candidates import is_simple, runs_on_threads
from fastml.model_selection._family import Family, Judge, Outcome, memory_bound
from fastml.model_selection._folds import Data, size_in_bytes
from fastml.model_selection._sharing import sort_into_families


class Workers(NamedTuple):
    n_jobs: int | None = None
    pre_dispatch: Any = "2*n_jobs"
    verbose: int = 0


class Task(NamedTuple):
    """One family on one fold. Tasks, data and judges pickle, so any process can run one."""

    family: Family
    fold: int
    seed: int | None

    def run(self, data: Data, judge: Judge) -> dict[int, Outcome]:
        return self.family.run(data.fold(self.fold, self.family.pairwise, self.seed), judge)


def _run_share(
    data: Data, judge: Judge, settings: dict[str, Any], tasks: Sequence[Task]
) -> list[dict[int, Outcome]]:
    """The tasks of one Dask worker."""
    with sklearn.config_context(**settings):
        return [task.run(data, judge) for task in tasks]


def dispatch(
    families: Sequence[Family], data: Data, judge: Judge, workers: Workers
) -> list[list[Outcome]]:
    """Outcomes by candidate and fold. This is the one place where tasks are sent to run."""
    n_candidates = sum(len(family.models) for family in families)
    table: list[list[Any]] = [[None] * len(data) for _ in range(n_candidates)]
    threaded = all(runs_on_threads(m) for family in families for m in family.models.values())
    seeds: list[Any] = [None] * len(data)
    if threaded:
        seeds = check_random_state(None).randint(2**31 - 1, size=len(data)).tolist()

    def tasks_of(*chosen: Family) -> list[Task]:
        return [Task(family, fold, seed) for family in chosen for fold, seed in enumerate(seeds)]

    def record(task: Task, outcomes: dict[int, Outcome]) -> None:
        for number, outcome in outcomes.items():
            table[number][task.fold] = outcome
            if workers.verbose > 1:
                result = "failed" if outcome.error else f"{outcome.fit_time:.3g} s to fit"
                print(f"[CV {task.fold + 1}/{len(data)}] {task.family.models[number]}: {result}")
        progress.advance(len(outcomes))

    def run_here(task: Task, settings: dict[str, Any] = sklearn.get_config()) -> None:  # noqa: B008
        with sklearn.config_context(**settings):  # which each thread holds for itself
            record(task, task.run(data, judge))

    with Progress("Cross-validation", n_candidates * len(data), "fit") as progress:
        if can_spread() or not threaded:
            tasks = tasks_of(*families)
            if can_spread():
                found = spread(partial(_run_share, data, judge, sklearn.get_config()), tasks)
            else:
                parallel = Parallel(workers.n_jobs, pre_dispatch=workers.pre_dispatch)
                found = parallel(delayed(task.run)(data, judge) for task in tasks)
            for task, outcomes in zip(tasks, found, strict=True):
                record(task, outcomes)
            return table
        copies, others = max(memory_bound() // max(size_in_bytes(data.X), 1), 1), []
        with n_jobs_context(workers.n_jobs), threads_shared(), serial_blas:
            for family in families:
                if shared := _across_folds(family, data):
                    side_by_side(run_here, tasks_of(shared), min(shared.at_once, copies))
                    del shared
                else:
                    others.append(family)
            side_by_side(run_here, tasks_of(*others), copies)
    return table


def _across_folds(family: Family, data: Data) -> Family | None:
    with suppress(ValueError, TypeError):  # each fold then meets the bad input for itself
        return family.across_folds(data)
    return None


def _name_bad_value(model: Any, X: Any, message: str) -> None:
    """A fit names a row of its fold; this names the row of X."""
    if isinstance(model, Estimator) and "Input X contains" in message:
        with suppress(TypeError):
            check_matrix(X, allow_nan="X contains NaN" not in message)


def _report_failures(outcomes: Sequence[Outcome]) -> None:
    errors = Counter(outcome.error for outcome in outcomes if outcome.error)
    details = "".join(f"\n{n} fits failed with:\n{error}" for error, n in errors.items())
    advice = f"Pass error_score='raise' to stop at the first failure.\n{details}"
    if errors.total() == len(outcomes):
        raise ValueError(f"All the {len(outcomes)} fits failed. {advice}")
    if errors:
        warnings.warn(
            f"{errors.total()} fits failed out of a total of {len(outcomes)}, and were given "
            f"error_score. {advice}",
            FitFailedWarning,
            stacklevel=4,
        )


def evaluate(
    models: Sequence[Any], data: Data, judge: Judge, workers: Workers, share: bool = True
) -> list[list[Outcome]]:
    """`dispatch` for unfitted models, with failed fits reported."""
    if not (len(models) and len(data)):
        raise ValueError("No fits were performed: there are no candidates, or cv has no splits.")
    if sp.issparse(data.X) and np.isrealobj(data.X) and runs_on_threads(models[0]):
        check_matrix(data.X, finite=False)  # SciPy would cut a malformed matrix unchecked
    if not judge.shows_rows and all(map(is_simple, models)):  # so none names a column
        data = data.as_arrays()
    numbered = dict(enumerate(models))
    if share:
        families = sort_into_families(numbered, data.fit_params)
    else:
        families = [Family({number: model}) for number, model in numbered.items()]
    try:
        table = dispatch(families, data, judge, workers)
    except ValueError as error:
        _name_bad_value(models[0], data.X, str(error))
        raise
    outcomes = [outcome for row in table for outcome in row]
    _name_bad_value(models[0], data.X, "".join(outcome.error or "" for outcome in outcomes))
    _report_failures(outcomes)
    return table
