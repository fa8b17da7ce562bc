import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, svm
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml._engines import linear_svm as engine
from fastml._engines import newton
from fastml.reference import linear_svm as twin
from fastml.svm import LinearSVC, LinearSVR

pytestmark = pytest.mark.filterwarnings("error")
LOSSES = ["hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive"]


def problem(n_rows, n_features, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(0, 0.5, (n_classes, n_features))[y]
    return X * (rng.random(X.shape) < 0.7), y


def machine(loss, epsilon=0.3, **options):
    if "hinge" in loss:
        return LinearSVC(loss=loss, random_state=0, **options)
    return LinearSVR(loss=loss, epsilon=epsilon, random_state=0, **options)


def objective(model, X, y, weights):
    bias = model.intercept_scaling
    A, coef = np.c_[X, np.full(len(X), bias)], np.append(model.coef_, model.intercept_ / bias)
    return twin.objective(A, y, model.C * weights, coef, model.loss, getattr(model, "epsilon", 0))


@given(
    shape=st.tuples(st.integers(4, 16), st.integers(1, 8), st.just(2), st.integers(0, 99)),
    loss=st.sampled_from(LOSSES),
    C=st.sampled_from([0.02, 1]),
    bias=st.sampled_from([0, 1, 2.5]),
    epsilon=st.sampled_from([0, 0.3]),
)
def test_all_solvers_reach_the_twins_objective(shape, loss, C, bias, epsilon):
    X, y = problem(*shape)
    y, weights = 2.0 * y - 1, (np.arange(len(y)) + 1.0) % 3
    A, epsilon = np.c_[X, np.full(len(X), bias)], epsilon * ("hinge" not in loss)
    coef = twin.linear_svm(A, y, C * weights, loss, epsilon)
    want = twin.objective(A, y, C * weights, coef, loss, epsilon)
    model = machine(
        loss,
        epsilon,
        C=C,
        fit_intercept=bias > 0,
        intercept_scaling=bias or 1,
        tol=1e-8,
        max_iter=10**4,
    )
    for passes, small in ((0, np.inf), (0, 0), (10**4, 0)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(newton, "_MOST_WORK", small)
            patch.setattr(engine, "_dual_passes", lambda *_, passes=passes: passes)
            for data in (X, sp.csr_array(X)):
                got = objective(model.fit(data, y, weights), X, y, weights)
                assert got == pytest.approx(want, 1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (3, {"class_weight": {0: 4, 1: 1, 2: 0.5}}),
        (2, {"class_weight": {0: 4}, "loss": "hinge"}),
        (3, {"penalty": "l1", "intercept_scaling": 3, "C": 0.1}),
        (2, {"penalty": "l1", "fit_intercept": False}),
        (4, {"multi_class": "crammer_singer", "class_weight": {0: 2}}),
        (2, {"multi_class": "crammer_singer", "intercept_scaling": 2}),
    ],
)
def test_options_mean_what_they_do_in_scikit_learn(n_classes, options, container):
    X, y = problem(60, 5, n_classes)
    options = options | {"tol": 1e-8, "max_iter": 10**5, "random_state": 0}
    model, peer = LinearSVC(**options).fit(container(X), y), svm.LinearSVC(**options).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-4)
    assert np.shape(model.intercept_) == np.shape(peer.intercept_)


@pytest.mark.parametrize("loss", LOSSES[:2])
def test_wide_sparse_rows_match_scikit_learn_on_any_threads(loss, small_blocks):
    X = sp.random_array((1500, 4000), density=0.02, rng=0, format="csr") / 5
    y = np.arange(1500) % 3
    model = machine(loss).fit(X, y)
    peer = svm.LinearSVC(loss=loss, tol=1e-7, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)
    with fastml.config_context(n_threads=1):
        assert_array_equal(machine(loss).fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize("loss", LOSSES)
def test_defaults_converge_on_unscaled_data(loss):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    y, ones, model = 2.0 * y - 1, np.ones(len(y)), machine(loss)
    with warnings.catch_warnings(action="ignore"):
        peer = getattr(svm, type(model).__name__)(**model.get_params()).fit(X, y)
    plain = objective(model.fit(X, y), X, y, ones)
    assert plain <= objective(peer, X, y, ones)
    stamped = np.c_[X, 1.7e9 + np.arange(len(y))]  # another column can only help
    assert objective(model.fit(stamped, y), stamped, y, ones) <= plain * (1 + 1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_stalled_dual_is_rescued(loss):
    X, y = problem(60, 700)
    X, y, ones = X + np.r_[1e4, np.zeros(699)], 2.0 * y - 1, np.ones(60)
    scores = (model := machine(loss).fit(X, y)).predict(X)
    assert_array_equal(np.sign(scores), y)
    assert objective(model, X, y, ones) < 1


@pytest.mark.parametrize("loss", LOSSES[2:])
def test_targets_inside_the_tube_need_no_coefficients(loss):
    X, y = problem(30, 3)
    assert_allclose(machine(loss).fit(X, 0.1 * y).coef_, 0, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}])
def test_max_iter_warns_and_bad_values_are_named(options):
    X, y = problem(60, 5, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert LinearSVC(max_iter=1, **options).fit(X, y).n_iter_ == 1
    X[9, 2] = np.inf
    with pytest.raises(ValueError, match="row 9, column 2"):
        LinearSVC(**options).fit(X, y)


def test_l1_needs_the_squared_hinge():
    with pytest.raises(ValueError, match="penalty='l1' and loss='hinge'"):
        LinearSVC("l1", "hinge").fit(*problem(10, 2))


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("shape", "lowest_power"), [((150, 900), -2), ((300, 140), 2)])
def test_a_nearly_hard_margin_reaches_the_minimum(container, shape, lowest_power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 45 / shape[1])
    y = X[:, :20].sum(axis=1) + rng.normal(size=len(X)) > 0
    X *= 10 ** rng.uniform(lowest_power, 2, shape[1])

    def objective(model):
        shortfalls = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
        return shortfalls @ shortfalls + (np.sum(model.coef_**2) + model.intercept_[0] ** 2) / 2

    least = objective(svm.LinearSVC(dual=True, tol=1e-8, max_iter=10**6, random_state=0).fit(X, y))
    assert objective(LinearSVC(random_state=0).fit(container(X), y)) < 1.002 * least
