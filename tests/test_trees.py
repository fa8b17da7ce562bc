import dataclasses
import io
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text


def table(n_rows=3000):
    """Continuous, few-valued and mostly constant columns, all exact in float32."""
    rng = np.random.default_rng(0)
    X = rng.integers(-(2**20), 2**20, (n_rows, 8)) / 2**19
    X[:, 2], X[:, 3], X[:, 4] = X[:, 2].round(), X[:, 3] > 1.7, X[:, 4] * (abs(X[:, 4]) > 1.8)
    target = X[:, 0] * X[:, 1] + X[:, 2:5].sum(axis=1) + rng.normal(size=n_rows)
    return X, np.exp(target / 4), rng.uniform(0.5, 2, n_rows)


def both(name, **params):
    return [getattr(package, name)(**params) for package in (fastml.tree, sklearn.tree)]


LIMITS = [
    {"max_depth": 7, "min_samples_leaf": 25},
    {"max_leaf_nodes": 20, "min_samples_split": 0.05, "min_samples_leaf": 10},
    {"min_weight_fraction_leaf": 0.02},
    {"min_impurity_decrease": 0.002, "min_samples_leaf": 10},
    {"ccp_alpha": 0.002, "min_samples_leaf": 10},
    {"monotonic_cst": [0, 0, 1, 1, -1, 0, 0, 0], "max_depth": 5, "min_samples_leaf": 20},
]


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_same_tree_as_scikit_learn(criterion, limits):
    X, y, weights = table()
    X[::7, 1] = np.nan
    classify = criterion in ("gini", "entropy")
    if classify:
        y = np.digitize(y, [1] if "monotonic_cst" in limits else [0.7, 1, 1.5])
    name = "DecisionTreeClassifier" if classify else "DecisionTreeRegressor"
    ours, theirs = (m.fit(X, y, weights) for m in both(name, criterion=criterion, **limits))
    method = "predict_proba" if classify else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_node_arrays_and_paths_are_scikit_learns(criterion):
    X, y, weights = table(600)
    y = np.column_stack([y, X[:, 5] + y])
    models = both("DecisionTreeRegressor", criterion=criterion, max_depth=3, min_samples_leaf=20)
    ours, theirs = (model.fit(X, y, weights) for model in models)
    arrays = "children_left children_right feature threshold impurity value n_node_samples"
    for name in (*arrays.split(), "weighted_n_node_samples", "missing_go_to_left", "max_depth"):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    path, peer_path = (model.cost_complexity_pruning_path(X, y, weights) for model in models)
    assert_allclose(path.ccp_alphas, peer_path.ccp_alphas)
    assert_allclose(path.impurities, peer_path.impurities)


