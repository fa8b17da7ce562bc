import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import feature_selection as peer
from sklearn import linear_model as peer_models
from sklearn import semi_supervised as peer_semi
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from fastml.feature_selection import SequentialFeatureSelector, _sequential, mutual_info_classif
from fastml.linear_model import Lasso, LinearRegression, Ridge
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.reference import feature_selection as reference
from fastml.reference.self_training import self_train
from fastml.semi_supervised import SelfTrainingClassifier

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 4))
def test_mutual_information_matches_the_reference(seed, k):
    rng = np.random.default_rng(seed)
    y = np.arange(45) % 3
    X = np.c_[rng.normal(y), rng.integers(-1, 2 + y), rng.lognormal(0, 3, 45) * (1 + y)]
    want = [
        reference.neighbour_information(X[:, 0], y, k),
        reference.information_gain(X[:, 1], y),
        reference.neighbour_information(X[:, 2], y, k),
    ]
    got = mutual_info_classif(X, y, discrete_features=[1], n_neighbors=k, random_state=0)
    assert_allclose(got, want, atol=1e-12)


def test_mutual_information_is_scikit_learns_and_ignores_offsets(small_blocks):
    X, y = load_digits(return_X_y=True)
    X, y = X[:400, :20], np.r_[y[:399], 11]
    want = peer.mutual_info_classif(X, y, random_state=0)
    assert_allclose(mutual_info_classif(X, y, random_state=0), want, atol=1e-3)
    assert_allclose(mutual_info_classif(X + 1.7e9, y, random_state=0), want, atol=1e-3)
    counts = sp.csr_array(X)
    assert_allclose(mutual_info_classif(counts, y), peer.mutual_info_classif(counts, y), atol=1e-12)
    with pytest.raises(ValueError, match="discrete_features"):
        mutual_info_classif(X, y, discrete_features=[20])


def regression(seed, n=60, d=6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) + 2
    return X, X @ rng.normal(size=d) + rng.normal(size=n)


@settings(max_examples=12)
@given(
    seeds,
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 30]),
    st.sampled_from([None, "neg_mean_squared_error", "neg_root_mean_squared_error"]),
)
def test_updates_choose_as_refits_do(seed, forward, intercept, alpha, scoring):
    X, y = regression(seed)
    model = Ridge(alpha) if alpha else LinearRegression()
    model.set_params(fit_intercept=intercept)

    def score(columns):
        return cross_val_score(model, X[:, columns], y, cv=3, scoring=scoring).mean()

    direction = "forward" if forward else "backward"
    selector = SequentialFeatureSelector(model, direction=direction, scoring=scoring, cv=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(_sequential, "cross_val_score")  # no refit may be needed
        selector.fit(X, y)
    assert selector.get_support(True).tolist() == reference.sequential_selection(
        score, 6, 3, forward
    )


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_constant_collinear_and_offset_columns(direction):
    X, y = regression(1, 200, 4)
    y = X @ [2, 1, -1, 1] + np.random.default_rng(0).normal(0, 0.01, 200)
    hard = np.c_[X[:, 0] + 1.7e9, X[:, 1:] * [1e-8, 1, 1e8], np.ones(200), X[:, 2]]
    selector = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=4, direction=direction
    )
    support = selector.fit(hard, y).support_
    assert support[[0, 1, 3]].all() and support[2] != support[5]


@pytest.mark.parametrize("options", [{"tol": 0.02}, {"tol": -0.02, "direction": "backward"}])
def test_stopping_by_tolerance_is_scikit_learns(options):
    X, y = regression(2)
    theirs = peer.SequentialFeatureSelector(peer_models.LinearRegression(), **options).fit(X, y)
    for container in (X, sp.csr_array(X)):
        ours = SequentialFeatureSelector(LinearRegression(), **options).fit(container, y)
        assert_array_equal(ours.support_, theirs.support_)


def test_a_duration_between_two_timestamps_is_found():
    noise = np.random.default_rng(0).normal(size=(90, 4))
    start, duration = 1.7e9 + 1e8 * noise[:, 0], noise[:, 1:].sum(axis=1)
    X, y = np.c_[start, start + duration, noise[:, 1:]], 9 * noise[:, 0] + duration
    selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=3).fit(X, y)
    assert selector.support_[:2].all()


