from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.naive_bayes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._engines import naive_bayes as engine
from fastml.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from fastml.reference import naive_bayes as twin

containers = pytest.mark.parametrize("container", [np.array, sp.csr_array])


def table(seed=0, n=200, d=7, k=3):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    return rng.poisson(rng.uniform(0.2, 3, (k, d))[y]).astype(float), y, rng.uniform(0.1, 2, n)


@containers
@given(st.integers(0, 999), st.integers(8, 90), st.integers(1, 20), st.integers(1, 4))
def test_joint_probabilities_are_the_twins(container, seed, n, d, k):
    X, y, weights = table(seed, n, d, k)
    normal = GaussianNB(var_smoothing=0.01).fit(container(X), y, weights)
    for model, likelihood in (
        (normal, partial(twin.gaussian, epsilon=normal.epsilon_)),
        (MultinomialNB(alpha=0.3), partial(twin.multinomial, alpha=0.3)),
        (BernoulliNB(binarize=1.0), partial(twin.bernoulli, alpha=1, threshold=1)),
        (CategoricalNB(alpha=2), partial(twin.categorical, alpha=2, sizes=X.max(0) + 1)),
    ):
        want = twin.joint_log_probabilities(X, y, weights, X[:8], likelihood)
        got = model.fit(container(X), y, weights).predict_joint_log_proba(container(X))
        assert_allclose(got[:8], want, atol=1e-9)
        assert_allclose(got[np.arange(n), model.predict(container(X))], got.max(1))


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(priors=[0.2, 0.3, 0.5], var_smoothing=0.1),
        MultinomialNB(alpha=np.arange(1, 8), fit_prior=False),
        ComplementNB(norm=True),
        BernoulliNB(class_prior=[0.2, 0.3, 0.5]),
        CategoricalNB(min_categories=9),
    ],
    ids=repr,
)
def test_attributes_are_scikit_learns(model, small_blocks, monkeypatch):
    monkeypatch.setattr(engine, "_CHUNK_VALUES", 50)
    X, y, _ = table(n=2000)
    peer = getattr(sklearn.naive_bayes, type(model).__name__)(**model.get_params()).fit(X, y)
    model.fit(X, y)
    for name in (name for name in vars(peer) if name.endswith("_")):
        got, want = (getattr(fitted, name) for fitted in (model, peer))
        assert_allclose(*((np.hstack(got), np.hstack(want)) if type(want) is list else (got, want)))
    assert_allclose(model.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-10)


@containers
@pytest.mark.parametrize("cls", [MultinomialNB, BernoulliNB, CategoricalNB])
def test_no_smoothing_rules_classes_out_exactly(cls, container):
    X = container([[1.0, 0, 1], [1, 0, 0], [0, 1, 1]])
    model = cls(alpha=0).fit(X, [0, 0, 1])
    assert_array_equal(model.predict_proba(X), [[1, 0], [1, 0], [0, 1]])
    assert_array_equal(model.predict(X), [0, 0, 1])


@pytest.mark.parametrize("cls", [GaussianNB, MultinomialNB, BernoulliNB, CategoricalNB])
def test_a_class_not_yet_seen_has_probability_zero(cls):
    X, y, _ = table()
    probabilities = cls().partial_fit(X, y, classes=[0, 1, 2, 3]).predict_proba(X)
    assert_allclose(probabilities, np.c_[cls().fit(X, y).predict_proba(X), 0 * y], atol=1e-12)


def test_batches_share_one_smoothing():
    X, y, _ = table()
    model = GaussianNB(var_smoothing=0.5).partial_fit(X[:150], y[:150], [0, 1, 2])
    assert_allclose(
        model.partial_fit(X[150:], y[150:]).var_, GaussianNB(var_smoothing=0.5).fit(X, y).var_
    )


def test_a_sparse_timestamp_column_costs_no_accuracy():
    X, y, _ = table()
    model = GaussianNB().fit(shifted := sp.csr_array(X + 1.7e9 * np.eye(7)[0]), y)
    assert_allclose(
        model.predict_proba(shifted), GaussianNB().fit(X, y).predict_proba(X), atol=1e-5
    )


def test_constant_features_leave_the_priors():
    model = GaussianNB().fit(np.full((4, 2), 0.1), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[0.1, 0.1], [1, 1]]), [[0.25, 0.75]] * 2, atol=1e-6)


@containers
@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (MultinomialNB(), -1, "Negative values.* row 1, column 1"),
        (CategoricalNB(), -1, "Negative values.* row 1, column 1"),
        (CategoricalNB(), 0.5, "whole numbers.* row 1, column 1"),
        (CategoricalNB(), 1e12, "Column 1 of X has codes up to"),
        (CategoricalNB(min_categories=[2]), 1, "min_categories"),
        (BernoulliNB(binarize=None), 7, "0 or 1, but column 1"),
        (MultinomialNB(alpha=[1, 2, 3]), 1, "alpha has shape"),
        (MultinomialNB(class_prior=[0.5, 0.6]), 1, "class_prior must sum to 1"),
        (GaussianNB(priors=[1]), 1, "priors has shape"),
    ],
)
def test_bad_training_input_is_named(model, value, message, container):
    with pytest.raises(ValueError, match=message):
        model.fit(container([[1.0, 0], [0, value]]), [0, 1])


@containers
def test_an_unseen_category_is_named(container):
    with pytest.raises(ValueError, match=r"not seen.* 2\.0 at row 0, column 1"):
        CategoricalNB().fit([[2, 0], [0, 1]], [0, 1]).predict(container([[2.0, 2]]))


@pytest.mark.parametrize("unit", [2.0**-80, 2.0**70])
def test_variances_outside_the_range_of_float32(unit):
    X, y, _ = table()
    scaled = (X * unit).astype(np.float32)
    want = GaussianNB().fit(X, y).predict_proba(X)
    assert_allclose(GaussianNB().fit(scaled, y).predict_proba(scaled), want, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [GaussianNB(), MultinomialNB(), MultinomialNB(alpha=0), ComplementNB(), BernoulliNB(),
     CategoricalNB(), MultinomialNB(class_prior=[0, 1])],
)  # fmt: skip
def test_two_classes_are_picked_as_the_likelier_in_either_order(model):
    X, y, _ = table(n=1001, k=2)
    X[y == 0, 0] = 0
    joint = model.fit(X, y).predict_joint_log_proba(X)
    for rows in (X, np.asfortranarray(X)):
        assert_allclose(model.predict_joint_log_proba(rows), joint)
        assert_array_equal(model.predict(rows), joint.argmax(1))