@pytest.mark.parametrize("n_classes", [2, 7, 0])
def test_deep_splits_of_a_large_table_are_exact(n_classes):
    X, y, weights = table(70_000)
    X[:, 0] = np.random.default_rng(1).permutation(len(X)) / 2**15 * np.sign(X[:, 0])
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    y = (3 * y).astype(int) % n_classes if n_classes else y
    model, stump = both(name, max_depth=1)
    tree = model.set_params(max_depth=None).fit(X, y, weights).tree_
    paths = model.decision_path(X).tocsc()
    splits = np.flatnonzero((tree.children_right >= 0) & (tree.n_node_samples > 30))
    for node in splits[:: len(splits) // 40]:
        rows = paths[:, [node]].indices
        peer = stump.fit(X[rows], y[rows], weights[rows]).tree_
        sides = [node + 1, tree.children_right[node]]
        loss = tree.impurity[sides] @ tree.weighted_n_node_samples[sides]
        assert loss == pytest.approx(peer.impurity[1:] @ peer.weighted_n_node_samples[1:], abs=1e-7)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_threads_and_sparse_storage_change_nothing(splitter):
    X, y, weights = table()
    model = DecisionTreeRegressor(splitter=splitter, max_features=5, random_state=0)
    with fastml.config_context(n_threads=1):
        want = model.fit(X, y, weights).tree_
    with fastml.config_context(n_threads=4):
        for container in (np.asarray, sp.csc_array):
            got = model.fit(container(X), y, weights).tree_
            assert_array_equal(got.feature, want.feature)
            assert_array_equal(got.threshold, want.threshold)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_monotonic_predictions(criterion, splitter):
    X, y, _ = table(400)
    model = DecisionTreeRegressor(
        criterion=criterion, splitter=splitter, monotonic_cst=[1, -1, 0], random_state=0
    ).fit(X[:, :3], y)
    for step in ([0.3, 0, 0], [0, -0.3, 0]):
        assert (model.predict(X[:, :3] + step) >= model.predict(X[:, :3])).all()


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(
    "x_base, x_step, y_base, y_step, weight",
    [(1.7e9, 1, 0, 1e-9, 1), (0, 1e-12, 1e9, 1e-3, 1e-200), (1, 2**-52, 0, 1e200, 1e300)],
)
def test_extreme_scales(splitter, x_base, x_step, y_base, y_step, weight):
    X, y = x_base + x_step * np.arange(600.0)[:, None], y_base + y_step * (np.arange(600) // 150)
    model = DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X, y, np.full(600, weight))
    assert_array_equal(model.predict(X), y)
    assert splitter == "random" or model.get_n_leaves() == 4


def test_a_huge_target_does_not_hide_the_others():
    X, y = [[0], [1], [2]], [1, 2, 1e200]
    assert DecisionTreeRegressor().fit(X, y).predict(X).tolist() == y


def test_values_that_differ_only_in_their_last_bits_beside_an_outlier():
    x = np.append(1 + np.random.default_rng(0).permutation(2000) * 2.0**-52, -1e300)
    y = x > 1 + 700 * 2.0**-52
    assert DecisionTreeClassifier(max_depth=1).fit(x[:, None], y).score(x[:, None], y) == 1


def test_ten_thousand_levels():
    X, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() == 10_000
    assert_array_equal(model.predict(X), y)
    assert "truncated branch of depth 9990" in export_text(model)


def test_class_weights_of_several_outputs_multiply():
    X, y, _ = table(300)
    y = np.column_stack([y > 1, np.digitize(y, [0.7, 1.4])])
    weighted = DecisionTreeClassifier(
        max_depth=3, class_weight=[{0: 2, 1: 1}, {2: 5}], random_state=0
    )
    weights = np.where(y[:, 0], 1, 2) * np.where(y[:, 1] == 2, 5, 1)
    plain = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y, weights)
    assert_allclose(weighted.fit(X, y).tree_.value, plain.tree_.value)
    assert [shares.shape[1] for shares in plain.predict_proba(X)] == [2, 3]


def test_a_broken_tree_cannot_be_made():
    tree = DecisionTreeRegressor(max_depth=2).fit(*table(50)).tree_
    for change in (
        {"feature": tree.feature + 8},
        {"children_right": np.where(tree.children_right > 0, 1, -1)},
        {"leaf_value": tree.leaf_value[1:]},
        {"flags": tree.flags | 2},
    ):
        with pytest.raises(ValueError, match="do not describe a tree"):
            dataclasses.replace(tree, **change)


WEATHER = {
    "outlook": [
        "sun",
        "sun",
        "cloud",
        "rain",
        "rain",
        "rain",
        "cloud",
        "sun",
        "sun",
        "rain",
        "sun",
    ],
    "wind": [0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1],
}
PLAYS = [0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        lambda data: pd.DataFrame(data).astype({"outlook": object}),
        lambda data: pd.DataFrame(data).astype({"outlook": "category"}),
        pl.DataFrame,
        lambda data: pl.DataFrame(data).cast({"outlook": pl.Categorical}),
    ],
)
def test_frames_bring_their_categories(frame):
    model = DecisionTreeClassifier(criterion="entropy", categorical_split="multiway")
    model.fit(frame(WEATHER), PLAYS)
    assert model.categories_[0].tolist() == ["cloud", "rain", "sun"]
    assert export_text(model, feature_names=list(WEATHER)).splitlines()[::2] == [
        "|--- outlook = cloud",
        "|--- outlook = rain",
        "|   |   |--- class: 1",
        "|   |   |--- class: 0",
        "|   |--- class: 0",
    ]
    assert model.get_depth() == 2
    # Codes follow the fitted categories; unseen ones and gaps take the largest branch.
    rows = frame({"outlook": ["rain", "snow", None, "cloud"], "wind": [0, 0, 0, 1]})
    assert model.predict(rows).tolist() == [1, 0, 0, 1]
    assert model.set_params(ccp_alpha=0.4).fit(frame(WEATHER), PLAYS).get_n_leaves() == 1
    assert model.set_params(ccp_alpha=0.3).fit(frame(WEATHER), PLAYS).get_n_leaves() == 3


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_many_categories_are_told_apart(splitter):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 300, (3000, 1))
    for n_classes in (2, 4):
        y = rng.integers(0, n_classes, 300)[X[:, 0]]
        model = DecisionTreeClassifier(splitter=splitter, categorical_features=[0], random_state=0)
        assert model.fit(X, y).score(X, y) == 1
        assert splitter == "random" or model.get_n_leaves() == n_classes


