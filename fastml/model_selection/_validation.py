"""Cross-validation of one estimator."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._api.dask_inputs import is_dask
from fastml._api.params import BOOLEAN, one_of
from fastml._kernels.rows import Array
from fastml.model_selection._candidates import configured
from fastml.model_selection._dispatch import Workers, evaluate
from fastml.model_selection._family import Fitted, Outcome
from fastml.model_selection._scoring import ONE_SCORING, Scores, scorers_of, times
from fastml.model_selection._setup import check_arguments, set_up

_METHODS = one_of("predict", "predict_proba", "predict_log_proba", "decision_function")


def cross_validate(
    estimator: Any, X: Any, y: Any = None, *, groups: Any = None, scoring: Any = None,
    cv: Any = None, n_jobs: int | None = None, verbose: int = 0,
    params: dict[str, Any] | None = None, pre_dispatch: Any = "2*n_jobs",
    return_train_score: bool = False, return_estimator: bool = False, return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:  # fmt: skip
    """Scores and times on each fold.

    Parameters
    ----------
    estimator, scoring, cv, n_jobs, verbose, pre_dispatch, return_train_score, error_score
        As for `GridSearchCV`.
    X, y : array-like
    groups : array-like, default=None
        For a splitter that keeps groups of rows together.
    params : dict, default=None
        Arguments of the estimator's `fit`. Those with one entry for each row are cut to the fold.
    return_estimator, return_indices : bool, default=False
        Also return each fold's fitted model, and its rows.

    Returns
    -------
    dict
        Arrays "fit_time", "score_time" and "test_score", or "test_NAME" for each of several
        scorers; on request "train_...", "estimator" and "indices".

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import cross_validate
    >>> sorted(cross_validate(Ridge(), *load_diabetes(return_X_y=True)))
    ['fit_time', 'score_time', 'test_score']
    """
    check_arguments(
        "cross_validate", estimator=estimator, scoring=scoring, cv=cv, n_jobs=n_jobs,
        verbose=verbose, return_train_score=return_train_score, error_score=error_score,
    )  # fmt: skip
    BOOLEAN.check("return_estimator", return_estimator, "cross_validate")
    BOOLEAN.check("return_indices", return_indices, "cross_validate")
    data, score_params = set_up(estimator, X, y, cv, groups, params, scorers_of(estimator, scoring))
    models, workers = configured(estimator, [{}]), Workers(n_jobs, pre_dispatch, verbose)
    judge = Scores(
        estimator, scoring, score_params, error_score, return_train_score, return_estimator
    )
    table = evaluate(models, data, judge, workers, share=not return_estimator)
    results: dict[str, Any] = {name: times(table, name)[0] for name in ("fit_time", "score_time")}
    if return_estimator:
        results["estimator"] = [models[0] if one.error else one.model for one in table[0]]
    if return_indices:
        train, test = zip(*map(data.split, range(len(data))), strict=True)
        results["indices"] = {"train": train, "test": test}
    trained = judge.tabulate(table, "train") if return_train_score else {}
    for name, scores in judge.tabulate(table, "test").items():
        results[f"test_{name}"] = scores[0]
        if return_train_score:
            results[f"train_{name}"] = trained[name][0]
    return results


def cross_val_score(
    estimator: Any, X: Any, y: Any = None, *, groups: Any = None, scoring: Any = None,
    cv: Any = None, n_jobs: int | None = None, verbose: int = 0,
    params: dict[str, Any] | None = None, pre_dispatch: Any = "2*n_jobs", error_score: Any = np.nan,
) -> Array:  # fmt: skip
    """One score for each fold.

    Parameters
    ----------
    estimator, X, y, groups, cv, n_jobs, verbose, params, pre_dispatch, error_score
        As for `cross_validate`.
    scoring : str or callable, default=None
        None is the estimator's `score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.model_selection import cross_val_score
    >>> from fastml.naive_bayes import GaussianNB
    >>> cross_val_score(GaussianNB(), *load_iris(return_X_y=True)).round(2)
    array([0.93, 0.97, 0.93, 0.93, 1.  ])
    """
    ONE_SCORING.check("scoring", scoring, "cross_val_score")
    return cross_validate(
        estimator, X, y, groups=groups, scoring={"score": scoring}, cv=cv, n_jobs=n_jobs,
        verbose=verbose, params=params, pre_dispatch=pre_dispatch, error_score=error_score,
    )["test_score"]  # fmt: skip


def _all_classes(values: Array, seen: Array, classes: Array, method: str) -> Array:
    """Give the classes that a fold's training rows lack their columns."""
    if len(seen) == len(classes):
        return values
    message = (
        f"Number of classes in training fold ({len(seen)}) does not match total number of classes "
        f"({len(classes)}). Use stratified folds."
    )
    if method == "decision_function" and (len(seen) <= 2 or values.shape[1:] != (len(seen),)):
        raise ValueError(f"{message} decision_function has no column for each class.")
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    absent = 0 if method == "predict_proba" else np.finfo(values.dtype).min
    full = np.full((len(values), len(classes)), absent, values.dtype)
    full[:, np.searchsorted(classes, seen)] = values
    return full


