"""Searches over parameters. They keep scikit-learn's classes, and replace how those are fitted."""

import time
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from functools import wraps
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config, model_selection
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.callbacks import has_callbacks
from fastml._api.dask_inputs import is_dask, refuse_dask
from fastml._api.lazy import notices_dask
from fastml._api.replicated import fit_on_workers
from fastml._kernels.rows import Array
from fastml.metrics._scorers import named_scorer
from fastml.model_selection._candidates import configured, runs_on_threads
from fastml.model_selection._dispatch import Workers, evaluate
from fastml.model_selection._family import Outcome
from fastml.model_selection._folds import Data
from fastml.model_selection._scoring import (
    SINGLE,
    Scores,
    by_name,
    is_several,
    scorer_attribute,
    scorers_of,
    takes_weights,
    times,
)
from fastml.model_selection._setup import RULES, set_up

_SPACE = params.instance_of(dict, list)


def _ranks(means: Array) -> Array:
    """Equal means share the better rank, and NaN comes last."""
    losses = -means
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)


def _parameter_column(settings: list[dict[str, Any]], name: str) -> Any:
    given = {at: setting[name] for at, setting in enumerate(settings) if name in setting}
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in given.values())
    values = np.zeros(len(settings), np.array(list(given.values())).dtype if numeric else object)
    for at, value in given.items():
        values[at] = value
    return np.ma.MaskedArray(values, [at not in given for at in range(len(settings))])


def _undone_on_failure(method: Any) -> Any:
    """As `fits`, but other libraries' estimators keep their BLAS threads."""

    @wraps(method)
    def fit(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        before = vars(self).copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return fit


def _from_the_best(name: str) -> Any:
    """scikit-learn's method of that name, without the tags that it builds on every call."""

    def is_offered(self: Any) -> bool:
        if not self.refit:
            raise AttributeError(f"{name} is available only after a search with refit.")
        return bool(getattr(vars(self).get("best_estimator_", self.estimator), name))

    def method(self: Any, X: Any) -> Any:
        if "best_estimator_" not in vars(self):
            check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call `{name}` of `best_estimator_`; needs `refit`."
    return available_if(is_offered)(method)


class _Search(Estimator):
    _rules = RULES | {"refit": params.BOOLEAN | params.instance_of(str) | params.CALLABLE}

    estimator: Any
    scoring: Any
    refit: Any

    @classmethod
    def _warmup_example(cls) -> None:
        return None

    def _settings(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return ("best_estimator_" if self.refit else "cv_results_") in vars(self)

    @property
    def scorer_(self) -> Any:
        """The scorer, or a dict of them. It is made from `scoring`, so that no state holds code."""
        if "cv_results_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no scorer_ until it is fitted.")
        return scorer_attribute(self)

    @scorer_.setter
    def scorer_(self, _: Any) -> None:
        """scikit-learn's own loop, which serves callbacks, assigns the same scorers."""

    @_undone_on_failure
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every fold and, with `refit`, fit the best on all rows.

        `params` go to the estimator's `fit`, cut to each fold; `groups` goes to the splitter, and
        `sample_weight` to the scorers too.
        """
        self._check_params()
        if is_dask(X):
            return fit_on_workers(self, X, y, **params)
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        if has_callbacks(self):
            return super().fit(X, y, **params)
        scorers = scorers_of(self.estimator, self.scoring)
        if is_several(self.scoring):
            self._check_refit(scorers)
        routed = get_config()["enable_metadata_routing"]
        groups = None if routed else params.pop("groups", None)
        data, score_params = set_up(self.estimator, X, y, self.cv, groups, params, scorers)
        if not routed and (weights := params.get("sample_weight")) is not None:
            score_params = self._weighted_scorers(weights)
        settings = list(self._settings())
        if self.verbose:
            print(f"Fitting {len(data)} folds for each of {len(settings)} candidates.")
        judge = Scores(
            self.estimator, self.scoring, score_params, self.error_score, self.return_train_score
        )
        workers = Workers(self.n_jobs, self.pre_dispatch, self.verbose)
        models = configured(self.estimator, settings)
        table = evaluate(models, data, judge, workers)
        self.n_splits_ = len(data)
        self.multimetric_ = any(isinstance(outcome.test, dict) for row in table for outcome in row)
        self.cv_results_ = self._results(settings, table, judge)
        if self.multimetric_:
            self._check_refit(judge.tabulate(table, "test"))
        if self.refit or not self.multimetric_:
            self._choose(self.refit if self.multimetric_ else SINGLE)
        if self.refit:
            self._refit(models[self.best_index_], data)
        return self

    predict = _from_the_best("predict")
    predict_proba = _from_the_best("predict_proba")
    predict_log_proba = _from_the_best("predict_log_proba")
    decision_function = _from_the_best("decision_function")
    score_samples = _from_the_best("score_samples")

    @notices_dask
    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score `best_estimator_` by `scoring`; of several scorers, by the one that `refit` names.

        `params` go to the scorer, and need metadata routing.
        """
        if self.scoring is not None:  # scikit-learn's metrics would gather these
            refuse_dask(X, "X")
            refuse_dask(y, "y")
        if not params and y is not None and "best_estimator_" in vars(self):
            several = isinstance(self.refit, str) and is_several(self.scoring)
            scoring = by_name(self.scoring)[self.refit] if several else self.scoring
            if scoring is None:
                return self.best_estimator_.score(X, y)
            if scorer := named_scorer(scoring):
                return scorer(self.best_estimator_, X, y)
        return super().score(X, y, **params)

    def _check_refit(self, names: Iterable[str]) -> None:
        if not (self.refit is False or callable(self.refit) or self.refit in names):
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key "
                f"({', '.join(names)}), a callable or False, but it is {self.refit!r}."
            )

    def _weighted_scorers(self, weights: Any) -> dict[str, dict[str, Any]]:
        weighted = {}
        for name, scoring in by_name(self.scoring).items():
            if takes_weights(self.estimator, scoring):
                weighted[name] = {"sample_weight": weights}
            else:
                message = f"The scorer {name!r} does not support sample_weight, and ignores it."
                warnings.warn(message, stacklevel=4)
        return weighted

    def _results(
        self, settings: list[dict[str, Any]], table: list[list[Outcome]], judge: Scores
    ) -> dict[str, Any]:
        results: dict[str, Any] = {}

        def summarise(name: str, values: Array) -> Array:
            with np.errstate(invalid="ignore"):
                results[f"mean_{name}"], results[f"std_{name}"] = values.mean(1), values.std(1)
            return results[f"mean_{name}"]

        for name in ("fit_time", "score_time"):
            summarise(name, times(table, name))
        for name in dict.fromkeys(name for setting in settings for name in setting):
            results[f"param_{name}"] = _parameter_column(settings, name)
        results["params"] = settings
        sides = {"test": judge.tabulate(table, "test")}
        if self.return_train_score:
            sides["train"] = judge.tabulate(table, "train")
        for metric in sides["test"]:
            for side, scores in sides.items():
                name = f"{side}_{metric}"
                results |= {f"split{k}_{name}": s for k, s in enumerate(scores[metric].T)}
                if not np.isfinite(means := summarise(name, scores[metric])).all():
                    message = f"One or more of the {side} scores are non-finite: {means}"
                    warnings.warn(message, stacklevel=4)
                if side == "test":
                    results[f"rank_{name}"] = _ranks(means)
        return results

    def _choose(self, metric: str) -> None:
        results = self.cv_results_
        if callable(self.refit):
            best = self.refit(results)
            if not isinstance(best, Integral):
                raise TypeError(f"refit returned {best!r} for best_index_, not an integer.")
            if not 0 <= int(best) < len(results["params"]):
                raise IndexError(f"refit returned {best} for best_index_, which is out of range.")
        else:
            best = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][best]
        self.best_index_, self.best_params_ = best, results["params"][best]

    def _refit(self, best: Any, data: Data) -> None:
        targets, started = () if data.y is None else (data.y,), time.perf_counter()
        with self._threads() if runs_on_threads(best) else nullcontext():
            best.fit(data.X, *targets, **data.fit_params)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