def test_bad_categories_are_refused():
    frame = pd.DataFrame(WEATHER)
    with pytest.raises(ValueError, match=r"'outlook' holds 1, but was fitted"):
        DecisionTreeClassifier().fit(frame, PLAYS).predict(frame.assign(outlook=1))
    with pytest.raises(ValueError, match="'outlook' is not in categorical_features"):
        DecisionTreeClassifier(categorical_features=["wind"]).fit(frame, PLAYS)
    with pytest.raises(ValueError, match="not columns of X"):
        DecisionTreeClassifier(categorical_features=["gust"]).fit(frame, PLAYS)
    with pytest.raises(ValueError, match="5000 categories; the limit"):
        DecisionTreeRegressor(categorical_features=[0]).fit(np.arange(5000)[:, None], np.ones(5000))


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_exports_are_scikit_learns(name):
    X, y, _ = table(300)
    y = np.digitize(y, [0.7, 1.4]) if "Class" in name else y
    ours, theirs = (model.fit(X, y) for model in both(name, max_depth=2, min_samples_leaf=30))
    for options in ({"show_weights": True, "spacing": 2}, {"max_depth": 0}):
        assert export_text(ours, **options) == sklearn.tree.export_text(theirs, **options)
    for options in (
        {"class_names": True, "node_ids": True, "special_characters": True, "rotate": True},
        {"proportion": True, "label": "root", "leaves_parallel": True, "max_depth": 1},
    ):
        graphs = export_graphviz(ours, **options), sklearn.tree.export_graphviz(theirs, **options)
        # Rounding makes scikit-learn print some whole counts as floats.
        graph, peer_graph = (re.sub(r"\.0\b", "", graph) for graph in graphs)
        assert graph == peer_graph


def test_names_stay_text():
    name = 'a"] ;\n<b>\\'
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [name, "~"]}), [name, "z"])
    options = {"feature_names": [name], "class_names": [name, "z"]}
    assert len(export_text(model, **options).splitlines()) == 4
    file = io.StringIO()
    export_graphviz(model, file, filled=True, fontname=name, **options)
    assert len(file.getvalue().splitlines()) == 9
    assert 'a"' not in file.getvalue()
    assert "<b>" not in export_graphviz(model, special_characters=True, **options)


@settings(max_examples=150)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(
        ["gini", "entropy", "gain_ratio", "squared_error", "poisson", "absolute_error"]
    ),
    st.fixed_dictionaries(
        {
            "splitter": st.sampled_from(["best", "random"]),
            "categorical_features": st.sampled_from([None, [0, 1]]),
            "categorical_split": st.sampled_from(["subset", "multiway"]),
            "max_features": st.sampled_from([None, 2]),
            "max_leaf_nodes": st.sampled_from([None, 9]),
            "min_samples_leaf": st.sampled_from([1, 4]),
            "ccp_alpha": st.sampled_from([0, 0.001]),
        }
    ),
)
def test_training_rows_reach_the_leaves_that_count_them(seed, criterion, params):
    rng = np.random.default_rng(seed)
    n_rows, n_outputs = rng.choice([1, 2, 30, 300, 1200]), rng.choice([1, 1, 2])
    X = rng.integers(0, [3, 20, 1, 50, 10**6], (n_rows, 5)) * (rng.random((n_rows, 5)) < 0.7) - 1.0
    X[:, 2] = rng.random(n_rows) < 0.05
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    y = rng.integers(1, rng.choice([3, 12]), (n_rows, n_outputs))
    weights = np.exp(rng.normal(size=n_rows) * rng.choice([0, 1, 30]))
    classify = criterion in ("gini", "entropy", "gain_ratio")
    model = DecisionTreeClassifier if classify else DecisionTreeRegressor
    model = model(criterion=criterion, random_state=0, **params).fit(X, y, weights)
    tree = model.tree_
    assert_array_equal(np.bincount(model.apply(X))[tree.leaves], tree.leaf_samples)
    assert tree.leaf_samples.min() >= min(params["min_samples_leaf"], n_rows)
    assert np.isfinite(tree.value).all() and np.isfinite(model.feature_importances_).all()
