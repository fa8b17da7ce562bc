"""Kernel machines: one kernel matrix for all C and, where values are dear, for all folds.

Test rows join a problem with bounds of zero, so that solving it gives their outputs too. A solution
starts from the one for the previous C on the same fold, never from one that saw the test rows.
"""

import copy
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from fastml._api.inputs import check_matrix, check_weights
from fastml._api.targets import check_labels, check_targets, class_weights, encode_labels
from fastml._engines import svm
from fastml._engines.matrix import from_scipy, frozen, to_scipy
from fastml._engines.smo import Problem, Solution, solve
from fastml._engines.svm_gram import Gram
from fastml._engines.svm_sources import KernelFunction
from fastml._engines.svm_space import Points
from fastml._engines.svm_table import tabled
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.progress import Progress
from fastml.model_selection._candidates import fresh
from fastml.model_selection._family import Family, Fitted, memory_bound, only_weights
from fastml.model_selection._folds import Data, Fold
from fastml.svm import SVC
from fastml.svm._kernel_machine import Training
from fastml.svm._svc import _wants_probability

_LOOSEST_TOL = 1e-2  # beyond it, the start would show in the result
_MOST_FOLDS_AT_ONCE = 8
_CLEAR_OF_TOL = 10
_KERNEL_ROUNDING = 2.0**-21  # a few float32 steps, for each unit of the multipliers


class _Kernel(NamedTuple):
    function: KernelFunction
    training: Training


class _Posed(NamedTuple):
    """A fold within the rows of a kernel."""

    kernel: _Kernel
    train: Array
    test: Array
    weights: Array  # of the training rows

    def spread(self, values: Array) -> Array:
        """From the training rows to all; the others get zero."""
        everyone = np.zeros(self.kernel.training.X.shape[0], values.dtype)
        everyone[self.train] = values
        return everyone


def _stacked(train: Matrix, test: Matrix) -> Matrix:
    if isinstance(train, Csr) != isinstance(test, Csr):
        raise ValueError("The training and test rows are stored differently.")
    if isinstance(train, Csr):
        return from_scipy(sp.vstack([to_scipy(train), to_scipy(test)], format="csr"))
    return frozen(np.concatenate([train, test]))


def _depends_on_rows(model: Any) -> bool:
    return bool(model.gamma == "scale" and model.kernel != "linear")


class _Machines(Family):
    _shared: _Kernel | None = None

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        convex = model.kernel in ("rbf", "linear") or (model.kernel == "poly" and model.coef0 >= 0)
        converges = model.max_iter < 0 and model.tol <= _LOOSEST_TOL and np.inf > model.C
        plain = not (model.verbose or (isinstance(model, SVC) and _wants_probability(model)))
        suits = convex and converges and plain and only_weights(fit_params)
        return super().key(model, fit_params) if suits else None

    def _groups(self, y: Any, n_rows: int) -> list[Array]:
        """Those of a kernel on all rows."""
        return [np.arange(n_rows)]

    def across_folds(self, data: Data) -> Self | None:
        splits, model = data.few_splits(), fresh(self.first, None)
        if not splits or _depends_on_rows(model):
            return None
        for train, _ in splits:
            if 2 * len(train) < data.n_rows or np.bincount(train).max() > 1:
                return None
        X, groups = check_matrix(data.X), self._groups(data.y, data.n_rows)
        cache_bytes = max(int(model.cache_size * 2**20), memory_bound())
        model.cache_size = cache_bytes / 2**20
        shared, training = copy.copy(self), model._prepare(X, groups)
        gram = training.gram
        if table := tabled(gram, cache_bytes):
            training = training._replace(gram=table)
        elif (gram.space.fast or gram.space.exact).cached_from == np.inf:
            return None  # no value would be kept
        elif 8 * data.n_rows**2 <= cache_bytes and gram.space.exact.is_thread_safe:
            gram.at_once = max(gram.at_once, _MOST_FOLDS_AT_ONCE)
        shared._shared, shared.at_once = _Kernel(model._kernel, training), training.gram.at_once
        return shared

    def _read(self, fold: Fold) -> tuple[Any, Matrix, Array]:
        """A model that knows the training rows' columns, those rows, and their weights."""
        X, n_rows = (reader := fresh(self.first, None))._training_rows(fold.X_fit)
        return reader, X, check_weights(fold.fit_params.get("sample_weight"), n_rows)

    def _own_kernel(self, X: Matrix, weights: Array, test: Any, groups: list[Array]) -> _Posed:
        """For one fold. `test` rows, if any, join the one group."""
        model, n_rows = fresh(self.first, None), X.shape[0]
        if test is not None:
            if _depends_on_rows(model):
                model.gamma = model._choose_gamma(Points(X, np.flatnonzero(weights)))
            X = _stacked(X, check_matrix(test))
            groups = [np.concatenate([*groups, np.arange(n_rows, X.shape[0])])]
        training, rows = model._prepare(X, groups), np.arange(X.shape[0])
        return _Posed(_Kernel(model._kernel, training), rows[:n_rows], rows[n_rows:], weights)

    def _path(self, gram: Gram, unit: Problem, models: list[Any]) -> list[Solution]:
        """`unit` has the bounds for C = 1, and `models` come by rising C."""
        found: list[Solution] = []
        with Progress("SVM") as progress:
            for model in models:
                C, epsilon = float(model.C), float(getattr(model, "epsilon", 0))
                problem = unit._replace(low=unit.low * C, high=unit.high * C, epsilon=epsilon)
                # Scaled up with C, the multipliers would start further off than from zero.
                start = found[-1] if found else None
                found.append(solve(gram, problem, model._settings(), progress, start))
        return found

    def _by_C(self, reader: Any, posed: _Posed, fold: Fold) -> dict[int, Any]:
        models = {}
        for number in sorted(self.models, key=lambda number: self.models[number].C):
            models[number] = model = self.adopt(number, reader, fold)
            model._kernel = posed.kernel.function
        return models


