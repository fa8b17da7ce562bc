import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml._engines import curvature, newton, proximal_newton
from fastml.linear_model import LogisticRegression
from fastml.reference import logistic as twin

pytestmark = pytest.mark.filterwarnings("error")


def problem(n_rows, n_features, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(0, 0.5, (n_classes, n_features))[y]
    return X * (rng.random(X.shape) < 0.7), y


def objective(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    coef, intercept = model.coef_.astype(float), model.intercept_.astype(float)
    return twin.objective(X, y, weights, coef, intercept, model.C, model.l1_ratio)


@given(
    shape=st.tuples(st.integers(8, 40), st.integers(1, 6), st.integers(2, 4), st.integers(0, 99)),
    C=st.sampled_from([0.05, 1, 10]),
    l1_ratio=st.sampled_from([0, 0, 0.5, 1]),
    fit_intercept=st.booleans(),
)
def test_every_solver_reaches_the_twins_objective(shape, C, l1_ratio, fit_intercept):
    X, y = problem(*shape)
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    fitted = twin.logistic_regression(X, y, weights, C, l1_ratio, fit_intercept)
    want = twin.objective(X, y, weights, *fitted, C, l1_ratio)

    def check():
        for data in (X, sp.csr_array(X)):
            model = LogisticRegression(
                C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-7
            )
            assert objective(model.fit(data, y, weights), X, y, weights) == pytest.approx(
                want, 1e-7
            )
            assert fit_intercept or not model.intercept_.any()

    check()
    with pytest.MonkeyPatch.context() as patch:  # as on larger, and then on wide data
        patch.setattr(newton, "_MOST_WORK", 0)
        check()
        patch.setattr(curvature.Curvature, "_full_cost", np.inf)
        check()
        patch.setattr(curvature, "_MOST_PRODUCTS", 0)
        patch.setattr(proximal_newton, "_LARGEST_GRAM", 0)
        patch.setattr(proximal_newton, "_FEWEST_ADMITTED", 5)
        check()


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris"])
@pytest.mark.parametrize("C", [1, 1e4])
def test_defaults_converge_on_unscaled_data(name, C):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    peer = linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert objective(LogisticRegression(C=C).fit(X, y), X, y) <= objective(peer, X, y) * (1 + 1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_a_penalty_units_and_offsets_are_irrelevant(n_classes, container):
    X, y = problem(200, 4, n_classes)
    model = LogisticRegression(C=np.inf)
    want = model.fit(X, y).predict_proba(X)
    odd = np.c_[X * [1e-9, 1e9, 1, 1] + [0, 0, 1.7e9, 0], X[:, 3], np.full(200, 0.1)]
    assert_allclose(model.fit(container(odd), y).predict_proba(odd), want, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_sweeps_over_columns_handle_a_penalised_intercept(l1_ratio, seed, monkeypatch):
    X, y = problem(60, 5, 2, seed)
    X = np.c_[X + seed, np.full(60, 0.6 * seed)]  # the last competes with the intercept
    model = LogisticRegression(l1_ratio=l1_ratio, solver="liblinear", tol=1e-9, max_iter=1000)
    want = model.fit(X, y).decision_function(X)
    monkeypatch.setattr(newton, "_MOST_WORK", 0)
    monkeypatch.setattr(proximal_newton, "_LARGEST_GRAM", 0)
    assert_allclose(model.fit(sp.csr_array(X), y).decision_function(X), want, atol=1e-4)


def test_separable_classes_end_without_a_penalty():
    X, y = np.arange(20.0)[:, None], np.arange(20) // 10
    assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("n_classes", "dtype"), [(2, float), (3, float), (3, np.float32)])
def test_tall_data_with_a_rare_column(n_classes, dtype):
    X, y = problem(50_000, 8, n_classes)
    X[:, 0] = (np.arange(len(y)) % 1000 == 1) * (1 + y)
    model = LogisticRegression().fit(X.astype(dtype), y)
    peer = linear_model.LogisticRegression(solver="newton-cholesky").fit(X, y)
    assert objective(model, X, y) <= objective(peer, X, y) * (1 + 1e-5)
    assert model.coef_.dtype == model.predict_proba(X.astype(dtype)).dtype == dtype
    with fastml.config_context(n_threads=1):
        assert_array_equal(LogisticRegression().fit(X.astype(dtype), y).coef_, model.coef_)
    X[40_001, 5] = np.nan
    with pytest.raises(ValueError, match="row 40001, column 5"):
        model.fit(X.astype(dtype), y)


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (3, {"class_weight": "balanced", "solver": "newton-cholesky"}),
        (2, {"class_weight": {0: 3}, "solver": "newton-cholesky"}),
        (2, {"solver": "liblinear", "intercept_scaling": 0.3}),
        (2, {"solver": "liblinear", "intercept_scaling": 3, "l1_ratio": 1, "C": 0.3}),
    ],
)
def test_options_mean_what_they_do_in_scikit_learn(n_classes, options):
    X, y = problem(90, 5, n_classes)
    X, y = X + 0.5, np.minimum(y, np.arange(90) % 4)
    model = LogisticRegression(tol=1e-9, **options).fit(X, y)
    peer = linear_model.LogisticRegression(tol=1e-9, random_state=0, **options).fit(X, y)
    assert_array_equal(model.coef_ == 0, peer.coef_ == 0)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(model, method)(X), getattr(peer, method)(X), atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_warm_start_and_max_iter(l1_ratio):
    X, y = problem(80, 5, 3)
    X[:, 0] += 1e6
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert LogisticRegression(l1_ratio=l1_ratio, max_iter=1).fit(X, y).n_iter_ == [1]
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True).fit(X, y)
    assert model.n_iter_ > model.fit(X, y).n_iter_ == [1]
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.fit(X, y % 2)


