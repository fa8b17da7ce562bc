"""Training and test scores along one parameter, or along the number of training rows."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._api.params import BOOLEAN, RANDOM_STATE, instance_of
from fastml._api.seeds import as_random_state
from fastml._kernels.rows import Array
from fastml.model_selection._candidates import configured, fresh
from fastml.model_selection._dispatch import Workers, dispatch, evaluate
from fastml.model_selection._family import Family, Fitted, Judge, Outcome
from fastml.model_selection._folds import Data, Fold
from fastml.model_selection._scoring import ONE_SCORING, SINGLE, Scores, scorers_of, times
from fastml.model_selection._setup import check_arguments, set_up

_FIVE_SIZES = np.linspace(0.1, 1.0, 5)


def validation_curve(
    estimator: Any, X: Any, y: Any, *, param_name: str, param_range: Any, groups: Any = None,
    cv: Any = None, scoring: Any = None, n_jobs: int | None = None, pre_dispatch: Any = "all",
    verbose: int = 0, error_score: Any = np.nan, params: dict[str, Any] | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """Training and test scores for each value of one parameter, sharing work as a search does.

    Parameters
    ----------
    param_name : str
    param_range : array-like
    estimator, X, y, groups, cv, scoring, n_jobs, pre_dispatch, verbose, error_score, params
        As for `cross_val_score`.

    Returns
    -------
    train_scores, test_scores : ndarray of shape (n_values, n_folds)

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import validation_curve
    >>> X, y = load_diabetes(return_X_y=True)
    >>> train, test = validation_curve(Ridge(), X, y, param_name="alpha", param_range=[0.1, 1])
    >>> test.mean(axis=1).round(2)
    array([0.48, 0.41])
    """
    owner = "validation_curve"
    check_arguments(
        owner, estimator=estimator, cv=cv, n_jobs=n_jobs, verbose=verbose, error_score=error_score
    )
    ONE_SCORING.check("scoring", scoring, owner)
    instance_of(str).check("param_name", param_name, owner)
    data, score_params = set_up(estimator, X, y, cv, groups, params, scorers_of(estimator, scoring))
    judge = Scores(estimator, scoring, score_params, error_score, train=True)
    models = configured(estimator, ({param_name: value} for value in param_range))
    table = evaluate(models, data, judge, Workers(n_jobs, pre_dispatch, verbose))
    return judge.tabulate(table, "train")[SINGLE], judge.tabulate(table, "test")[SINGLE]


def _row_counts(train_sizes: Any, most: int) -> Array:
    given = np.asarray(train_sizes)
    fractions = given.dtype.kind == "f"
    valid = given.ndim == 1 and given.size and given.dtype.kind in "fiu"
    if not (valid and 0 < given.min() <= given.max() <= (1 if fractions else most)):
        raise ValueError(
            f"train_sizes must be fractions within (0, 1] or numbers of rows within (0, {most}], "
            f"got {train_sizes!r}."
        )
    sizes = np.unique(np.maximum((given * most).astype(int), 1) if fractions else given)
    if len(sizes) < len(given):
        message = f"Removed duplicate entries from train_sizes, which leaves {len(sizes)}."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return sizes


class _Increments(Family):
    """One model that learns more of the training rows for each size, through `partial_fit`."""

    def __init__(self, model: Any, sizes: Array, extra: dict[str, Any]) -> None:
        super().__init__(dict.fromkeys(range(len(sizes)), model))
        self._sizes, self._extra = sizes.tolist(), extra

    def run(self, fold: Fold, judge: Judge) -> dict[int, Outcome]:
        model, outcomes = fresh(self.first, fold.seed), {}

        def part(rows: slice) -> Fold:
            train, test = fold.rows["train"][rows], fold.rows["test"]
            return Fold(fold.data, fold.number, train, test, fold.pairwise, fold.seed)

        for number, (start, stop) in enumerate(zip([0, *self._sizes], self._sizes, strict=False)):
            batch, started = part(slice(start, stop)), time.perf_counter()
            batch.with_params(self._extra | batch.fit_params).fit(model, "partial_fit")
            seconds = time.perf_counter() - started
            outcomes[number] = judge(Fitted(model, part(slice(stop))))
            outcomes[number].fit_time = seconds
        return outcomes


def learning_curve(
    estimator: Any, X: Any, y: Any, *, groups: Any = None, train_sizes: Any = _FIVE_SIZES,
    cv: Any = None, scoring: Any = None, exploit_incremental_learning: bool = False,
    n_jobs: int | None = None, pre_dispatch: Any = "all", verbose: int = 0, shuffle: bool = False,
    random_state: Any = None, error_score: Any = np.nan, return_times: bool = False,
    params: dict[str, Any] | None = None,
) -> tuple[Array, ...]:  # fmt: skip
    """Training and test scores for growing numbers of training rows.

    Parameters
    ----------
    train_sizes : array-like, default=np.linspace(0.1, 1.0, 5)
        Numbers of rows or, as floats, fractions of the first fold's training rows.
    exploit_incremental_learning : bool, default=False
        Add each size's new rows with `partial_fit`.
    shuffle : bool, default=False
        Shuffle each fold's training rows before taking the first ones.
    random_state : int, RandomState or None
        For `shuffle`.
    return_times : bool, default=False
    estimator, X, y, groups, cv, scoring, n_jobs, pre_dispatch, verbose, error_score, params
        As for `cross_val_score`.

    Returns
    -------
    sizes : ndarray of shape (n_sizes,)
    train_scores, test_scores : ndarray of shape (n_sizes, n_folds)
    fit_times, score_times : ndarray of shape (n_sizes, n_folds)
        With `return_times`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import learning_curve
    >>> sizes, train, test = learning_curve(Ridge(), *load_diabetes(return_X_y=True))
    >>> sizes
    array([ 35, 114, 194, 273, 353])
    """
    owner, incremental = "learning_curve", exploit_incremental_learning
    check_arguments(
        owner, estimator=estimator, cv=cv, n_jobs=n_jobs, verbose=verbose, error_score=error_score
    )
    ONE_SCORING.check("scoring", scoring, owner)
    BOOLEAN.check("shuffle", shuffle, owner)
    RANDOM_STATE.check("random_state", random_state, owner)
    if incremental and not hasattr(estimator, "partial_fit"):
        raise ValueError("exploit_incremental_learning needs an estimator with partial_fit.")
    scorers, method = scorers_of(estimator, scoring), "partial_fit" if incremental else "fit"
    data, score_params = set_up(estimator, X, y, cv, groups, params, scorers, method)
    splits, random = list(map(data.split, range(len(data)))), as_random_state(random_state)
    if shuffle:
        splits = [(random.permutation(train), test) for train, test in splits]
    sizes = _row_counts(train_sizes, len(splits[0][0]) if splits else 0)
    if verbose:
        print(f"Training set sizes: {sizes}")
    judge = Scores(estimator, scoring, score_params, error_score, train=True)
    models, workers = configured(estimator, [{}]), Workers(n_jobs, pre_dispatch, verbose)
    if incremental:
        extra = {"classes": np.unique(y)} if is_classifier(estimator) else {}
        data = Data(data.X, data.y, data.fit_params, splits)
        table = dispatch([_Increments(models[0], sizes, extra)], data, judge, workers)
    else:
        parts = ((train[:size], test) for size in sizes for train, test in splits)
        table = evaluate(models, Data(data.X, data.y, data.fit_params, parts), judge, workers)
    found = [judge.tabulate(table, "train")[SINGLE], judge.tabulate(table, "test")[SINGLE]]
    found += [times(table, "fit_time"), times(table, "score_time")] if return_times else []
    return sizes, *(array.reshape(len(sizes), -1) for array in found)
