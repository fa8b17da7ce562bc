import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from fastml.reference import adaboost
from fastml.reference.split_search import Sample, grow
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

seeds, rates = st.integers(0, 2**32 - 1), st.sampled_from([0.3, 1.0])


def problem(seed, n_rows, n_features=3):
    rng = np.random.default_rng(seed)
    X = rng.integers(-(2**16), 2**16, (n_rows, n_features)) / 2**15
    return X, X.sum(axis=1) + rng.normal(size=n_rows) / 2, rng.uniform(0.5, 2, n_rows)


def twin_stump(X, y, weights, criterion):
    stump = grow(list(map(Sample, X, y[:, None], weights)), criterion, max_depth=1)
    return lambda x: stump.predict(x)[0]


def assert_same_rounds(model, rounds):
    assert len(model) == len(rounds)
    assert_allclose(model.estimator_weights_[: len(rounds)], [own.weight for own in rounds])
    assert_allclose(model.estimator_errors_[: len(rounds)], [own.error for own in rounds])


@settings(max_examples=10)
@given(seeds, rates, st.sampled_from([[0], [-1, 1]]))
def test_samme_equals_its_twin(seed, rate, edges):
    X, target, weights = problem(seed, 40)
    y = np.digitize(target, edges)
    rounds = adaboost.samme(lambda w: twin_stump(X, y, w, "gini"), X, y, weights, 5, rate)
    model = AdaBoostClassifier(n_estimators=5, learning_rate=rate).fit(X, y, weights)
    assert_same_rounds(model, rounds)
    assert_array_equal(model.predict(X), [adaboost.vote(rounds, x) for x in X])


@settings(max_examples=10)
@given(seeds, rates, st.sampled_from(list(adaboost.LOSSES)))
def test_r2_equals_its_twin(seed, rate, loss):
    X, y, weights = problem(seed, 40, n_features=1)
    random = np.random.RandomState(seed)

    def learn(weights):
        random.randint(2**31 - 1)  # the learner's seed
        counts = np.bincount(random.choice(40, 40, p=weights), minlength=40)
        return twin_stump(X, y, counts, "squared_error")

    rounds = adaboost.r2(learn, X, y, weights, 5, rate, loss)
    model = AdaBoostRegressor(
        DecisionTreeRegressor(max_depth=1), n_estimators=5, learning_rate=rate, loss=loss,
        random_state=seed,
    ).fit(X, y, weights)  # fmt: skip
    assert_same_rounds(model, rounds)
    assert_allclose(model.predict(X), [adaboost.weighted_median(rounds, x) for x in X])


@pytest.mark.parametrize("package", ["fastml", "sklearn"])
@pytest.mark.parametrize("edges", [[0], [-1, 0, 1], None])
def test_every_stage_is_scikit_learns(package, edges):
    X, y, weights = problem(0, 1000)
    limits = {"max_depth": 2, "min_samples_leaf": 30}
    if edges:
        y, task = np.array(list("abcd"))[np.digitize(y, edges)], "Classifier"
        cls, own, method = AdaBoostClassifier, DecisionTreeClassifier, "predict_proba"
    else:
        cls, own, method, task = AdaBoostRegressor, DecisionTreeRegressor, "predict", "Regressor"
    peer_tree = getattr(sklearn.tree, f"DecisionTree{task}")(**limits)
    ours = cls(own(**limits) if package == "fastml" else peer_tree, n_estimators=8, random_state=0)
    theirs = getattr(sklearn.ensemble, cls.__name__)(peer_tree, n_estimators=8, random_state=0)
    stages = [list(getattr(m.fit(X, y, weights), f"staged_{method}")(X)) for m in (ours, theirs)]
    assert_allclose(*stages, atol=1e-12)
    assert_array_equal(getattr(ours, method)(X), stages[0][-1])
    assert_allclose(list(ours.staged_score(X, y)), list(theirs.staged_score(X, y)))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("rate", [5, 30, 1e4])
def test_weights_never_become_nan(rate):
    X, y, _ = problem(1, 150)
    labels = np.random.default_rng(0).integers(0, 3, 150)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), learning_rate=rate)
    assert_allclose(model.fit(X, labels).predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.feature_importances_).all()
    assert np.isfinite(AdaBoostRegressor(learning_rate=rate).fit(X, y).predict(X)).all()


def test_boosting_ends_on_a_perfect_or_a_useless_learner():
    frame = pd.DataFrame({"kind": ["a", "b", None, "c"]})
    model = AdaBoostClassifier(n_estimators=3).fit(frame, [0, 1, 0, 1])
    assert model.estimator_weights_.tolist() == [1, 0, 0]
    assert model.predict(frame).tolist() == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="worse than random"):
        AdaBoostClassifier().fit([[0], [0]], [0, 1])
