"""Sorting candidates into families, and the family of pipelines, whose last steps form others."""

import copy
import time
from collections.abc import Hashable, Mapping
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline

from fastml._api.base import Estimator
from fastml._api.params import InvalidParameterError
from fastml._runtime.pool import run_tasks
from fastml.model_selection._candidates import fingerprint, fresh
from fastml.model_selection._family import Family, Fitted, Judge, Outcome
from fastml.model_selection._folds import Fold, Side

_RESPONSES = ("predict", "predict_proba", "predict_log_proba", "decision_function")
_SIDES: tuple[Side, ...] = ("train", "test")


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _own_rows(fold: Fold, step: Any) -> Fold:
    """Other libraries' steps may write into their input, which sibling candidates read."""
    if isinstance(step, Estimator) and getattr(step, "copy", True):
        return fold
    return fold.with_X(copy.deepcopy(fold.X_fit), lambda side: copy.deepcopy(fold.X(side)))


def _params_of(name: str, fold: Fold) -> dict[str, Any]:
    prefix, given = f"{name}__", fold.fit_params.items()
    return {key.removeprefix(prefix): value for key, value in given if key.startswith(prefix)}


class _AsPipeline:
    """Judges a fitted last step as the whole pipeline that it ends."""

    def __init__(self, judge: Judge, fold: Fold, pipeline: Any, earlier: list[Any]) -> None:
        self.raises, self.shows_rows = judge.raises, judge.shows_rows
        self._judge, self._fold, self._pipeline, self._earlier = judge, fold, pipeline, earlier

    def __call__(self, last: Fitted) -> Outcome:
        whole = copy.copy(self._pipeline)
        whole.steps = [*self._earlier, (whole.steps[-1][0], last.sketch)]
        answers = {(s, m): partial(last.answer, s, m) for s in _SIDES for m in _RESPONSES}
        # A scorer that calls the pipeline gets rows of its own, into which a step may write.
        fold = self._fold.with_X(None, lambda side: copy.deepcopy(self._fold.X(side)))
        return self._judge(Fitted(whole, fold, answers, lambda: last.model))


class Pipelines(Family):
    """Pipelines with one first step. Steps form a tree, of which each node is fitted once."""

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        names = tuple(name for name, _ in model.steps)
        usual = (
            len(set(names)) == len(names) > 1
            and not (model.verbose or model.transform_input or _is_skipped(model.steps[-1][1]))
            and not get_config()["enable_metadata_routing"]
            and all("__" in name and name.split("__")[0] in names for name in fit_params)
        )
        if not usual:
            return None
        first = next(at for at, (_, step) in enumerate(model.steps) if not _is_skipped(step))
        shared = model.steps[: min(first + 1, len(names) - 1)]
        # A skipped first step lets a precomputed kernel through to a later one.
        return names, fingerprint(shared), Family({0: model}).pairwise

    def run(self, fold: Fold, judge: Judge) -> dict[int, Outcome]:
        return self._descend(self.models, [], fold, fold, judge)

    def _descend(
        self, models: dict[int, Any], earlier: list[Any], rows: Fold, fold: Fold, judge: Judge
    ) -> dict[int, Outcome]:
        """`rows` is the fold after the `earlier` steps, which are fitted and common to `models`."""
        depth = len(earlier)
        if depth == len(self.first.steps) - 1:
            return self._finish(models, earlier, rows, fold, judge)
        outcomes: dict[int, Outcome] = {}
        branches: dict[Hashable, dict[int, Any]] = {}
        for number, model in models.items():
            branches.setdefault(fingerprint(model.steps[depth][1]), {})[number] = model
        for branch in branches.values():
            name, step = next(iter(branch.values())).steps[depth]
            started = time.perf_counter()
            try:
                step, later = (step, rows) if _is_skipped(step) else self._pass(name, step, rows)
            except Exception:
                for number, model in branch.items():  # each fails as its own pipeline does
                    outcomes |= Family({number: model}).run(_own_rows(fold, model), judge)
                continue
            seconds = time.perf_counter() - started
            outcomes |= self._descend(branch, [*earlier, (name, step)], later, fold, judge)
            for number in branch:
                outcomes[number].fit_time += seconds / len(branch)
        return outcomes

    def _pass(self, name: str, step: Any, rows: Fold) -> tuple[Any, Fold]:
        step = fresh(step, rows.seed)
        own = _own_rows(rows, step).with_params(_params_of(name, rows))
        if hasattr(step, "fit_transform"):
            X_fit = own.fit(step, "fit_transform")
        else:
            X_fit = own.fit(step).transform(own.X_fit)
        # The training rows are transformed anew, since `fit_transform` may treat them specially.
        return step, rows.with_X(X_fit, lambda side: step.transform(own.X(side)))

    def _finish(
        self, models: dict[int, Any], earlier: list[Any], rows: Fold, fold: Fold, judge: Judge
    ) -> dict[int, Outcome]:
        rows = rows.with_params(_params_of(self.first.steps[-1][0], rows))
        lasts = {number: model.steps[-1][1] for number, model in models.items()}
        inner = _AsPipeline(judge, fold, self.first, earlier)
        families = sort_into_families(lasts, rows.fit_params)

        def run(family: Family) -> dict[int, Outcome]:
            return family.run(_own_rows(rows, family.first), inner)

        parts = map(run, families) if fold.seed is None else run_tasks(run, families)
        return {number: outcome for part in parts for number, outcome in part.items()}


# The family of each of fastml's classes. A module is imported only when a search needs it.
_FAMILIES = {
    "SVC": "_share_svm.Classifiers",
    "SVR": "_share_svm.Regressors",
    "LinearRegression": "_share_linear.LeastSquares",
    "Ridge": "_share_linear.LeastSquares",
    "Lasso": "_share_linear.ElasticNets",
    "ElasticNet": "_share_linear.ElasticNets",
    "LogisticRegression": "_share_linear.LogisticRegressions",
} | {
    name + task: family
    for name, family in {
        "KNeighbors": "_share_neighbors.Neighbours",
        "DecisionTree": "_share_trees.Trees",
        "RandomForest": "_share_trees.Trees",
        "ExtraTrees": "_share_trees.Trees",
        "AdaBoost": "_share_trees.Trees",
        "HistGradientBoosting": "_share_trees.Boosters",
    }.items()
    for task in ("Classifier", "Regressor")
}


@cache
def _family_of(cls: type) -> type[Family]:
    """By exact class, since a subclass may fit or predict in its own way."""
    if not (cls.__module__.startswith("fastml.") and cls.__name__ in _FAMILIES):
        return Pipelines if cls is Pipeline else Family
    family: type[Family] = resolve_name(f"{__package__}.{_FAMILIES[cls.__name__]}")
    return family


def _key(model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
    if (kind := _family_of(model.__class__)) is Family:
        return None
    if isinstance(model, Estimator):
        try:
            model._check_params()
        except InvalidParameterError:
            return None
    return kind.key(model, fit_params)


def sort_into_families(models: dict[int, Any], fit_params: Mapping[str, Any]) -> list[Family]:
    members: dict[tuple[type[Family], Hashable], dict[int, Any]] = {}
    for number, model in models.items():
        key = _key(model, fit_params)
        place = (Family, number) if key is None else (_family_of(model.__class__), key)
        members.setdefault(place, {})[number] = model
    return [kind(found) for (kind, _), found in members.items()]