def _renumber_support(model: Any, posed: _Posed) -> None:
    model.support_ = posed.spread(np.arange(len(posed.train), dtype=np.int32))[model.support_]


def _outputs(rows: Array, found: Solution, posed: _Posed) -> Array:
    everyone = np.empty(posed.kernel.training.X.shape[0])
    everyone[rows] = found.output
    return everyone[posed.test] + found.intercept


def _is_settled(problem: Problem, found: Solution, tol: float) -> bool:
    """Whether decisions stand clear of the solver's errors, which differ from a refit's.

    They do not if the kernel is nearly constant. Nor if it vanishes between rows, which makes
    each a support vector and each decision the intercept, and that is nearly zero.
    """
    outputs = found.output[problem.high > problem.low]
    outputs = np.sort(outputs[:: len(outputs) // 256 + 1])
    spread = outputs[-1 - len(outputs) // 10] - outputs[len(outputs) // 10]
    if spread <= max(_CLEAR_OF_TOL * tol, _KERNEL_ROUNDING * np.abs(found.beta).sum()):
        return False
    memorised = np.count_nonzero(found.beta) > 0.9 * np.count_nonzero(problem.high > problem.low)
    return not (memorised and abs(found.intercept) <= _CLEAR_OF_TOL * tol)


class Classifiers(_Machines):
    varies = ("C", "break_ties", "decision_function_shape")

    def _groups(self, y: Any, n_rows: int) -> list[Array]:
        classes, codes = encode_labels(check_labels(y, n_rows))
        return svm.class_groups(codes, np.arange(n_rows), len(classes))

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        reader, X, weights = self._read(fold)
        classes, codes = encode_labels(check_labels(fold.y("train"), len(weights)))
        used, binary = np.flatnonzero(weights), len(classes) == 2
        if len(classes) < 2 or not np.bincount(codes[used], minlength=len(classes)).all():
            raise ValueError("A class has no weight.")
        factors = class_weights(reader.class_weight, classes, codes[used], np.ones(len(used)))
        reader.classes_, reader.class_weight_ = classes, factors
        shared = self._shared
        if shared and len(shared.training.gram.groups) == (1 if binary else len(classes)):
            posed = _Posed(shared, fold.rows["train"], fold.rows["test"], weights)
        else:
            groups, shared = svm.class_groups(codes, used, len(classes)), None
            posed = self._own_kernel(X, weights, fold.X("test") if binary else None, groups)
        models, gram = self._by_C(reader, posed, fold), posed.kernel.training.gram
        bounds, codes = posed.spread(weights * factors[codes]), posed.spread(codes)

        def fit_pair(pair: tuple[int, int]) -> list[tuple[svm.Machine, Any] | None]:
            rows, problem = svm.pair_problem(gram, pair, codes, bounds)
            return [
                (svm.Machine.of(rows, found), -_outputs(rows, found, posed) if binary else None)
                if _is_settled(problem, found, reader.tol)
                else None
                for found in self._path(gram, problem, list(models.values()))
            ]

        lanes = max(gram.at_once // len(fold.data), 1) if shared else gram.at_once
        by_pair = svm.side_by_side(fit_pair, list(combinations(range(len(classes)), 2)), lanes)
        for (number, model), found in zip(models.items(), zip(*by_pair, strict=True), strict=True):
            if any(pair is None for pair in found):
                continue
            machines = [machine for machine, _ in found]
            model._report(machines)

            def complete(model: Any = model, machines: Any = machines) -> None:
                model._keep_pairs(posed.kernel.training, codes, machines)
                _renumber_support(model, posed)

            answers: dict[Any, Any] = {}
            if binary and not model.break_ties:
                decisions = found[0][1]
                answers["test", "decision_function"] = decisions.copy
                answers["test", "predict"] = partial(classes.take, decisions > 0)
            yield number, Fitted(model, fold, answers, complete)


class Regressors(_Machines):
    varies = ("C", "epsilon")

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        reader, X, weights = self._read(fold)
        targets, used = check_targets(fold.y("train"), len(weights)), np.flatnonzero(weights)
        if self._shared:
            posed = _Posed(self._shared, fold.rows["train"], fold.rows["test"], weights)
        else:
            posed = self._own_kernel(X, weights, fold.X("test"), [used])
        models, training = self._by_C(reader, posed, fold), posed.kernel.training
        (rows,), level = training.gram.groups, float(np.median(targets[used]))
        bounds = posed.spread(weights)[rows]
        problem = Problem((0,), posed.spread(targets - level)[rows], -bounds, bounds)
        path = self._path(training.gram, problem, list(models.values()))
        for (number, model), found in zip(models.items(), path, strict=True):
            found = found._replace(intercept=found.intercept + level)
            model._keep_one(training, svm.Machine.of(rows, found))
            _renumber_support(model, posed)
            answers: Any = {("test", "predict"): partial(_outputs, rows, found, posed)}
            yield number, Fitted(model, fold, answers)