class GridSearchCV(_Search, model_selection.GridSearchCV):
    """Cross-validate every combination of parameters, sharing work among them.

    Parameters
    ----------
    estimator : estimator
        Any estimator. fastml's run on threads and share work, also at the end of a `Pipeline`.
    param_grid : dict or list of dicts
        The values to try for each parameter.
    scoring : str, callable, list, tuple or dict, default=None
        One scorer or several; None is the estimator's `score`.
    n_jobs : int, default=None
        The most threads for fastml's estimators, where None is all. For other estimators, joblib's
        processes, where None is one.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several scorers, the name of the one
        that decides. A callable picks `best_index_` from `cv_results_`.
    cv : int, splitter or iterable of splits, default=None
        None is five folds, stratified for a classifier.
    verbose : int, default=0
        1 prints the size of the search, and 2 a line for each fit.
    pre_dispatch : int or str, default="2*n_jobs"
        Passed to joblib.
    error_score : "raise" or float, default=np.nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Also score the training rows.

    Attributes
    ----------
    cv_results_ : dict of arrays
        One entry for each candidate. Those that share work bear its time in equal parts.
    best_estimator_, refit_time_
        With `refit`.
    best_index_, best_params_, best_score_
    scorer_, multimetric_, n_splits_
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.model_selection import GridSearchCV
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 11, 101]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 11}
    """

    _rules = _Search._rules | {"param_grid": _SPACE}

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)


class RandomizedSearchCV(_Search, model_selection.RandomizedSearchCV):
    """Cross-validate random draws of parameters, sharing work among them.

    Parameters
    ----------
    estimator : estimator
    param_distributions : dict or list of dicts
        For each parameter, a list or a distribution with an `rvs` method.
    n_iter : int, default=10
        The number of candidates.
    random_state : int, RandomState or None
        Draws the same candidates as in scikit-learn.
    scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As for `GridSearchCV`.

    Attributes
    ----------
    cv_results_, best_estimator_, refit_time_, best_index_, best_params_, best_score_
        As for `GridSearchCV`.
    scorer_, multimetric_, n_splits_, classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import RandomizedSearchCV
    >>> search = RandomizedSearchCV(Ridge(), {"alpha": loguniform(1e-3, 1e3)}, random_state=0)
    >>> print(search.fit(*load_diabetes(return_X_y=True)).best_score_.round(1))
    0.5
    """

    _rules = _Search._rules | {
        "param_distributions": _SPACE,
        "n_iter": params.integer(1),
        "random_state": params.RANDOM_STATE,
    }

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
