"""The interface is scikit-learn's, for its estimators and for ours."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn import linear_model as foreign
from sklearn import model_selection as theirs
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import fbeta_score, get_scorer, make_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler

import fastml
from fastml import metrics
from fastml import model_selection as ours
from fastml._runtime.config import thread_count
from fastml.cluster import KMeans
from fastml.linear_model import LogisticRegression, Ridge
from fastml.metrics._scorers import _NAMED
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.neighbors import KNeighborsClassifier
from fastml.preprocessing import StandardScaler
from fastml.svm import SVC
from tests.test_selection import problem

X, y = problem(SVC(), n=90)
_, target = problem(Ridge(), n=90)
WEIGHTS, GROUPS = np.arange(90) % 4 + 0.5, np.arange(90) % 9
KS = {"n_neighbors": [1, 4, 9]}
FUNCTIONS = ["cross_validate", "cross_val_score", "cross_val_predict"]


def assert_same(got, want):
    assert list(got) == list(want)
    for name, values in want.items():
        if name.startswith("param"):
            assert repr(got[name]) == repr(values)
        elif not name.endswith("_time"):
            assert_allclose(got[name], values, atol=1e-7, err_msg=name)


def both_searches(*arguments, data=(X, y), fit=None, kind="GridSearchCV", **options):
    got, want = (
        getattr(m, kind)(*arguments, **options).fit(*data, **fit or {}) for m in (ours, theirs)
    )
    assert_same(got.cv_results_, want.cv_results_)
    for name in ("best_index_", "best_params_", "n_splits_", "multimetric_", "scorer_"):
        assert repr(getattr(got, name, None)) == repr(getattr(want, name, None))
    return got, want


@pytest.mark.parametrize("name", [*FUNCTIONS, "validation_curve", "learning_curve"])
def test_signatures(name):
    def listed(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(one.name, one.kind, repr(one.default)) for one in parameters]

    assert listed(ours) == listed(theirs)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("name", [name for name in _NAMED if "samples" not in name])
def test_named_scorers_are_scikit_learns(name):
    model = LogisticRegression().fit(X[:60], y[:60], WEIGHTS[:60])
    search = ours.GridSearchCV(
        LogisticRegression(), {}, scoring=name, cv=[(range(60), range(60, 90))]
    )
    weights = {} if name.endswith("_score") or "ovo" in name else {"sample_weight": WEIGHTS}
    model = model if weights else model.fit(X[:60], y[:60])
    want = get_scorer(name)(model, X[60:], y[60:], **{k: w[60:] for k, w in weights.items()})
    assert search.fit(X, y, **weights).best_score_ == pytest.approx(want)
    assert search.score(X, y) == pytest.approx(get_scorer(name)(search, X, y))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (y + 1, ["roc_auc", "average_precision", "neg_log_loss", "f1"]),  # 1 is the first class
        (np.array(["no", "yes"])[y], ["roc_auc", "neg_log_loss"]),
        (y + (X[:, 0] > 0), [name for name in _NAMED if name.startswith("roc_auc_")]),
        (np.c_[y, X[:, :2] > 0], ["roc_auc", "average_precision", "f1_samples"]),
    ],
)
def test_named_scorers_read_the_right_columns(labels, names):
    for model in [KNeighborsClassifier(), LogisticRegression()][: 3 - labels.ndim]:
        model.fit(X, labels)
        for name in names:
            want = get_scorer(name)(model, X, labels)
            assert _NAMED[name](model, X, labels) == pytest.approx(want), name


def test_a_metric_is_no_scorer():
    with pytest.raises(ValueError, match="make_scorer"):
        ours.cross_val_score(Ridge(), X, target, scoring=metrics.r2_score)


def test_a_candidates_n_jobs_adds_no_threads():
    def threads(model, X, y):
        with model._threads():
            return thread_count()

    with fastml.config_context(n_threads=2):
        assert (
            ours.cross_val_score(KNeighborsClassifier(n_jobs=7), X, y, scoring=threads).max() <= 2
        )


def test_any_two_labels_in_each_column_make_a_multilabel_target():
    model, labels = OneVsRestClassifier(GaussianNB()), np.c_[y, X[:, 0] > 0]
    got, want = (
        ours.cross_val_predict(model, X, each, method="predict_proba")
        for each in (labels + 1, labels)
    )
    assert_array_equal(got, want)


@pytest.mark.parametrize(
    "options",
    [
        {"return_train_score": True},
        {"scoring": ["f1", "roc_auc", "balanced_accuracy"], "refit": "roc_auc"},
        {"scoring": {"f2": make_scorer(fbeta_score, beta=2), "own": None}, "refit": False},
        {"scoring": lambda m, X, y: {"k": m.n_neighbors, "s": m.score(X[:9], y[:9])}, "refit": "s"},
        {"refit": lambda results: 1, "n_jobs": 1},
    ],
)
def test_results(options):
    grids = [KS, {"weights": ["distance"], "p": [1, 1.5]}]
    got, want = both_searches(KNeighborsClassifier(), grids, **options)
    if got.refit:
        assert got.score(X, y) == want.score(X, y)


def test_random_candidates_weights_and_groups():
    both_searches(
        Ridge(), {"alpha": loguniform(0.1, 100)}, kind="RandomizedSearchCV", random_state=0,
        cv=theirs.GroupKFold(3), data=(X, target), fit={"groups": GROUPS, "sample_weight": WEIGHTS},
    )  # fmt: skip


def test_a_scorer_without_weights_is_named():
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        both_searches(
            Ridge(), {}, data=(X, target), fit={"sample_weight": WEIGHTS}, refit=False,
            scoring=["neg_max_error", "explained_variance"],
        )  # fmt: skip


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight="fitting")
        both_searches(
            model, {"alpha": [1, 9, 99]}, cv=theirs.GroupKFold(3), data=(X, target),
            scoring=get_scorer("r2").set_score_request(sample_weight="judging"),
            fit={"groups": GROUPS, "fitting": WEIGHTS, "judging": WEIGHTS[::-1]},
        )  # fmt: skip


def test_other_libraries_estimators():
    pipeline = make_pipeline(StandardScaler(), foreign.Ridge(copy_X=False))
    fit = {"ridge__sample_weight": WEIGHTS}
    with sklearn.utils.parallel.joblib.parallel_config("threading"):
        both_searches(pipeline, {"ridge__alpha": [1, 9]}, data=(X, target), fit=fit, n_jobs=2)


def test_a_step_that_writes_into_its_input():
    pipeline = make_pipeline(MinMaxScaler(copy=False), Ridge())
    both_searches(
        pipeline, {"ridge__alpha": [1, 2, 3]}, data=(X.copy(), target), refit=False,
        scoring=lambda model, X, y: model.score(X, y),
    )  # fmt: skip


def test_last_steps_of_several_kinds_on_frames():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grid = [{"model": [GaussianNB(), LogisticRegression()]}, {"model__C": [1, 5]}]
    for frame in (pd.DataFrame(X).add_prefix("x"), pl.DataFrame(X)):
        labels = np.array(["no", "yes"])[y].tolist()
        got, want = both_searches(pipeline, grid, data=(frame, labels))
        assert_array_equal(got.feature_names_in_, want.feature_names_in_)


def test_texts_precomputed_kernels_and_no_targets():
    texts = [" ".join(f"w{round(v)}x{j}" for j, v in enumerate(row)) for row in X]
    bayes = make_pipeline(CountVectorizer(), MultinomialNB())
    both_searches(bayes, {"multinomialnb__alpha": [0.1, 1]}, data=(texts, y))
    both_searches(SVC(kernel="precomputed"), {"C": [0.1, 1]}, data=(X @ X.T, y))
    both_searches(KMeans(random_state=0), {"n_clusters": [2, 3]}, data=(X,))


@pytest.mark.filterwarnings("ignore:One or more", "ignore:Scoring failed")
def test_failures():
    with pytest.warns(FitFailedWarning, match="5 fits failed out of a total of 15"):
        got, _ = both_searches(Ridge(), {"alpha": [1, -1, 3]}, data=(X, target))
    assert got.cv_results_["rank_test_score"][1] == 3
    both_searches(KNeighborsClassifier(), {"n_neighbors": [3, 80]}, error_score=-1)
    with pytest.warns(FitFailedWarning):
        both_searches(SVC(), {"C": [1, 2]}, data=(X, np.arange(90) < 9), cv=theirs.KFold(3))
    with pytest.raises(ValueError, match="'alpha' parameter"):
        ours.GridSearchCV(Ridge(), {"alpha": [1, -1]}, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        ours.cross_val_score(Ridge(-1), X, y)
    with pytest.raises(ValueError, match="Invalid parameter 'beta'"):
        ours.GridSearchCV(Ridge(), {"beta": [1]}).fit(X, y)
    with pytest.raises(ValueError, match="refit must be"):
        ours.GridSearchCV(Ridge(), {}, scoring=["r2"]).fit(X, y)


def test_callbacks_are_served():
    monitor = ScoringMonitor(scoring="accuracy")
    search = ours.GridSearchCV(KNeighborsClassifier(), KS).set_callbacks(monitor).fit(X, y)
    assert search.best_params_ == theirs.GridSearchCV(search.estimator, KS).fit(X, y).best_params_


def test_a_search_nests_and_pickles():
    search = ours.GridSearchCV(KNeighborsClassifier(), KS, scoring="f1", cv=2)
    assert_allclose(ours.cross_val_score(search, X, y), theirs.cross_val_score(search, X, y))
    assert pickle.loads(pickle.dumps(search.fit(X, y))).score(X, y) == search.score(X, y)


def test_leave_one_out():
    options = {"cv": theirs.LeaveOneOut(), "scoring": "neg_mean_squared_error"}
    got, want = (m.cross_val_score(Ridge(), X[:40], target[:40], **options) for m in (ours, theirs))
    assert_allclose(got, want)


def test_cross_validate():
    options = {"scoring": ("r2", "neg_max_error"), "return_train_score": True}
    options |= {"params": {"sample_weight": WEIGHTS}, "return_estimator": True}
    got, want = (
        m.cross_validate(Ridge(), X, target, return_indices=True, **options) for m in (ours, theirs)
    )
    assert_allclose(got.pop("estimator")[2].coef_, want.pop("estimator")[2].coef_)
    assert_array_equal(got.pop("indices")["train"], want.pop("indices")["train"])
    assert_same(got, want)


@pytest.mark.filterwarnings("ignore:Number of classes")
@pytest.mark.parametrize(
    ("model", "method", "labels"),
    [
        (Ridge(), "predict", np.c_[target, -target]),
        (SVC(tol=1e-8), "decision_function", np.array(["b", "a"])[y]),
        (GaussianNB(), "predict_log_proba", np.r_[-1, y[1:]] % 5),
        (KNeighborsClassifier(), "predict_proba", np.c_[np.r_[-1, y[1:]], GROUPS]),
    ],
)
def test_cross_val_predict(model, method, labels):
    options = {"method": method, "cv": theirs.KFold(3, shuffle=True, random_state=0)}
    got, want = (m.cross_val_predict(model, X, labels, **options) for m in (ours, theirs))
    assert_allclose(*(np.hstack(found) for found in (got, want)), atol=1e-6)
    with pytest.raises(ValueError, match="partitions"):
        ours.cross_val_predict(model, sp.csr_array(X), labels, cv=theirs.ShuffleSplit())


@pytest.mark.parametrize("incremental", [False, True])
def test_learning_curve(incremental):
    options = {"shuffle": True, "random_state": 0, "train_sizes": [0.3, 0.5, 1.0], "cv": 3}
    options |= {"exploit_incremental_learning": incremental, "return_times": True}
    got, want = (m.learning_curve(GaussianNB(), X, y, **options) for m in (ours, theirs))
    assert [part.shape for part in got] == [part.shape for part in want]
    for own, other in zip(got[:3], want[:3], strict=True):
        assert_allclose(own, other)
    with pytest.raises(ValueError, match="train_sizes"):
        ours.learning_curve(GaussianNB(), X, y, train_sizes=[10, 90])


def test_a_frozen_step_is_left_as_the_user_made_it():
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    frozen = FrozenEstimator(KMeans(2).fit(X))
    ours.cross_val_score(make_pipeline(frozen, LogisticRegression()), X, y)
    assert frozen.random_state is None and frozen.estimator.random_state is None
