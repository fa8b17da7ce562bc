import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as peers
from threadpoolctl import threadpool_limits

import fastml
from fastml._engines import binning, boosting
from fastml._engines.tree_predictor import PathFinder
from fastml.ensemble import HistGradientBoostingClassifier as Classifier
from fastml.ensemble import HistGradientBoostingRegressor as Regressor
from fastml.ensemble import RandomForestRegressor
from fastml.reference import boosting as twin

REGRESSION_LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]


@pytest.fixture(autouse=True, scope="module")
def serial_peer():
    """The peer's OpenMP threads spin for long when other tests hold the cores."""
    with threadpool_limits(1, "openmp"):
        yield


def table(n=600, seed=0, extra=0):
    """Columns: continuous, with gaps, a few levels, binary, category codes with gaps; y > 0."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(n, 2)), rng.integers(0, [5, 2, 6], (n, 3)), rng.random((n, extra))]
    y = X[:, 0] * X[:, 3] + np.sin(2 * X[:, 1]) + X[:, 2] / 3 + X[:, 4] % 2 + X[:, -1] / 4
    X[rng.random(n) < 0.15, 1] = X[rng.random(n) < 0.15, 4] = np.nan
    return X, np.exp(y / 3 + rng.normal(0, 0.2, n)), rng.uniform(1, 2, n)


def classes(y, count):
    return y.argsort().argsort() * count // len(y)


def edges_of(sample, max_bins):
    bins = np.empty(sample.X.T.shape, np.uint8)
    edges, n_bins = binning.bin_columns(sample, sample, np.zeros(len(bins), int), max_bins, bins)
    for column, own, count, got in zip(sample.X.T, edges, n_bins, bins, strict=True):
        assert_array_equal(got, np.where(np.isnan(column), count, own.searchsorted(column)))
    return edges


def branches(tree):
    """The set of features on the way to each leaf."""
    nodes, starts = PathFinder([tree]).paths(tree.leaves[:, None])
    return [set(tree.feature[path[:-1]].tolist()) for path in np.split(nodes, starts[1:-1])]


@given(
    seed=st.integers(0, 1000),
    loss=st.sampled_from([*REGRESSION_LOSSES, 2, 3]),
    max_leaves=st.sampled_from([2, 6, None]),
    max_depth=st.sampled_from([2, None]),
    min_rows=st.sampled_from([8, 15]),
    l2=st.sampled_from([0.0, 2.0]),
    max_bins=st.sampled_from([6, 11]),
    categorical=st.booleans(),
    monotonic=st.booleans(),
    groups=st.sampled_from([None, [{0, 1}, {0, 2, 3}, {4}]]),
)
def test_scores_equal_the_twins(
    seed, loss, max_leaves, max_depth, min_rows, l2, max_bins, categorical, monotonic, groups
):
    X, y, weights = table(120, seed)
    signs = {0: 1, 1: -1} if monotonic and loss not in (3, "absolute_error", "quantile") else {}
    if classify := isinstance(loss, int):
        model, y, loss = Classifier(), classes(y, loss), "log_loss"
    else:
        model = Regressor(loss, quantile=0.3)
    model.set_params(
        max_iter=2, learning_rate=0.5, max_leaf_nodes=max_leaves, max_depth=max_depth,
        min_samples_leaf=min_rows, l2_regularization=l2, max_bins=max_bins, interaction_cst=groups,
        categorical_features=[4] if categorical else None,
        monotonic_cst=[signs.get(j, 0) for j in range(5)] if signs else None,
    ).fit(X, y, weights)  # fmt: skip
    want = twin.Booster(
        loss, 0.3 if loss == "quantile" else 0.5, 0.5, max_leaves or np.inf, max_depth or np.inf,
        min_rows, l2, max_bins, {4} if categorical else set(), signs, groups,
    ).fit(X, y, weights, 2)  # fmt: skip
    got = model.decision_function(X) if classify else model.predict(X)
    assert_allclose(
        got, np.exp(want[:, 0]) if loss in ("poisson", "gamma") else want.squeeze(), atol=1e-9
    )


@given(seed=st.integers(0, 1000), max_bins=st.integers(2, 255), weighted=st.booleans())
def test_edges_equal_the_twins(seed, max_bins, weighted):
    X, y, weights = table(300, seed)
    weights = (2 * weights).round() if weighted else None
    edges = edges_of(binning.Sample(X, None, y, weights), max_bins)
    for column, got in zip(X.T, edges, strict=True):
        want = twin.bin_edges(column, weights if weighted else np.ones(300), max_bins)
        assert_allclose(got[got < np.inf], want, rtol=1e-15)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_regression_and_early_stopping_equal_scikit_learns(loss):
    X, y, weights = table()
    weights = None if loss == "squared_error" else weights
    options = {
        "loss": loss, "quantile": 0.8, "max_leaf_nodes": 5, "max_bins": 23, "tol": 3e-3,
        "early_stopping": True, "n_iter_no_change": 3, "random_state": 0,
    }  # fmt: skip
    model = Regressor(**options).fit(X, y, weights)
    peer = peers.HistGradientBoostingRegressor(**options).fit(X, y, weights)
    assert model.n_iter_ == peer.n_iter_ < 100
    assert_allclose(model.train_score_, peer.train_score_, atol=1e-6)
    assert_allclose(model.validation_score_, peer.validation_score_, atol=1e-6)
    assert_allclose(model.predict(table(seed=1)[0]), peer.predict(table(seed=1)[0]), rtol=1e-5)


def test_a_tiny_target_does_not_stop_early():
    X, y, _ = table()
    plain, tiny = (
        Regressor(max_iter=30, early_stopping=True, random_state=0).fit(X, y * unit)
        for unit in (1, 2**-20)
    )
    assert tiny.n_iter_ == plain.n_iter_ > 11
    assert_allclose(tiny.predict(X) * 2**20, plain.predict(X), rtol=1e-5)


@pytest.mark.parametrize(("unit", "n_iter"), [(1e160, 30), (1e-170, 30), (0, 10)])
def test_a_loss_beyond_float64_does_not_stop_early(unit, n_iter):
    X, y, _ = table()
    assert Regressor(max_iter=30, early_stopping=True).fit(X, y * unit).n_iter_ == n_iter


@pytest.mark.parametrize(("n_classes", "scoring"), [(2, "roc_auc"), (2, None), (4, "loss")])
def test_classification_with_a_validation_set_equals_scikit_learns(n_classes, scoring):
    (X, y, weights), (X_val, y_val, weights_val) = table(), table(200, 1)
    options = {
        "max_iter": 8, "max_leaf_nodes": 5, "early_stopping": True, "scoring": scoring,
        "class_weight": "balanced", "categorical_features": [4], "max_bins": 23,
    }  # fmt: skip
    held = {"X_val": X_val, "y_val": classes(y_val, n_classes), "sample_weight_val": weights_val}
    y = np.minimum(classes(y, n_classes + 1), n_classes - 1)
    model = Classifier(**options).fit(X, y, weights, **held)
    peer = peers.HistGradientBoostingClassifier(**options).fit(X, y, weights, **held)
    assert_allclose(model.validation_score_, peer.validation_score_, atol=1e-6)
    for name in ("staged_predict", "staged_predict_proba", "staged_decision_function"):
        got, want = (list(getattr(fitted, name)(X_val)) for fitted in (model, peer))
        assert_allclose(got, want, atol=1e-6)
        assert_array_equal(got[-1], getattr(model, name.removeprefix("staged_"))(X_val))


@pytest.mark.parametrize("extra", [9, 70])
def test_wide_tables_on_threads_equal_scikit_learns(extra):
    X, y, _ = table(13_001, extra=extra)
    X[:, 5:] = (X[:, 5:] * 200).round()
    X[:, :2] = X[:, :2].round(1)
    options = {"max_iter": 3, "random_state": 0}
    results = []
    for threads in (1, 3):
        with fastml.config_context(n_threads=threads):
            results.append(Regressor(**options).fit(X, y).predict(X))
    assert_array_equal(*results)
    peer = peers.HistGradientBoostingRegressor(**options).fit(X, y)
    assert_allclose(results[0], peer.predict(X), rtol=1e-6)


@pytest.mark.parametrize("threads", [1, 3])
def test_bundled_columns_equal_scikit_learns(threads, small_blocks):
    rng = np.random.default_rng(0)
    kinds, level = rng.integers(0, [9, 14], (3000, 2)), rng.integers(0, 4, 3000)
    one_hot = np.c_[np.eye(9)[kinds[:, 0]], np.eye(14)[kinds[:, 1]]]
    X = np.c_[one_hot, np.where(level, level, np.nan), level + kinds[:, 0] // 4]
    y = np.sin(kinds @ [1, 2]) + level % 2 + rng.normal(0, 0.1, 3000)
    table = binning.bin_table(binning.Sample(X, None, y, None), None, np.zeros(25, int), 255, 0)
    assert len(table.bundles) <= 3
    with fastml.config_context(n_threads=threads):
        got = Regressor(max_iter=5).fit(X, y).predict(X)
    want = peers.HistGradientBoostingRegressor(max_iter=5).fit(X, y).predict(X)
    assert_allclose(got, want, atol=1e-6)


@given(
    seed=st.integers(0, 1000),
    max_leaves=st.sampled_from([2, 31, 200, 300]),
    order=st.sampled_from("CF"),
    n_levels=st.sampled_from([6, 255]),
)
def test_batches_get_the_bits_of_the_walk(seed, max_leaves, order, n_levels):
    (X, y, _), rows = table(seed=seed), table(515, seed + 1)[0]
    X[:, 2], rows[:, 2] = np.arange(600) % n_levels, np.arange(515) % 260
    rows[::7, 0], rows[::11, 1], rows[::13, 3], rows[:99] = np.nan, np.inf, np.nan, X[:99]
    model = Regressor(
        max_iter=12, max_leaf_nodes=max_leaves, min_samples_leaf=1, categorical_features=[2, 4]
    ).fit(X, y + (X[:, 2] > 100))
    rows = np.asarray(rows, order=order)
    assert_array_equal(model.predict(rows), list(model.staged_predict(rows))[-1])


def test_edges_of_large_data_follow_the_weights(monkeypatch):
    monkeypatch.setattr(binning, "SAMPLED_ROWS", 2000)
    x = np.linspace(0, 1, 10_000)
    edges = edges_of(binning.Sample(x[:, None], None, x, x + 1e-9), 4)
    assert_allclose(edges[0, :4], [0.25**0.5, 0.5**0.5, 0.75**0.5, np.inf], atol=0.03)


def test_a_callable_scorer_gets_the_users_frame_and_the_model_so_far():
    X, y, _ = table()
    frame, seen = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 3], "a", "b")}), []

    def scorer(model, rows, targets):
        assert set(rows["kind"]) == {"a", "b"}
        assert_array_equal(model.predict(rows), model.predict(rows.copy()))
        seen.append(model.n_iter_)
        return model.score(rows, targets)

    model = Regressor(max_iter=3, early_stopping=True, scoring=scorer, validation_fraction=None)
    assert len(model.fit(frame, y).train_score_) == 4
    assert seen == [0, 1, 2, 3] and not model.validation_score_.size


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_equals_one_fit(early_stopping):
    X, y, _ = table()
    y, options = classes(y, 3), {"early_stopping": early_stopping, "max_features": 0.5}
    whole = Classifier(max_iter=7, random_state=0, **options).fit(X, y)
    model = Classifier(max_iter=3, random_state=0, warm_start=True, **options).fit(X, y)
    model.set_params(max_iter=7).fit(X, y)
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(model.validation_score_, whole.validation_score_)
    with pytest.raises(ValueError, match="max_iter=2"):
        model.set_params(max_iter=2).fit(X, y)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_monotonic_constraints_hold(loss):
    X, y, _ = table()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = Regressor(loss, quantile=0.7, max_iter=20, monotonic_cst={"a": 1, "b": -1})
    model.fit(frame, y)
    for name, sign in model.monotonic_cst.items():
        curves = [model.predict(frame.assign(**{name: x})) for x in np.linspace(-2, 2, 30)]
        steps = sign * np.diff(curves, axis=0)
        assert steps.min() >= -1e-12 and steps.max() > 0


@pytest.mark.parametrize(
    ("wanted", "allowed"),
    [
        ("no_interactions", lambda used: len(used) == 1),
        ("pairwise", lambda used: len(used) <= 2),
        ([[0, 4]], lambda used: used <= {0, 4} or used <= {1, 2, 3}),
    ],
)
def test_interaction_constraints_hold_beside_categories(wanted, allowed):
    X, y, _ = table()
    model = Regressor(max_iter=20, interaction_cst=wanted, categorical_features=[4]).fit(X, y)
    used = [features for tree in model.trees_ for features in branches(tree)]
    assert all(map(allowed, used)) and set.union(*used) >= {0, 1, 2, 4}


def test_features_are_drawn_evenly_for_each_node():
    X, y, _ = table()
    model = Regressor(
        max_iter=200, learning_rate=1e-6, max_depth=1, max_features=0.2, random_state=0
    )
    roots = np.bincount([tree.feature[0] for tree in model.fit(X, y).trees_])
    assert roots.min() > 25 and len(roots) == 5


def test_importances_are_shares_of_the_gain():
    X = np.indices((2, 2, 2, 25)).reshape(4, -1).T[:, :3]
    model = Regressor(max_iter=5).fit(X, X @ [1.0, 3, 0])
    assert_allclose(model.feature_importances_, [0.1, 0.9, 0], atol=1e-12)
    assert not Regressor().fit(X, np.ones(200)).feature_importances_.any()


@pytest.mark.parametrize("library", [pd, pl])
def test_unseen_and_weightless_categories_count_as_missing(library):
    kinds = ["a"] * 100 + ["b"] * 40 + [None] * 30 + ["weightless"] * 30
    y, weights = np.repeat([0.0, 1, 0, 5], [100, 40, 30, 30]), np.repeat([1, 0], [170, 30])
    for sign in (1, -1):
        model = Regressor().fit(library.DataFrame({"kind": kinds}), sign * y, weights)
        got = model.predict(library.DataFrame({"kind": ["a", "b", None, "new", "weightless"]}))
        assert_allclose(got, [0, sign, 0, 0, 0], atol=1e-3)


@pytest.mark.parametrize(
    "levels",
    [[-np.inf, 0, np.inf, np.nan], 1.7e9 + np.arange(4), 1 + np.arange(4) * 2.0**-52,
     [-1.7e308, -1e308, 1e308, 1.7e308], np.arange(4) * 5e-324],
)  # fmt: skip
def test_any_distinct_values_are_told_apart(levels):
    X, y = np.repeat(levels, 25)[:, None], np.repeat([0.0, 3, 1, 2], 25)
    assert_allclose(Regressor(learning_rate=1, max_iter=1).fit(X, y).predict(X), y, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "offset", "unit", "weight"),
    [("squared_error", 1.7e9, 1, 1), ("squared_error", 0, 1e-30, 1e-30), ("poisson", 0, 1e-9, 1),
     ("squared_error", 0, 1e100, 1e30)],
)  # fmt: skip
def test_units_of_targets_and_weights_do_not_matter(loss, offset, unit, weight):
    X, y, weights = table()
    want = Regressor(loss, max_iter=5).fit(X, y, weights).predict(X)
    got = Regressor(loss, max_iter=5).fit(X, offset + unit * y, weight * weights).predict(X)
    assert_allclose((got - offset) / unit, want, atol=1e-5)


def test_unlimited_leaves_fit_every_row():
    x = np.random.default_rng(0).permutation(255 * 8)
    X, y = np.c_[x // 8, x % 8], np.sin(x)
    model = Regressor(max_iter=1, learning_rate=1, max_leaf_nodes=None, min_samples_leaf=1)
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-4)


def test_one_class_and_verbose_output(capsys):
    X = table()[0]
    model = Classifier(max_iter=2, verbose=2).fit(X, ["only"] * len(X))
    assert model.predict(X[:1]) == ["only"] and model.predict_proba(X[:1]) == pytest.approx(1)
    assert capsys.readouterr().out.startswith("[1/2] 1 leaves\n[2/2] 1 leaves\nFitted 2 trees")


def test_a_failing_scorer_releases_the_helpers(small_blocks):
    X, y, _ = table()
    with fastml.config_context(n_threads=3), pytest.raises(ZeroDivisionError):
        Regressor(early_stopping=True, scoring=lambda model, *_: 1 / (2 - model.n_iter_)).fit(X, y)


@pytest.mark.parametrize(
    ("options", "shift", "message"),
    [
        ({"loss": "poisson"}, -1, "non-negative y, but row"),
        ({"loss": "gamma"}, -1, "strictly positive y, but row"),
        ({"loss": "quantile"}, 0, "requires the parameter quantile"),
        ({"loss": "poisson", "learning_rate": 1e6}, 0, "overflowed"),
        ({"interaction_cst": [[0, 5]]}, 0, "indices from 0 to 4"),
        ({"interaction_cst": [0, 1]}, 0, "groups of feature indices"),
        ({"monotonic_cst": {"a": 1}}, 0, "not columns of X"),
        ({"monotonic_cst": [0, 0, 0, 0, 1], "categorical_features": [4]}, 0, "categorical"),
        ({"categorical_features": [4], "max_bins": 5}, 0, "6 categories; the limit is 5"),
    ],
)
def test_bad_settings_are_named(options, shift, message):
    X, y, _ = table()
    with pytest.raises(ValueError, match=message):
        Regressor(**options).fit(X, y + shift)


def test_bad_data_and_state_are_named(monkeypatch):
    X, y, _ = table()
    with pytest.raises(ValueError, match="X_val and y_val"):
        Regressor().fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="y_val holds the label 2"):
        Classifier().fit(X, classes(y, 2), X_val=X, y_val=classes(y, 3))
    model = Regressor(max_iter=2).fit(X, y)
    narrow = copy.copy(model)
    narrow.n_features_in_ = 2
    with pytest.raises(ValueError, match="do not fit"):
        narrow.predict(X[:, :2])
    monkeypatch.setattr(boosting, "MAX_ROWS", 599)
    with pytest.raises(ValueError, match="600 rows; the limit"):
        model.fit(X, y)


@pytest.mark.parametrize(
    "values",
    [np.arange(200.0), 2.0 ** np.arange(-100, 100), np.linspace(-1, 1, 200) * 8e307,
     np.arange(200) * 1e-320, np.array([-1.0, 1.0])],
)  # fmt: skip
def test_batches_equal_walks_however_thresholds_are_spread(values):
    X = np.tile(np.append(values, np.nan), 3)[:, None]
    y = np.tile(np.random.default_rng(0).normal(size=len(values) + 1), 3)
    model = Regressor(max_iter=30, min_samples_leaf=1).fit(X, y)
    cuts = np.concatenate([tree.split_threshold for tree in model.trees_])
    rows = np.r_[cuts, np.nextafter(cuts, -1), np.nextafter(cuts, 1), np.nan, 0.0, -0.0, np.inf]
    rows = np.resize(np.append(-np.inf, rows), (3000, 1))
    *_, walked = model.staged_predict(rows)
    assert_array_equal(model.predict(rows), walked)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("words", [False, True])
def test_text_that_spells_numbers_is_numeric(library, words):
    X, y, _ = table()
    columns = {"x": [None, *map(str, X[1:, 0].tolist())], "z": X[:, 2]}
    if words:
        columns["kind"] = np.where(X[:, 3], "1", "other").tolist()
    frame, X[0, 0] = library.DataFrame(columns), np.nan
    model = Regressor(max_iter=5).fit(frame, y)
    numbers = X[:, [0, 2, 3] if words else [0, 2]]
    assert_allclose(model.predict(frame), Regressor(max_iter=5).fit(numbers, y).predict(numbers))
    assert (model.is_categorical_ is not None) == words


@pytest.mark.parametrize("unit", [2.0**-570, 2.0**570])
@pytest.mark.parametrize(
    "model", [Regressor(max_iter=5), RandomForestRegressor(3, max_depth=4, random_state=0)]
)
def test_importances_survive_targets_whose_squares_do_not(model, unit):
    X, y, _ = table()
    want = model.fit(X, y).feature_importances_
    assert_allclose(model.fit(X, y * unit).feature_importances_, want, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_weights_break_ties_as_repeated_rows_do(seed):
    X, y, _ = table(900, seed)
    X, y, counts = X[:, :2], classes(y, 3), np.random.default_rng(seed).integers(0, 3, 900)
    model = Classifier(max_iter=15, min_samples_leaf=1)
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, 0), y.repeat(counts)).decision_function(X)
    assert_allclose(weighted, repeated, atol=1e-8)
