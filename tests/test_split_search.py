"""Every split that a tree makes is as good as the best that an exhaustive search finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from fastml.reference import split_search
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

CLASS_CRITERIA = ["gini", "entropy", "gain_ratio"]
CRITERIA = [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]
seeds = st.integers(0, 2**32 - 1)


def tree_for(criterion, **params):
    cls = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return cls(criterion=criterion, random_state=0, **params)


def problem(seed, criterion, n_rows, levels, n_outputs=1):
    """Tied and continuous columns, and weights that are whole, zero or fractional."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, count, n_rows) for count in levels]).astype(float)
    signal = (X / levels) @ rng.normal(size=(len(levels), n_outputs))
    y = signal + rng.normal(size=signal.shape) * rng.choice([0.05, 1])
    if criterion in CLASS_CRITERIA:
        y = (y * 2).astype(int) % rng.integers(2, 6)
    elif criterion == "poisson":
        y = rng.poisson(np.exp(y / 2)) + (np.arange(n_rows) == 0)[:, None]
    weights = [np.ones(n_rows), rng.integers(0, 4, n_rows), rng.lognormal(size=n_rows)][seed % 3]
    weights[0] = 1
    return X, y, weights


def children(tree, node):
    found = [node + 1]
    while tree.flags[node := tree.children_right[node]] & 4:
        found.append(node + 1)
    return [*found, node]


def assert_best_splits(model, X, y, weights, container=np.asarray, **options):
    model.fit(container(X), y, weights)
    tree, passes = model.tree_, model.decision_path(container(X)).toarray().T.astype(bool)
    samples = list(map(split_search.Sample, X.tolist(), y.tolist(), weights.tolist()))
    at = [[samples[i] for i in np.flatnonzero(rows & (weights > 0))] for rows in passes]
    for node in np.flatnonzero(passes.any(axis=1)):
        impurity = split_search.impurity(at[node], model.criterion)
        assert tree.impurity[node] == pytest.approx(impurity, abs=1e-9)
        assert tree.n_node_samples[node] == len(at[node])
        if tree.compute_node_depths()[node] > (model.max_depth or np.inf):
            continue
        best = split_search.best_split(at[node], model.criterion, **options)
        if tree.children_right[node] < 0:
            assert best is None or impurity < 1e-12
        else:
            parts = [at[child] for child in children(tree, node)]
            assert split_search.score(parts, model.criterion) == pytest.approx(best.score, abs=1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=12)
@given(seeds, st.integers(2, 45), st.integers(1, 2), st.integers(1, 3), st.booleans())
def test_thresholds(criterion, seed, n_rows, n_outputs, least, gaps):
    X, y, weights = problem(seed, criterion, n_rows, [2, 6, 1000], n_outputs)
    if gaps:
        X[np.random.default_rng(seed).random(X.shape) < 0.2] = np.nan
    model = tree_for(criterion, min_samples_leaf=least)
    assert_best_splits(model, X, y, weights, min_samples_leaf=least)


@pytest.mark.parametrize("criterion", CRITERIA[:-1])
@settings(max_examples=6)
@given(seeds, st.integers(1, 2), st.sampled_from([1, 9]))
def test_cuts_inside_bins(criterion, seed, n_outputs, least):
    X, y, weights = problem(seed, criterion, 150, [10**6, 90], n_outputs)
    model = tree_for(criterion, max_depth=2, min_samples_leaf=least)
    assert_best_splits(model, X, y, weights, min_samples_leaf=least)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=6)
@given(seeds, st.integers(1, 3))
def test_sparse_columns(criterion, seed, least):
    X, y, weights = problem(seed, criterion, 50, [2, 7, 1000])
    X = (X - [0, 3, 300]) * (np.random.default_rng(seed).random(X.shape) < 0.6)
    model = tree_for(criterion, max_depth=4, min_samples_leaf=least)
    assert_best_splits(model, X, y, weights, sp.csr_array, min_samples_leaf=least)


@pytest.mark.parametrize(
    "criterion, kind",
    [*((c, "subset") for c in CRITERIA[:-1]), *((c, "multiway") for c in CRITERIA)],
)
@settings(max_examples=6)
@given(seeds)
def test_categories(criterion, kind, seed):
    X, y, weights = problem(seed, criterion, 40, [3, 6, 9])
    y = y + (criterion == "poisson")  # a subset that predicts 0 would be barred
    X[X[:, 1] == 2, 1] = np.nan
    model = tree_for(criterion, categorical_features=[0, 1], categorical_split=kind, max_depth=3)
    assert_best_splits(model, X, y, weights, categorical=[0, 1], multiway=kind == "multiway")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_whole_tree_equals_its_twin(criterion):
    X, y, weights = problem(5, criterion, 60, [1000, 1000])
    twin = split_search.grow(list(map(split_search.Sample, X, y, weights)), criterion, max_depth=2)
    predicted = tree_for(criterion, max_depth=2).fit(X, y, weights).predict(X)
    assert predicted == pytest.approx([twin.predict(x)[0] for x in X])
