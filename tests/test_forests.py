import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1

import fastml.ensemble
from fastml.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from fastml.tree import DecisionTreeRegressor

X, LABELS = make_classification(1500, 10, n_informative=6, n_classes=3, random_state=0)


@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_as_accurate_as_scikit_learn_in_half_the_space(kind, task):
    data, y = (X, LABELS) if task == "Classifier" else make_friedman1(1500, random_state=0)
    ours, theirs = (
        getattr(package, kind + task)(30, random_state=0).fit(data[:900], y[:900])
        for package in (fastml.ensemble, sklearn.ensemble)
    )
    assert ours.score(data[900:], y[900:]) > theirs.score(data[900:], y[900:]) - 0.03
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 2


@pytest.mark.parametrize("container", [np.asarray, np.float32, sp.csr_array])
def test_a_forest_is_the_mean_of_its_trees(container):
    rows = container(X)
    forest = RandomForestClassifier(7, min_samples_leaf=2, random_state=0).fit(rows, LABELS)
    shares = forest.predict_proba(rows)
    assert_allclose(shares, np.mean([tree.predict_proba(rows) for tree in forest], axis=0))
    assert_array_equal(forest.predict_proba(rows[3:4]), shares[3:4])
    assert_array_equal(forest.apply(rows)[:, 2], forest[2].apply(rows))
    paths, starts = forest.decision_path(rows)
    assert (paths[:, starts[2] : starts[3]] != forest[2].decision_path(rows)).nnz == 0


def test_each_tree_is_that_of_its_sample():
    weights = np.arange(len(X)) % 3
    forest = RandomForestClassifier(3, max_samples=0.5, random_state=0).fit(X, LABELS, weights)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert_allclose(np.bincount(rows % 3), [0, 250, 500], rtol=0.15)
        again = clone(tree).fit(X, LABELS, np.bincount(rows, minlength=len(X)))
        assert_array_equal(again.tree_.threshold, tree.tree_.threshold)


def test_out_of_bag_predictions():
    gappy, y = np.where(X > 2.5, np.nan, X), X[:, :2]
    forest = RandomForestRegressor(30, oob_score=True, max_depth=4, random_state=0).fit(gappy, y)
    unseen = np.array([np.bincount(rows, None, len(X)) == 0 for rows in forest.estimators_samples_])
    sums = np.einsum("tr,tro->ro", unseen, [tree.predict(gappy) for tree in forest])
    assert_allclose(forest.oob_prediction_, sums / unseen.sum(axis=0)[:, None])
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        few = RandomForestClassifier(2, oob_score=lambda y, _: len(y)).fit(X, LABELS)
    assert few.oob_score_ == few.oob_decision_function_.any(axis=1).sum() < len(X)


def test_warm_start_equals_one_fit():
    forest = ExtraTreesClassifier(3, warm_start=True, random_state=0).fit(X[::2], LABELS[::2])
    forest.predict(X)
    forest.set_params(n_estimators=6).fit(X[::2], LABELS[::2])
    whole = ExtraTreesClassifier(6, random_state=0).fit(X[::2], LABELS[::2])
    assert_array_equal(forest.predict_proba(X), whole.predict_proba(X))
    with pytest.warns(UserWarning, match="adds no tree"):
        forest.fit(X, LABELS)
    with pytest.raises(ValueError, match="not in the classes"):
        forest.set_params(n_estimators=7).fit(X, LABELS + 1)
    forest.estimators_.pop()
    assert_allclose(forest.predict_proba(X), np.mean([t.predict_proba(X) for t in forest], axis=0))


@pytest.mark.parametrize("preset, error", [("balanced", 0.05), ("balanced_subsample", 1e-12)])
def test_balanced_classes(preset, error):
    forest = RandomForestClassifier(2, class_weight=preset, random_state=0).fit(X, X[:, 0] > 2)
    assert_allclose([tree.tree_.value[0, 0] for tree in forest], 0.5, atol=error)


def test_trees_of_a_forest_on_a_frame_take_that_frame():
    frame = pd.DataFrame({"kind": np.array(["a", "b", None])[LABELS], "x": X[:, 0]})
    forest = RandomForestClassifier(5, max_features=2, random_state=0).fit(frame, LABELS)
    assert forest.score(frame, LABELS) == forest[0].score(frame, LABELS) == 1
    assert_array_equal(forest.feature_importances_, [1, 0])


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_empty_sparse_columns_change_no_split_and_take_no_memory(splitter):
    X = sp.random_array((200, 8), density=0.5, rng=0, format="csr")
    y, signs = X @ np.arange(-4, 4), np.zeros((8, 100_000), np.int8)
    signs[:, 0] = [-1, 0, 0, 0, 0, 0, 1, -1]
    hashed = sp.csr_array((X.data, X.indices * 100_000, X.indptr), (200, signs.size))
    wide, narrow = (
        DecisionTreeRegressor(
            splitter=splitter, max_features=0.5, monotonic_cst=constraints, random_state=0
        ).fit(rows, y)
        for rows, constraints in ((hashed, signs.ravel()), (X, signs[:, 0]))
    )
    assert_array_equal(wide.predict(hashed), narrow.predict(X))
    vast = sp.csr_array((X.data, X.indices * 10**7, X.indptr), (200, 10**8))
    assert RandomForestRegressor(2, random_state=0).fit(vast, y).score(vast, y) > 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_signed_zeros_and_neighbours_of_thresholds_take_the_right_side(dtype):
    X, y = np.array([[-3], [-1], [1], [3]], dtype), np.array([-1.5, -0.5, 0.5, 1.5])
    forest = RandomForestRegressor(4, bootstrap=False).fit(X, y)
    cuts = np.array([-2, -0.0, 0.0, 2], dtype)
    rows = np.r_[cuts, np.nextafter(cuts, dtype(9)), np.nextafter(cuts, dtype(-9))]
    expected = y[np.searchsorted([-2, 0, 2], rows)]
    assert_array_equal(forest.predict(rows[:, None]), expected)
    assert_array_equal(forest.predict(np.append(rows, dtype("nan"))[:, None])[:-1], expected)
