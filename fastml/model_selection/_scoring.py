"""Scoring fitted folds. Scorers that are named, or left to the default, use fastml's metrics."""

import inspect
import math
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Number
from typing import Any

import numpy as np
from sklearn import base
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from fastml import metrics
from fastml._api import params
from fastml._api.scores import ClassifierMixin, RegressorMixin
from fastml._kernels.rows import Array
from fastml.metrics._scorers import get_scorer, named_scorer
from fastml.model_selection._family import Fitted, Outcome
from fastml.model_selection._folds import Fold, Side, take_params

ONE_SCORING = params.NONE | params.instance_of(str) | params.CALLABLE
SCORING = ONE_SCORING | params.instance_of(list, tuple, set, dict)
ERROR_SCORE = params.one_of("raise") | params.instance_of(Number)
SINGLE = "score"  # the name of a lone metric

_DEFAULTS = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
_DEFAULTS |= {base.ClassifierMixin.score: "accuracy", base.RegressorMixin.score: "r2"}


def is_several(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | set | dict)


def by_name(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, dict):
        return scoring
    return {name: name for name in scoring} if is_several(scoring) else {SINGLE: scoring}


def scorers_of(estimator: Any, scoring: Any) -> dict[str, Any]:
    """Checked scorers, by the names of their results."""
    if is_several(scoring):
        check_scoring(estimator, scoring)
    return {name: get_scorer(one, estimator) for name, one in by_name(scoring).items()}


def scorer_attribute(search: Any) -> Any:
    """A search's `scorer_`: one of scikit-learn's scorers, or a dict of them."""
    scorers = {k: check_scoring(search.estimator, v) for k, v in by_name(search.scoring).items()}
    return scorers if is_several(search.scoring) else scorers[SINGLE]


def _default_scoring(model: Any) -> str | None:
    while type(model) is Pipeline:
        model = model.steps[-1][1]
    score: Any = getattr(type(model), "score", None)
    return _DEFAULTS.get(score)


def takes_weights(estimator: Any, scoring: Any) -> bool:
    """Whether a scorer, or what it calls, has the parameter `sample_weight`."""
    if isinstance(scoring, str):
        return takes_weights(estimator, check_scoring(None, scoring))
    if hasattr(scoring, "set_score_request"):  # made by make_scorer, which tells it only here
        return "sample_weight" in scoring.get_metadata_routing().score.requests
    return "sample_weight" in inspect.signature(scoring or estimator.score).parameters


def _r_squared(fold: Fold, side: Side, predicted: Any) -> Any:
    y, total = fold.y(side), fold.total_squares(side)
    if total > 0 and type(predicted) is np.ndarray and predicted.shape == (len(y),):
        errors = np.subtract(np.asarray(y), predicted)
        if math.isfinite(unexplained := float(errors @ errors) / total):
            return 1 - unexplained
    return metrics.r2_score(y, predicted)


def _as_number(score: Any, name: str) -> Any:
    if type(score) is float:
        return score
    score = score.item() if hasattr(score, "item") and np.size(score) == 1 else score
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, but {name!r} gave {score!r}.")
    return score


class Scores:
    """A judge whose outcomes hold a dict of scores, or a lone number, for each side.

    `score_params` holds each scorer's arguments, for all rows.
    """

    def __init__(
        self, estimator: Any, scoring: Any, score_params: dict[str, dict[str, Any]],
        error_score: Any, train: bool, keep_model: bool = False,
    ) -> None:  # fmt: skip
        self.raises, self._error_score = isinstance(error_score, str), error_score
        self._scorers, self._scoring = scorers_of(estimator, scoring), by_name(scoring)
        self._params, self._several = score_params, is_several(scoring)
        self._train, self._keep_model = train, keep_model
        self.shows_rows = keep_model or any(map(callable, self._scoring.values()))

    def __call__(self, fitted: Fitted) -> Outcome:
        started = time.perf_counter()
        test = self._score(fitted, "test")
        outcome = Outcome(test, score_time=time.perf_counter() - started)
        outcome.train = self._score(fitted, "train") if self._train else None
        outcome.model = fitted.model if self._keep_model else None
        return outcome

    def _score(self, fitted: Fitted, side: Side) -> Any:
        answer = cache(partial(fitted.answer, side))  # for all scorers
        scores = {}
        for name in self._scorers:
            try:
                scores[name] = self._one_score(name, fitted, side, answer)
            except Exception:
                if self.raises:
                    raise
                scores[name] = self._error_score
                warnings.warn(
                    f"Scoring failed, so this fold's score is {self._error_score}.\n"
                    f"{traceback.format_exc()}",
                    stacklevel=2,
                )
        found = scores if self._several else scores[SINGLE]
        if isinstance(found, dict):
            return {name: _as_number(score, name) for name, score in found.items()}
        return _as_number(found, SINGLE)

    def _one_score(
        self,
        name: str,
        fitted: Fitted,
        side: Side,
        answer: Callable[[str], Any],
    ) -> Any:
        fold, scorer, scoring = fitted.fold, self._scorers[name], self._scoring[name]
        extra = take_params(self._params.get(name, {}), fold.rows[side], fold.data.n_rows)
        if fold.data.y is None:
            return scorer(fitted.for_scorer(side), fold.X(side), **extra)
        scoring = scoring or _default_scoring(fitted.sketch)
        if named := named_scorer(scoring):
            if scoring == "r2" and not extra:
                return _r_squared(fold, side, answer("predict"))
            return named.judge(fitted.sketch, answer, fold.y(side), **extra)
        return scorer(fitted.for_scorer(side), fold.X(side), fold.y(side), **extra)

    def tabulate(self, table: Sequence[Sequence[Outcome]], side: Side) -> dict[str, Array]:
        """Each metric's scores, by candidate and fold."""
        found = [getattr(outcome, side) for row in table for outcome in row]
        several = next((scores for scores in found if isinstance(scores, dict)), None)

        def pick(scores: Any, name: str) -> Any:
            if isinstance(scores, dict):
                return scores[name]
            return self._error_score if scores is None else scores

        return {
            name: np.array([pick(scores, name) for scores in found], float).reshape(len(table), -1)
            for name in several or [SINGLE]
        }


def times(table: Sequence[Sequence[Outcome]], name: str) -> Array:
    return np.array([[getattr(outcome, name) for outcome in row] for row in table])
