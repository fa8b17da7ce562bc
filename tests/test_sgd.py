import copy
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as peer
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml._api.inputs import check_matrix
from fastml._engines import sgd as engine
from fastml._engines.matrix import frozen
from fastml._engines.sgd_order import Samples, epoch_order, run_length
from fastml.linear_model import SGDClassifier, SGDRegressor
from fastml.reference import sgd as twin

REGRESSION = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
CLASSIFICATION = ["hinge", "perceptron", "squared_hinge", "modified_huber", "log_loss"]
CONTAINERS = [np.asarray, sp.csr_array]


def problem(n_rows=200, n_features=7, n_classes=3, seed=0):
    """Half-empty rows, and classes or (for 0 classes) targets that depend on them noisily."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.6)
    scores = X @ rng.normal(size=(n_features, max(n_classes, 1)))
    scores += rng.normal(0, 0.5, scores.shape)
    if not n_classes:
        return X, scores[:, 0] + 1
    return X, np.r_[np.arange(n_classes), scores.argmax(axis=1)[n_classes:]]


def parameters(model):
    return np.c_[np.atleast_2d(model.coef_), model.intercept_]


@settings(max_examples=300)
@given(
    seed=st.integers(0, 1000),
    n_features=st.sampled_from([1, 4, 7, 39]),
    n_classes=st.sampled_from([0, 2, 3, 9]),
    sparse=st.booleans(),
    data=st.data(),
    options=st.fixed_dictionaries(
        {
            "alpha": st.sampled_from([0.01, 0.3]),
            "l1_ratio": st.sampled_from([0.0, 0.4, 1.0]),
            "learning_rate": st.sampled_from(["constant", "optimal", "invscaling"]),
            "eta0": st.sampled_from([0.01, 0.7, 4.0]),
            "power_t": st.sampled_from([0.25, 0.5, 0.7]),
            "fit_intercept": st.booleans(),
            "shuffle": st.booleans(),
            "average": st.sampled_from([False, True, 4, 1000]),
            "batch_size": st.sampled_from([1, 1, 4, None]),
            "max_norm": st.sampled_from([None, 0.3]),
        }
    ),
)
def test_agrees_with_the_twin(seed, n_features, n_classes, sparse, data, options):
    X, y = problem(13, n_features, n_classes, seed)
    unscaled = data.draw(st.booleans())  # with equal weights, which limits every classifier's step
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(X))
    losses = [*CLASSIFICATION, "softmax", "huber"] if n_classes else REGRESSION
    loss = data.draw(st.sampled_from(losses))
    if unscaled and loss != "perceptron":  # whose equal steps cancel, to tie at a score of 0
        X, weights = 20 * X, np.full(len(X), 1.5)
    model = (SGDClassifier if n_classes else SGDRegressor)(
        loss, penalty="elasticnet", max_iter=2, tol=None, random_state=seed, **options
    ).fit(sp.csr_array(X) if sparse else X, y, sample_weight=weights)

    batches, size = [], model.batch_size or len(X)
    for _ in range(2):
        rows = frozen(np.arange(len(X)), np.int32)
        order = epoch_order(rows, seed if model.shuffle else None, len(batches) + 1)
        batches += [order[first : first + size].tolist() for first in range(0, len(X), size)]
    labels = [1] if n_classes == 2 else range(n_classes)
    outputs = twin.sgd(
        X.tolist(),
        (np.where(y[:, None] == labels, 1, -1) if n_classes else y[:, None]).tolist(),
        weights.tolist(),
        batches,
        "log_loss" if (loss, n_classes) == ("softmax", 2) else loss,
        twin.schedule(model.learning_rate, model.eta0, model.alpha, model.power_t),
        l2=model.alpha * (1 - model.l1_ratio),
        l1=model.alpha * model.l1_ratio,
        intercept_rate=model.fit_intercept * (0.01 if sparse else 1),
        max_norm=model.max_norm or np.inf,
        sparse=sparse,
    )
    expected = [output.mean(model.average or len(batches)) for output in outputs]
    assert_allclose(parameters(model), expected, rtol=1e-6, atol=1e-7)
    assert model.t_ == len(batches) + 1


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss} for loss in CLASSIFICATION + REGRESSION),
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01},
        {"penalty": None, "average": 150},
        {"average": True, "alpha": 1e-9},
        {"learning_rate": "invscaling", "fit_intercept": False},
        {"learning_rate": "optimal", "loss": "hinge"},
        {"learning_rate": "pa1", "eta0": 0.3},
        {"learning_rate": "pa2", "eta0": 0.3},
        {"class_weight": "balanced", "loss": "hinge"},
        {"class_weight": {1: 3.0}, "loss": "hinge"},
    ],
    ids=str,
)
def test_takes_the_steps_of_scikit_learn(options, n_classes, container):
    X, y = problem(n_classes=n_classes)
    X[:, 0] += 0.1  # the peer's passive-aggressive rule skips an empty row
    options = {"learning_rate": "constant", "eta0": 0.001, "shuffle": False} | options
    if not n_classes and options.get("loss") in CLASSIFICATION:
        y = y > 1
    name = "SGDClassifier" if n_classes or y.dtype == bool else "SGDRegressor"
    if name == "SGDRegressor" and options["learning_rate"].startswith("pa"):
        options["loss"] = "epsilon_insensitive"
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    ours, theirs = (
        getattr(library, name)(max_iter=3, tol=None, **options).fit(
            container(X), y, sample_weight=weights
        )
        for library in (fastml.linear_model, peer)
    )
    assert_allclose(parameters(ours), parameters(theirs), rtol=1e-6, atol=1e-9)
    assert (ours.t_, ours.coef_.shape) == (theirs.t_, theirs.coef_.shape)
    if hasattr(theirs, "predict_proba"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
        assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("learning_rate", ["optimal", "adaptive"])
def test_each_class_stops_where_scikit_learn_stops_it(learning_rate):
    X, y = problem(n_classes=4)
    ours, theirs = (
        cls(shuffle=False, learning_rate=learning_rate).fit(X, y)
        for cls in (SGDClassifier, peer.SGDClassifier)
    )
    assert ours.n_iter_ == theirs.n_iter_ == len(ours.loss_curve_)
    assert_allclose(parameters(ours), parameters(theirs), atol=1e-9)


def test_full_batches_reach_the_optimum():
    X, y = problem()
    model = SGDClassifier(
        "softmax", alpha=0.05, batch_size=None, learning_rate="constant", eta0=1, tol=None
    ).fit(X, y)
    best = peer.LogisticRegression(C=1 / (0.05 * len(X)), tol=1e-10).fit(X, y)
    assert_allclose(model.predict_proba(X), best.predict_proba(X), atol=1e-6)
    objective = -best.predict_log_proba(X)[np.arange(len(X)), y].mean()
    assert model.loss_curve_[-1] == pytest.approx(objective + 0.025 * (best.coef_**2).sum())
    assert (np.diff(model.loss_curve_) < 1e-12).all()


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("loss", ["squared_error", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("unit", [1e3, 1e9])
def test_unscaled_noisy_features_are_fitted_well(unit, loss, batch_size):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, unit, (500, 3))
    y = X @ [1, 2, 3] + rng.normal(0, unit / 2, 500)
    best = peer.LinearRegression().fit(X, y).score(X, y)
    model = SGDRegressor(loss, batch_size=batch_size, random_state=0).fit(X, y)
    assert model.score(X, y) > best - 0.05


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "softmax"])
def test_unscaled_features_are_classified_well(loss):
    X, y = problem(1000, n_classes=3 if loss == "softmax" else 2)
    best = peer.LogisticRegression().fit(X, y).score(X, y)
    model = SGDClassifier(loss, random_state=0).fit(1e4 * X, y)
    assert model.score(1e4 * X, y) > best - 0.02
    assert model.loss_curve_[-1] < 1


def test_squared_hinge_does_not_explode():
    X, y = problem(n_classes=2)
    model = SGDClassifier("squared_hinge", random_state=0).fit(X, y)
    assert np.abs(model.coef_).max() < 20
    assert model.score(X, y) > peer.LogisticRegression().fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("options", [{}, {"average": 30, "penalty": "elasticnet", "alpha": 0.01}])
def test_batches_equal_one_epoch(options, container):
    X, y = problem()
    whole = SGDClassifier(shuffle=False, max_iter=1, tol=None, **options)
    model = clone(whole)
    for rows in np.split(np.arange(len(X)), [1, 20, 100]):
        model.partial_fit(container(X[rows]), y[rows], classes=[0, 1, 2])
    assert_allclose(parameters(model), parameters(whole.fit(container(X), y)), atol=1e-9)


@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_goes_on_from_coefficients_that_were_set(average):
    X, y = problem(n_classes=0)
    model = SGDRegressor(eta0=1e-12, average=average).partial_fit(X, y)
    model.coef_ = mine = np.arange(7.0)
    assert_allclose(model.sparsify().partial_fit(X, y).coef_, mine, atol=1e-6)
    model.coef_ = mine[:-1]
    with pytest.raises(ValueError, match="coef_ does not match"):
        model.partial_fit(X, y)


def test_warm_start_equals_given_coefficients():
    X, y = problem()
    first = SGDClassifier(random_state=0).fit(X, y)
    before = parameters(first)
    warm = copy.copy(first).set_params(warm_start=True).fit(X, y)
    cold = clone(first).fit(X, y, coef_init=first.coef_, intercept_init=first.intercept_)
    assert_array_equal(parameters(warm), parameters(cold))
    assert_array_equal(parameters(first), before)
    assert not np.array_equal(parameters(warm), before)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [(SGDRegressor(average=True), 0), (SGDClassifier(), 2), (SGDClassifier("softmax"), 3)],
)
def test_early_stopping_scores_the_given_rows(model, n_classes, container, monkeypatch):
    monkeypatch.setattr(engine, "_VALIDATION_CHUNK", 100)
    X, y = problem(300, n_classes=n_classes)
    X, weights = container(X), np.arange(100.0) % 3
    model = clone(model).set_params(early_stopping=True, random_state=0)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:], sample_weight_val=weights)
    assert model.validation_scores_[-1] == pytest.approx(model.score(X[200:], y[200:], weights))
    assert max(model.validation_scores_[-5:]) < max(model.validation_scores_) + model.tol
    assert model.t_ == 200 * model.n_iter_ + 1
    assert model.fit(X, y).t_ == 270 * model.n_iter_ + 1


@pytest.mark.parametrize("container", CONTAINERS)
def test_float32_rows_train_as_their_float64_values(container):
    X, y = problem(n_features=21, n_classes=2)
    X = X.astype(np.float32)
    single, double = (
        SGDClassifier(random_state=0).fit(container(rows), y) for rows in (X, X.astype(float))
    )
    assert single.coef_.dtype == single.decision_function(X).dtype == np.float32
    assert_allclose(parameters(single), parameters(double), rtol=1e-6)


def test_misuse_is_refused():
    X, y = problem()
    for options, fit_params, message in [
        ({}, {"X_val": X, "y_val": y}, "early_stopping=True"),
        ({"early_stopping": True}, {"X_val": X}, "together"),
        ({"early_stopping": True}, {"X_val": X, "y_val": y + 1}, "y_val holds the label 3"),
        ({"early_stopping": True}, {"X_val": X * np.nan, "y_val": y}, "X_val contains NaN"),
        ({}, {"coef_init": np.ones((2, 7))}, "coef_init does not match"),
        ({}, {"intercept_init": [0, np.nan, 0]}, "intercept_init contains NaN"),
        ({"alpha": 0}, {}, "alpha must be > 0"),
        ({"learning_rate": "pa1", "loss": "log_loss"}, {}, "only works with loss 'hinge'"),
        ({"penalty": "elasticnet", "l1_ratio": None}, {}, "l1_ratio must be set"),
    ]:
        with pytest.raises(ValueError, match=message):
            SGDClassifier(**options).fit(X, y, **fit_params)
    with pytest.raises(ValueError, match="overflow"):
        SGDClassifier().fit(X * 1e200, y)
    with pytest.raises(ValueError, match="row 0, column 0"):
        SGDClassifier().fit(np.r_[X[:1] * np.nan, X[1:]], y, sample_weight=np.arange(200))
    with pytest.warns(ConvergenceWarning):
        SGDClassifier(max_iter=2).fit(X, y)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("options", [{}, {"penalty": "l1", "batch_size": 7, "average": True}])
def test_threads_and_blocks_change_no_bit(options, container, small_blocks, monkeypatch):
    X, y = problem(n_classes=9)
    model = SGDClassifier(random_state=0, tol=0.01, **options)
    expected = parameters(model.set_params(n_jobs=1).fit(container(X), y))
    monkeypatch.setattr(engine, "_ROWS_WORTH_A_SHUFFLER", 1)
    monkeypatch.setattr(engine, "_LONGEST_CALL", 20_000)
    assert_array_equal(parameters(model.set_params(n_jobs=4).fit(container(X), y)), expected)


@pytest.mark.parametrize("n_features", [1, 3, 4, 8, 13, 16, 35])
def test_classes_scored_together_equal_classes_scored_alone(n_features):
    X, y = problem(n_features=n_features, n_classes=7)
    model = SGDClassifier(loss="log_loss", shuffle=False, tol=0.01, n_jobs=1)
    together = clone(model).fit(X, y)
    for label, coef in zip(together.classes_, together.coef_, strict=True):
        assert_array_equal(clone(model).fit(X, y == label).coef_[0], coef)


def test_every_order_is_equally_likely():
    rows = frozen(np.arange(4), np.int32)
    counts = Counter(tuple(epoch_order(rows, 7, 1 + 4 * epoch)) for epoch in range(4800))
    assert len(counts) == 24
    assert all(150 < count < 250 for count in counts.values())


def test_memory_grows_with_rows_and_model_only():
    X, y = problem(40_000, 100, 5)
    model = SGDClassifier(max_iter=2, tol=None, early_stopping=True, validation_fraction=0.5)
    model.fit(X[:200], y[:200])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize("container", CONTAINERS)
def test_runs_stay_together_only_where_rows_are_in_random_order(container):
    X, y = problem(40_010, 12, 2)
    rows = frozen(np.arange(len(X)), np.int32)

    def run(order, weights=()):
        data = Samples(check_matrix(container(X[order])), y[order], np.array(weights), rows)
        return run_length(data, 10)

    assert run(rows) == 64
    assert run(np.argsort(y)) == 1
    X[:, 5] += 1.7e9 * (container is np.asarray)
    assert run(rows) == 64
    assert run(np.argsort(X[:, 5])) == 1
    assert run(rows // 2) == 1
    assert run(np.r_[rows[:36_000], np.flatnonzero(y)[:4010]]) == 1
    assert run(rows, rows + 1.0) == 1
    signs = np.random.default_rng(0).choice([-1, 1], 201).repeat(200)[: len(X)]
    y = (signs * X[:, 0] + X[:, 1] > 0).astype(int)  # groups alike in X and y, but not in slope
    assert run(rows) == 1
    y = (abs(rows - 250) < 50).astype(int)  # a burst between the runs that are sampled
    assert run(rows) == 1
    assert_array_equal(np.sort(epoch_order(rows, 0, 1, 64)), rows)


def test_probabilities_survive_when_every_class_is_unlikely():
    X, y = problem()
    model = SGDClassifier("log_loss", random_state=0).fit(X, y)
    model.coef_, model.intercept_ = 0 * model.coef_, np.log([1, 2, 5]) - 1000
    assert_allclose(model.predict_proba(X[:1]), [[1 / 8, 2 / 8, 5 / 8]])
    assert_allclose(model.predict_log_proba(X[:1]), np.log([[1 / 8, 2 / 8, 5 / 8]]))


def with_a_timestamp(n_rows=400):
    rng = np.random.default_rng(0)
    return np.c_[rng.normal(size=n_rows), rng.uniform(1.6e9, 1.7e9, n_rows)]


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "options",
    [{}, {"class_weight": {0: 2, 1: 1}}, {"loss": "perceptron"}, {"early_stopping": True}],
)
def test_a_small_column_is_learnt_beside_a_huge_one(options, container):
    X = with_a_timestamp()
    y = (X[:, 0] > 0).astype(int)
    model = SGDClassifier(random_state=0, **options).fit(container(X), y)
    assert model.score(X, y) > 0.93


def test_a_warm_start_carries_over_to_scaled_columns():
    X = with_a_timestamp()
    y = 3 * X[:, 0] + X[:, 1] / 1e7
    model = SGDRegressor(random_state=0, warm_start=True).fit(X, y)
    assert_allclose(model.coef_, [3, 1e-7], rtol=0.02)
    assert model.fit(X, y).loss_curve_[0] < 0.1


def test_a_strong_penalty_stays_on_the_users_own_coefficients():
    X = 100 * with_a_timestamp()[:, :1]
    model = SGDRegressor(alpha=1, random_state=0).fit(X, X[:, 0])
    assert model.coef_[0] == pytest.approx(1, abs=0.01)  # on scaled columns it would be halved


@pytest.mark.parametrize("alpha", [0.1, 3.0])
def test_a_strong_penalty_is_on_a_large_columns_own_units(alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = X @ [1, 2, -1] + rng.normal(0, 0.3, 1000)
    X[:, 1] = 1.7e9 + 1e6 * X[:, 1]
    ours, best = (
        np.mean((model.fit(X, y).predict(X) - y) ** 2) + alpha * model.coef_ @ model.coef_
        for model in (SGDRegressor(alpha=alpha, random_state=0), peer.Ridge(alpha * len(X)))
    )
    assert ours < 1.03 * best