class _Responses:
    """A judge whose outcomes hold what a method returns for the test rows."""

    raises, shows_rows = True, False

    def __init__(self, method: str, y: Any) -> None:
        self._method, self._classes = method, []
        if method != "predict" and y is not None:
            self._classes = list(map(np.unique, np.asarray(y).reshape(len(y), -1).T))

    def __call__(self, fitted: Fitted) -> Outcome:
        values, method = fitted.answer("test", self._method), self._method
        seen = getattr(fitted.sketch, "classes_", None)
        if self._classes and isinstance(values, list):
            parts = zip(values, seen, self._classes, strict=True)  # type: ignore[arg-type]
            values = [_all_classes(*part, method) for part in parts]
        elif len(self._classes) == 1 and seen is not None:
            values = _all_classes(values, seen, self._classes[0], method)
        return Outcome(values)


def cross_val_predict(
    estimator: Any, X: Any, y: Any = None, *, groups: Any = None, cv: Any = None,
    n_jobs: int | None = None, verbose: int = 0, params: dict[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs", method: str = "predict",
) -> Any:  # fmt: skip
    """Each row's prediction by the model that did not train on it.

    Parameters
    ----------
    estimator, X, y, groups, cv, n_jobs, verbose, params, pre_dispatch
        As for `cross_validate`. Every row must be in exactly one test fold.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        Columns follow the sorted classes of all of y.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.model_selection import cross_val_predict
    >>> cross_val_predict(LinearRegression(), [[0], [1], [2], [3]], [1, 3, 5, 7], cv=2).round(6)
    array([1., 3., 5., 7.])
    """
    check_arguments("cross_val_predict", estimator=estimator, cv=cv, n_jobs=n_jobs, verbose=verbose)
    _METHODS.check("method", method, "cross_val_predict")
    if method != "predict" and not (sp.issparse(y) or is_dask(y)) and np.ndim(y) == 2:
        # Two labels in each column then make the indicator that multilabel models need.
        y = np.column_stack([np.unique(c, return_inverse=True)[1] for c in np.asarray(y).T])
    data, _ = set_up(estimator, X, y, cv, groups, params, {})
    tested = np.concatenate([np.empty(0, np.intp), *(data.split(k)[1] for k in range(len(data)))])
    if not (np.bincount(tested, minlength=data.n_rows) == 1).all():
        raise ValueError("cross_val_predict only works for partitions: each row is tested once.")
    order = np.empty_like(tested)
    order[tested] = np.arange(len(tested))
    judge, workers = _Responses(method, y), Workers(n_jobs, pre_dispatch, verbose)
    (outcomes,) = evaluate(configured(estimator, [{}]), data, judge, workers)
    parts = [outcome.test for outcome in outcomes]
    if sp.issparse(parts[0]):
        return sp.vstack(parts, format="csr")[order].asformat(parts[0].format)
    if method != "predict" and isinstance(parts[0], list):
        return [np.concatenate(output)[order] for output in zip(*parts, strict=True)]
    return np.concatenate(parts)[order]
