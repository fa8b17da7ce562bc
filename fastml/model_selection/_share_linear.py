"""Linear models: moments and one decomposition for all penalties, or a warm path along them."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from functools import cache, partial
from numbers import Real
from typing import Any, Self

import numpy as np

from fastml._api.convex import naming_bad_values
from fastml._api.inputs import check_weights, check_X
from fastml._api.moments import check_moments
from fastml._api.targets import check_targets
from fastml._engines import lasso
from fastml._engines.least_squares import Problem
from fastml._engines.linear import apply_linear
from fastml._engines.matrix import frozen, row_major, take_rows
from fastml._engines.ridge_spectrum import ridge_coef, spectrum
from fastml._engines.ridge_validation import Folds
from fastml._kernels.rows import Array, Matrix
from fastml.linear_model import LinearRegression, _least_squares, _ridge
from fastml.linear_model._lasso import elastic_net
from fastml.model_selection._candidates import fresh
from fastml.model_selection._family import Family, Fitted, only_weights
from fastml.model_selection._folds import Data, Fold, Side

_MOSTLY_PYTHON = 64  # columns, up to which threads would only queue for the GIL
_FEWEST_FOR_A_SPECTRUM = 3
_OUTPUTS_AT_ONCE = 32
_ROWS_THAT_PIN_A_FEATURE = 20
_LOOSEST_TOL = 1e-3  # beyond it, the start would show in the result


def _predictions(models: list[Any], X: Matrix) -> list[Array] | None:
    """Of several linear regressors in one pass over X; None unless X is finite."""
    coefs, intercepts = zip(*(model._coefficients(X.shape[1]) for model in models), strict=True)
    scores, finite = apply_linear(X, frozen(np.concatenate(coefs)), np.concatenate(intercepts))
    each = scores.T.copy().reshape(len(models), -1, X.shape[0])
    flat = models[0].coef_.ndim == 1
    return [own[0] if flat else own.T for own in each] if finite else None


def _with_predictions(models: dict[int, Any], fold: Fold, rows: Any) -> Iterator[Any]:
    """`rows` gives a side of the fold as a checked matrix."""
    numbered = list(models.items())
    size = max(_OUTPUTS_AT_ONCE // len(np.atleast_2d(numbered[0][1].coef_)), 1)
    for first in range(0, len(numbered), size):
        batch = dict(numbered[first : first + size])
        known = cache(lambda side, batch=batch: _predictions(list(batch.values()), rows(side)))

        def predict(at: int, model: Any, side: Side, known: Any = known) -> Array:
            return known(side)[at] if known(side) else model.predict(fold.X(side))

        for at, (number, model) in enumerate(batch.items()):
            answers: Any = {(s, "predict"): partial(predict, at, model, s) for s in fold.rows}
            yield number, Fitted(model, fold, answers)


def _checked_rows(reader: Any, fold: Fold, side: Side) -> Matrix:
    return check_X(reader, fold.X(side), reset=False, finite=False, keep_fortran=True)


class LeastSquares(Family):
    """`Ridge` and `LinearRegression`."""

    varies = ("alpha", "positive", "solver")
    _shared: tuple[Any, Array, Folds] | None = None

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        suits = only_weights(fit_params) and isinstance(getattr(model, "alpha", 0), Real)
        return super().key(model, fit_params) if suits else None

    @property
    def _widest_sparse(self) -> int:
        module = _least_squares if isinstance(self.first, LinearRegression) else _ridge
        return module._WIDEST_SPARSE

    def across_folds(self, data: Data) -> Self | None:
        if not (splits := data.few_splits()):
            return None
        reader = fresh(self.first, None)
        X, y, weights = reader._read(data.X, data.y, data.fit_params.get("sample_weight"))
        if isinstance(X, np.ndarray):
            X = row_major(X, X.dtype)
        Y, intercept = y.reshape(len(y), -1), bool(reader.fit_intercept)
        folds = Folds(X, Y, weights, intercept, splits, self._widest_sparse)
        if not folds.moments:
            return None
        shared = copy.copy(self)
        shared._shared = reader, y, folds
        shared.at_once = 1 if X.shape[1] <= _MOSTLY_PYTHON else self.at_once
        return shared

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        if self._shared:
            reader, y, folds = self._shared
            problem = folds.problem(fold.number)
            check_moments(problem.moments, problem.X)
            rows: Any = partial(_rows_of, problem.X, fold)
        else:
            reader, weights = fresh(self.first, None), fold.fit_params.get("sample_weight")
            X, y, weights = reader._read(fold.X_fit, fold.y("train"), weights)
            problem = reader._pose(X, y, weights, self._widest_sparse)
            rows = partial(_checked_rows, reader, fold)
        models = {number: self.adopt(number, reader, fold) for number in self.models}
        self._solve(list(models.values()), problem, y)
        yield from _with_predictions(models, fold, rows)

    def _solve(self, models: list[Any], problem: Problem, y: Array) -> None:
        decomposed = cache(partial(spectrum, problem))
        many = len(models) >= _FEWEST_FOR_A_SPECTRUM and not problem.needs_iteration
        for model in models:
            if isinstance(model, LinearRegression):
                model._solve(problem, y)
            elif many and not model.positive and model.alpha > 0:
                model._keep_targets(problem, ridge_coef(problem, decomposed(), model.alpha), y)
                model.n_iter_, model.solver_ = None, "svd"
            else:
                model._solve(problem, y)


def _rows_of(X: Matrix, fold: Fold, side: Side) -> Matrix:
    rows = fold.rows[side]
    consecutive = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    return take_rows(X, slice(rows[0], rows[-1] + 1) if consecutive else rows)


class ElasticNets(Family):
    varies = ("alpha", "l1_ratio")

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        converges = model.alpha > 0 and model.tol <= _LOOSEST_TOL and model.max_iter >= 1000
        return super().key(model, fit_params) if converges and only_weights(fit_params) else None

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        reader = fresh(self.first, None)
        X = check_X(reader, fold.X_fit, reset=True, finite=False, keep_fortran=True)
        y = check_targets(fold.y("train"), X.shape[0], multi_output=True)
        Y, weights = y.reshape(len(y), -1), fold.fit_params.get("sample_weight")
        order = sorted(self.models, key=lambda n: (self.models[n].l1_ratio, -self.models[n].alpha))
        models = {number: self.adopt(number, reader, fold) for number in order}
        penalties = [elastic_net(m.alpha, m.l1_ratio, m.positive) for m in models.values()]
        with naming_bad_values(X):
            problems = lasso.problems(
                X, Y, check_weights(weights, len(y)), reader.fit_intercept,
                np.zeros((Y.shape[1], X.shape[1])), len(models) > 2,
            )  # fmt: skip
            tol = float(reader.tol)
            paths = [lasso.follow_path(one, penalties, tol, reader.max_iter) for one in problems]
        for at, model in enumerate(models.values()):
            coefs, outcomes, intercepts = (
                [field[at] for field in f] for f in zip(*paths, strict=True)
            )
            model._keep(np.array(coefs), np.array(intercepts), outcomes, X.dtype, y.ndim == 1)
        # With nearly as many coefficients as rows, the tolerance leaves new rows' predictions open.
        most = len(y) * Y.shape[1] / 2
        if settled := {n: m for n, m in models.items() if np.count_nonzero(m.coef_) <= most}:
            yield from _with_predictions(settled, fold, partial(_checked_rows, reader, fold))


class LogisticRegressions(Family):
    varies = ("C",)

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        converges = np.inf > model.C and model.tol <= _LOOSEST_TOL and model.max_iter >= 100
        return super().key(model, fit_params) if converges else None

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        before, n_rows = None, len(fold.rows["train"])
        for number in sorted(self.models, key=lambda number: self.models[number].C):
            model = fresh(self.models[number], fold.seed)
            # Wide data is often separable. The loss is then flat, and the start would show.
            if before is not None and n_rows >= _ROWS_THAT_PIN_A_FEATURE * before.n_features_in_:
                model.warm_start, model.coef_ = True, before.coef_
                model.intercept_ = before.intercept_
            before = fold.fit(model)
            model.warm_start = self.first.warm_start
            yield number, Fitted(model, fold)
