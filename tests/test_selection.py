"""Shared work gives the scores of independent refits, and nothing leaks from a test fold."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as theirs
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.pipeline import Pipeline, make_pipeline

import fastml
from fastml import ensemble, tree
from fastml import model_selection as ms
from fastml._engines import tree_columns
from fastml.decomposition import PCA
from fastml.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from fastml.model_selection._candidates import configured
from fastml.model_selection._dispatch import Workers, evaluate
from fastml.model_selection._family import Family, Outcome
from fastml.model_selection._folds import Data
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor
from fastml.preprocessing import StandardScaler
from fastml.reference import selection as twin
from fastml.svm import SVC, SVR

ALPHAS = {"alpha": [30.0, 0.01, 1.0, 0.0]}
CS = {"C": [3.0, 0.2, 1.0]}
SIZES = {"n_estimators": [4, 1, 7]}
DEPTHS = {"max_depth": [2, 4]}
VOTES = {"n_neighbors": [3, 1, 8], "weights": ["uniform", "distance"]}
# Name -> estimator, grid, options of `problem`, and the error that stopping rules may cause.
CASES = {
    "ridge": (Ridge(), ALPHAS, {}, 1e-8),
    "ridge positive": (Ridge(), {"alpha": [1, 2], "positive": [True, False]}, {}, 1e-8),
    "ridge wide": (Ridge(), {"alpha": [0.1, 1, 10]}, {"d": 130}, 1e-8),
    "ridge sparse": (Ridge(fit_intercept=False), ALPHAS, {"sparse": True}, 1e-8),
    "ridge units": (Ridge(), ALPHAS, {"units": True}, 1e-6),
    "ridge targets": (Ridge(), ALPHAS, {"targets": 2}, 1e-8),
    "least squares": (LinearRegression(), {"fit_intercept": [True, False]}, {}, 1e-8),
    "lasso": (Lasso(tol=1e-10), {"alpha": [0.01, 0.3, 0.1]}, {"targets": 2}, 1e-4),
    "net": (ElasticNet(tol=1e-10), {"alpha": [0.01, 0.3], "l1_ratio": [0.2, 1]}, {}, 1e-4),
    "logistic": (LogisticRegression(tol=1e-9), CS, {"classes": 3}, 1e-5),
    "svc": (SVC(tol=1e-7), CS | {"gamma": ["scale", 0.3]}, {}, 1e-5),
    "svc classes": (SVC(tol=1e-7, class_weight="balanced"), CS, {"classes": 3}, 1e-5),
    "svc wide": (SVC(tol=1e-7), CS | {"gamma": ["scale", "auto"]}, {"d": 70}, 1e-5),
    "svc wide classes": (SVC(tol=1e-7, gamma=0.01), CS, {"d": 70, "classes": 3}, 1e-5),
    "svc linear": (SVC(tol=1e-7, kernel="linear"), CS, {"d": 70}, 1e-4),
    "svc sparse": (SVC(tol=1e-7), CS | {"gamma": ["scale", 0.3]}, {"sparse": True}, 1e-5),
    "svr": (SVR(tol=1e-7), CS | {"epsilon": [0.1, 0.5]}, {}, 1e-5),
    "svr wide": (SVR(tol=1e-7, kernel="poly", gamma=0.02), CS, {"d": 70}, 1e-5),
    "votes": (KNeighborsClassifier(), VOTES | {"p": [1, 2]}, {"classes": 3}, 0),
    "means": (KNeighborsRegressor(), VOTES, {"targets": 2}, 0),
    "tree": (tree.DecisionTreeRegressor(random_state=0), DEPTHS, {}, 0),
    "forest": (ensemble.RandomForestClassifier(random_state=0), SIZES | DEPTHS, {}, 0),
    "extra": (ensemble.ExtraTreesRegressor(random_state=0), SIZES, {"sparse": True}, 0),
    "samme": (ensemble.AdaBoostClassifier(random_state=0), SIZES, {"classes": 3}, 0),
    "r2": (ensemble.AdaBoostRegressor(random_state=0), SIZES | {"learning_rate": [1, 0.5]}, {}, 0),
    "boosting": (
        ensemble.HistGradientBoostingClassifier(
            max_features=0.5, early_stopping=True, n_iter_no_change=2, random_state=0
        ),
        {"max_iter": [3, 1, 30]}, {"classes": 3}, 0,
    ),
    "pipeline": (
        Pipeline([("scale", StandardScaler()), ("pca", PCA()), ("svc", SVC(tol=1e-7))]),
        {"pca": [PCA(2), PCA(4), "passthrough"], "svc__C": [1, 3]}, {"units": True}, 1e-5,
    ),
    "in place": (
        Pipeline([("a", StandardScaler()), ("b", theirs.MinMaxScaler(copy=False)), ("c", Ridge())]),
        {"b__feature_range": [(0, 1), (0, 5)], "c__alpha": [1, 3, 9]}, {}, 1e-8,
    ),
}  # fmt: skip
cases = pytest.mark.parametrize("case", CASES)


def problem(estimator, n=150, d=6, classes=2, targets=1, sparse=False, units=False, seed=0):
    X, y = make_classification(
        n, d, n_informative=4, n_redundant=0, n_classes=classes, random_state=seed
    )
    rng = np.random.default_rng(seed)
    if not is_classifier(estimator):
        y = (X @ rng.normal(size=(d, targets)) / d**0.5 + rng.normal(size=(n, targets))).squeeze()
    if units:
        X = X * np.geomspace(1e-4, 1e4, d) + np.geomspace(1e-2, 1e9, d)
    return sp.csr_array(X * (X > 0)) if sparse else X, y


def telling_method(model):
    return next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(model, m))


def settings_of(model):
    found = model.get_params().items()
    return {k: v for k, v in found if np.isscalar(v) and not k.endswith("random_state")}


class Outputs:
    """Keeps the shared answer, and what the model says when it is asked in the ordinary way."""

    raises = shows_rows = True

    def __call__(self, fitted):
        method = telling_method(fitted.sketch)
        shared = [fitted.answer(side, method) for side in ("test", "train")]
        own = [getattr(fitted.model, method)(fitted.fold.X(side)) for side in ("test", "train")]
        return Outcome(np.concatenate(shared), np.concatenate(own), model=fitted.model)


def shared_outputs(estimator, grid, X, y, splits, **fit_params):
    models = configured(estimator, twin.grid(grid))
    return evaluate(models, Data(X, y, fit_params, splits), Outputs(), Workers())


@pytest.fixture
def no_lone_fits(monkeypatch):
    monkeypatch.setattr(Family, "fits", lambda *_: pytest.fail("A candidate was fitted alone."))


@cases
@pytest.mark.parametrize("cv", [ms.KFold(3, shuffle=True, random_state=0), ms.TimeSeriesSplit(2)])
def test_outputs_are_those_of_independent_refits(case, cv, no_lone_fits):
    estimator, grid, options, tolerance = CASES[case]
    X, y = problem(estimator, **options)
    splits, params = list(cv.split(X)), {}
    if sklearn.utils.validation.has_fit_parameter(estimator, "sample_weight"):
        params["sample_weight"] = np.arange(len(y)) % 7 / 3
    table = shared_outputs(estimator, grid, X, y, splits, **params)
    for setting, outcomes in zip(twin.grid(grid), table, strict=True):
        for (train, test), outcome in zip(splits, outcomes, strict=True):
            model = clone(estimator).set_params(**clone(setting, safe=False))
            model.fit(X[train], y[train], **{name: own[train] for name, own in params.items()})
            want = getattr(model, telling_method(model))(X[np.r_[test, train]])
            for got in (outcome.test, outcome.train):
                assert_allclose(got, want, rtol=1e-12, atol=tolerance * np.abs(want).max())
            assert vars(outcome.model).keys() == vars(model).keys()
            assert settings_of(outcome.model) == settings_of(model)
            if hasattr(model, "support_"):
                vectors = outcome.model.support_vectors_
                assert abs(vectors - X[train][outcome.model.support_]).max() == 0


@cases
def test_test_rows_do_not_reach_the_model(case):
    estimator, grid, options, tolerance = CASES[case]
    X, y = problem(estimator, **options)
    splits, stretch = list(ms.KFold(3).split(X)), np.where(np.arange(len(y)) < 50, 5.0, 1.0)
    spoilt = sp.diags_array(stretch) @ X, np.concatenate([y[:50][::-1], y[50:]])
    tables = (shared_outputs(estimator, grid, *data, splits) for data in ((X, y), spoilt))
    for (want, *_), (got, *_) in zip(*tables, strict=True):
        atol = tolerance * np.abs(want.test).max()
        assert_allclose(got.test[50:], want.test[50:], rtol=1e-12, atol=atol)


def test_a_loosely_solved_svm_has_not_seen_the_test_labels():
    X, y = problem(SVC(), n=600, d=70)
    splits = list(ms.KFold(3).split(X))
    scores = ms.validation_curve(
        SVC(tol=1e-2, gamma=0.01), X, np.random.default_rng(0).permutation(y), param_name="C",
        param_range=[1e-4, 1e-2, 100], cv=splits, scoring="roc_auc",
    )[1]  # fmt: skip
    assert np.abs(scores.mean(axis=1) - 0.5).max() < 0.08


@pytest.mark.parametrize("d", [6, 70])
def test_larger_svms_agree_to_the_default_tolerance(d, no_lone_fits):
    X, y = problem(SVC(), n=1200, d=d)
    splits = list(ms.KFold(3).split(X))
    table = shared_outputs(SVC(gamma=1 / d), CS, X, y, splits)
    for C, outcomes in zip(CS["C"], table, strict=True):
        for (train, test), outcome in zip(splits, outcomes, strict=True):
            want = SVC(C=C, gamma=1 / d).fit(X[train], y[train]).decision_function(X[test])
            assert_allclose(outcome.test[: len(test)], want, atol=0.01)


def test_kernel_values_keep_to_working_memory():
    X, y = problem(SVC(), n=2000)
    search, peaks, scores = ms.GridSearchCV(SVC(gamma=0.2), CS, cv=2, n_jobs=1), [], []
    search.fit(X, y)
    for mebibytes in (1, 1024):
        tracemalloc.start()
        with sklearn.config_context(working_memory=mebibytes):
            scores.append(search.set_params(estimator__cache_size=1).fit(X, y).best_score_)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < 4 * len(X) ** 2 < peaks[1]
    assert scores[0] == pytest.approx(scores[1], abs=0.002)


def test_scalers_and_gamma_differ_by_fold():
    X, y = problem(SVC())
    X *= np.linspace(1, 9, len(X))[:, None]
    splits = list(ms.KFold(3).split(X))
    pipeline = make_pipeline(StandardScaler(with_std=False), SVC())
    for outcomes in shared_outputs(pipeline, {"svc__C": [1, 2]}, X, y, splits):
        for (train, _), outcome in zip(splits, outcomes, strict=True):
            scaler, svc = outcome.model
            assert_allclose(scaler.mean_, X[train].mean(axis=0))
            assert svc._gamma == pytest.approx(1 / (6 * (X[train] - scaler.mean_).var()))


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


@pytest.mark.parametrize(
    ("case", "owner", "name", "wanted"),
    [
        ("pipeline", StandardScaler, "fit", 3),
        ("pipeline", SVC, "_prepare", 3 * 3),
        ("svc sparse", SVC, "_prepare", 3 + 1),
        ("votes", KNeighborsClassifier, "kneighbors", 3 * 2),
        ("forest", tree_columns, "_encode", 3),
        ("forest", ensemble.RandomForestClassifier, "_grow", 3 * 2),
        ("ridge", Ridge, "_read", 1),
    ],
)
def test_work_is_done_once(monkeypatch, case, owner, name, wanted):
    estimator, grid, options, _ = CASES[case]
    calls = counting(monkeypatch, owner, name)
    scoring = "roc_auc_ovr" if case == "votes" else None
    ms.GridSearchCV(estimator, grid, cv=3, refit=False, scoring=scoring).fit(
        *problem(estimator, **options)
    )
    assert len(calls) == wanted


@pytest.mark.parametrize("case", ["ridge", "svc", "votes", "pipeline"])
def test_default_scores_need_no_further_prediction(monkeypatch, case):
    estimator, grid, options, _ = CASES[case]
    for owner in (Ridge, SVC, KNeighborsClassifier):
        monkeypatch.setattr(owner, "predict", lambda *_: pytest.fail("Predicted again."))
    assert ms.GridSearchCV(estimator, grid).fit(*problem(estimator, **options)).best_score_ > 0


def test_a_step_that_treats_training_rows_specially():
    X, y = problem(Ridge())
    X = pd.DataFrame(np.round(X)).astype(str).add_prefix("x")
    pipeline = make_pipeline(theirs.TargetEncoder(cv=ms.KFold(3)), Ridge())
    options = {"param_name": "ridge__alpha", "param_range": [1, 10, 100]}
    want = sklearn.model_selection.validation_curve(pipeline, X, y, **options)
    assert_allclose(ms.validation_curve(pipeline, X, y, **options), want)


@settings(max_examples=12)
@given(
    st.sampled_from(["ridge", "means", "votes", "tree"]),
    st.integers(0, 1000),
    st.sampled_from([ms.KFold(2), ms.ShuffleSplit(2, random_state=0), ms.KFold(3)]),
)
def test_search_equals_the_twin(case, seed, cv):
    estimator, grid, options, _ = CASES[case]
    X, y = problem(estimator, n=40, seed=seed, **options)
    search = ms.GridSearchCV(estimator, grid, cv=cv).fit(X, y)
    scores, best = twin.search(
        clone(estimator).set_params, twin.grid(grid), X, y, list(cv.split(X)), type(estimator).score
    )
    assert_allclose(
        [search.cv_results_[f"split{k}_test_score"] for k in range(cv.n_splits)],
        np.transpose(scores),
        atol=1e-9,
    )
    assert search.best_score_ == pytest.approx(np.mean(scores[best]))


@pytest.mark.parametrize("case", ["svc wide", "svc classes", "forest"])
def test_the_global_seed_gives_the_same_bits_at_any_thread_count(case, small_blocks):
    estimator, grid, options, _ = CASES[case]
    X, y = problem(estimator, n=450, **options)
    estimator, found = clone(estimator).set_params(random_state=None), []
    for threads in (1, 3):
        np.random.seed(0)
        with fastml.config_context(n_threads=threads):
            table = shared_outputs(estimator, grid, X, y, ms.KFold(3).split(X))
        found.append([outcome.test for row in table for outcome in row])
    assert_array_equal(*found)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "name", "values", "shape", "scoring"),
    [
        (SVC(gamma=1e-9), "C", [1, 100], (300, 5), "roc_auc"),
        (SVC(gamma=1e4), "C", [0.01, 1, 100], (301, 5), "accuracy"),
        (LogisticRegression(), "C", [1, 1e3, 1e6], (90, 200), "neg_log_loss"),
        (Lasso(), "alpha", [0.1, 1e-3, 1e-4], (60, 200), "r2"),
    ],
)
def test_candidates_that_the_tolerance_leaves_open_score_as_refits(
    model, name, values, shape, scoring
):
    y = np.arange(shape[0]) % 2
    X = np.random.default_rng(0).normal(size=shape) + y[:, None] / 2
    options = {"param_name": name, "param_range": values, "cv": 3, "scoring": scoring}
    want = sklearn.model_selection.validation_curve(model, X, y, **options)
    assert_allclose(ms.validation_curve(model, X, y, **options)[1], want[1], rtol=1e-3)