def test_log_probabilities_stay_finite():
    model = LogisticRegression().fit([[0], [1]], [0, 1])
    assert model.predict_log_proba([[1e5]])[0, 0] == pytest.approx(-model.coef_[0, 0] * 1e5, 1e-4)


def test_callbacks_and_verbose_see_each_iteration(capsys):
    X, y = problem(80, 5, 2)
    monitor = ScoringMonitor(scoring="neg_log_loss")
    model = LogisticRegression(verbose=1).set_callbacks(monitor).fit(X, y)
    assert capsys.readouterr().out.count("objective") == model.n_iter_[0]
    assert len(monitor.get_logs().data) == model.n_iter_[0] + 1


@pytest.mark.parametrize(("n_rows", "n_classes"), [(3, 3), (50, 5), (101, 19)])
def test_partial_tiles_and_several_panels(n_rows, n_classes, small_blocks):
    X, y = problem(n_rows, 7, n_classes)
    peer = linear_model.LogisticRegression(tol=1e-10, solver="newton-cholesky")
    with warnings.catch_warnings(action="ignore"):
        want = peer.fit(X, y).predict_proba(X)
    for dtype in (np.float32, np.float64):
        got = LogisticRegression(tol=1e-5).fit(X.astype(dtype), y).predict_proba(X)
        assert_allclose(got, want, atol=1e-3)


@pytest.mark.parametrize("shape", [(150, 400), (900, 450)])
@pytest.mark.parametrize("near_copies", [False, True])
def test_a_trial_of_the_diagonal_ends_at_the_minimum(shape, near_copies):
    X, y = problem(*shape, 2)
    if near_copies:  # only their difference tells the classes apart
        X = 300 * np.random.default_rng(1).normal(size=shape)
        X[:, 0] = X[:, 1] + y
    exact = LogisticRegression(tol=1e-9, max_iter=1000).fit(X, y)
    found = LogisticRegression(max_iter=200).fit(X, y)
    assert objective(found, X, y) <= 1.002 * objective(exact, X, y)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"solver": "liblinear"}])
def test_wide_data_in_mixed_units_reaches_the_minimum(options):
    X, y = problem(80, 400, 2)
    X = (X + 3) * 10 ** np.random.default_rng(1).uniform(-2, 3, 400)
    exact = LogisticRegression(tol=1e-8, max_iter=1000, **options).fit(X, y)
    found = LogisticRegression(**options).fit(X, y)
    assert objective(found, X, y) <= 1.01 * objective(exact, X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_diagonal_does_not_stop_short_on_collinear_columns(n_classes, monkeypatch):
    X, y = problem(600, 150, n_classes)
    X += 100 * np.random.default_rng(1).normal(size=(600, 8)) @ X[:8]
    exact = LogisticRegression(tol=1e-9, max_iter=1000).fit(X, y)
    monkeypatch.setattr(curvature, "blocks_pay", lambda *_: False)
    found = LogisticRegression(max_iter=1000).fit(X, y)
    assert objective(found, X, y) <= 1.01 * objective(exact, X, y)