def test_any_estimator_is_refitted_with_groups():
    X, y = load_iris(return_X_y=True)
    groups = np.arange(150) % 5
    ours = SequentialFeatureSelector(GaussianNB(), cv=GroupKFold(5)).fit(X, y, groups)
    splits = list(GroupKFold(5).split(X, y, groups))
    theirs = peer.SequentialFeatureSelector(GaussianNB(), cv=splits).fit(X, y)
    assert_array_equal(ours.transform(X), theirs.transform(X))


def test_scikit_learns_selectors_take_fastmls_parts():
    X, y = load_iris(return_X_y=True)
    assert peer.SelectKBest(mutual_info_classif, k=2).fit(X, y).get_support(True).tolist() == [2, 3]
    assert peer.SelectFromModel(Lasso(0.1)).fit(X, y).get_support(True).tolist() == [2]


def partly_labelled(seed):
    X, y = load_iris(return_X_y=True)
    rng = np.random.default_rng(seed)
    return X + rng.normal(0, 0.8, X.shape), np.where(np.arange(150) % 8 == 0, y, -1)


@given(seeds, st.sampled_from([None, 7]), st.integers(0, 4))
def test_self_training_matches_the_reference(seed, k_best, rounds):
    X, y = partly_labelled(seed)

    def learner(labels):
        rows = sorted(labels)
        return GaussianNB().fit(X[rows], [labels[row] for row in rows]).predict_proba(X)

    options = {"criterion": "k_best", "k_best": k_best} if k_best else {"threshold": 0.9}
    model = SelfTrainingClassifier(GaussianNB(), max_iter=rounds, **options).fit(X, y)
    want = self_train(learner, {i: y[i] for i in np.flatnonzero(y >= 0)}, 0.9, k_best, rounds)
    assert model.transduction_.tolist() == [want.get(i, -1) for i in range(150)]


@pytest.mark.parametrize("options", [{}, {"max_iter": 1}, {"threshold": 0.1}])
def test_self_training_is_scikit_learns(options):
    X, y = partly_labelled(0)
    X = pd.DataFrame(X, columns=list("abcd"))
    ours = SelfTrainingClassifier(GaussianNB(), **options).fit(X, y)
    theirs = peer_semi.SelfTrainingClassifier(GaussianNB(), **options).fit(X, y)
    for name in ("transduction_", "labeled_iter_", "n_iter_", "termination_condition_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_self_training_on_text_with_string_labels():
    texts = ["good fine", "bad poor", "good good fine", "poor bad bad"]
    model = SelfTrainingClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert model.fit(texts, ["up", "down", -1, -1]).transduction_.tolist() == ["up", "down"] * 2
    with pytest.raises(ValueError, match="string '-1'"):
        model.fit(texts, np.array(["up", "down", -1, -1]))


@pytest.mark.parametrize(
    "dtypes", [float, np.float32, int, {"a": int, "b": float, "c": np.float32}]
)
def test_chosen_columns_keep_their_types(dtypes):
    X, y = regression(0, d=3)
    frame = pd.DataFrame(10 * X, columns=list("abc")).astype(dtypes)
    for table in (frame, frame.to_numpy()):
        ours, theirs = (
            cls(Ridge(), n_features_to_select=2).fit(table, y)
            for cls in (SequentialFeatureSelector, peer.SequentialFeatureSelector)
        )
        chosen = ours.transform(table)
        assert_array_equal(chosen, theirs.transform(table), strict=True)
        assert_array_equal(ours.inverse_transform(chosen), theirs.inverse_transform(chosen))
        got, want = (m.set_output(transform="pandas").transform(table) for m in (ours, theirs))
        pd.testing.assert_frame_equal(got, want)


def test_self_training_needs_probabilities_only_for_unlabelled_rows():
    X, y = load_iris(return_X_y=True)
    model = SelfTrainingClassifier(peer_models.RidgeClassifier())
    assert not hasattr(model.fit(X, y), "predict_proba")
    with pytest.raises(ValueError, match="predict_proba"):
        model.fit(X, np.r_[-1, y[1:]])
    with pytest.warns(UserWarning, match="k_best"):
        SelfTrainingClassifier(GaussianNB(), criterion="k_best").fit(X, np.r_[-1, y[1:]])
