import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import fastml
from fastml._engines import lasso as engine
from fastml._engines import lasso_cv
from fastml._engines.coordinate_descent import Penalty
from fastml._engines.matrix import frozen
from fastml._engines.moments import cross_moments, merge
from fastml.linear_model import ElasticNet, Lasso, LassoCV, lasso_path
from fastml.reference import lasso as twin

pytestmark = pytest.mark.filterwarnings("error")
CONTAINERS = [np.asarray, np.asfortranarray, sp.csr_array]


def problem(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.6)
    X[:, 0] += 9
    y = X[:, :3].sum(axis=1) - 2 * X[:, -1] + rng.normal(size=n_rows)
    return X, y, np.r_[1.0, 1, rng.integers(0, 3, n_rows - 2)]


def use_working_sets(patch):
    for module in (engine, lasso_cv):
        patch.setattr(module, "moments_pay", lambda *_, **__: False)
    patch.setattr(engine, "_FEWEST_ADMITTED", 2)
    patch.setattr(engine, "_SQUARISH", 0)


@pytest.fixture(params=["moments", "working set"])
def each_engine(request, monkeypatch):
    if request.param == "working set":
        use_working_sets(monkeypatch)


@given(
    shape=st.tuples(st.integers(4, 30), st.integers(1, 12), st.integers(0, 99)),
    alpha=st.sampled_from([0.01, 0.3, 50]),
    l1_ratio=st.sampled_from([1, 0.5, 0]),
    options=st.fixed_dictionaries({"fit_intercept": st.booleans(), "positive": st.booleans()}),
)
def test_every_engine_reaches_the_twins_objective(shape, alpha, l1_ratio, options):
    X, y, weights = problem(*shape)
    coef, intercept = twin.elastic_net(X, y, weights, alpha, l1_ratio, **options, max_sweeps=300)
    want = twin.objective(X, y, weights, coef, intercept, alpha, l1_ratio)

    def check(data):
        model = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-10, **options).fit(data, y, weights)
        got = twin.objective(X, y, weights, model.coef_, model.intercept_, alpha, l1_ratio)
        assert got <= want * (1 + 1e-8)
        assert not options["positive"] or model.coef_.min() >= 0
        assert options["fit_intercept"] or model.intercept_ == 0

    check(X)
    with pytest.MonkeyPatch.context() as patch:
        use_working_sets(patch)
        for container in CONTAINERS:
            check(container(X))
        patch.setattr(engine, "_LARGEST_GRAM", 3)
        check(X)
        patch.setattr(engine, "_LARGEST_SPARSE_GRAM", 3)
        check(sp.csr_array(X))


@pytest.mark.parametrize("container", CONTAINERS)
def test_wide_data_matches_scikit_learn_and_the_gap_bounds_the_error(container, small_blocks):
    X, y, weights = problem(60, 600)
    peer = linear_model.Lasso(0.05, tol=1e-11, max_iter=10**5).fit(X, y, weights)
    model = Lasso(0.05).fit(container(X), y, weights)
    best, got = (
        twin.objective(X, y, weights, m.coef_, m.intercept_, 0.05, 1) for m in (peer, model)
    )
    assert got - best <= model.dual_gap_ + 1e-12 <= 1e-4 * np.cov(y, aweights=weights, ddof=0)
    assert got <= best * (1 + 1e-5)
    with fastml.config_context(n_threads=1):
        assert_array_equal(Lasso(0.05).fit(container(X), y, weights).coef_, model.coef_)


@pytest.mark.parametrize("container", CONTAINERS)
def test_offsets_and_constant_columns_change_nothing(container, each_engine):
    X, y, _ = problem(50, 6)
    X = X.round(0)
    want = Lasso(0.05, tol=1e-10).fit(X, y).coef_
    shifted = np.c_[X + np.array([1.7e9, 0, 0, 1e6, 0, 0]), np.full(50, 0.1)]
    got = Lasso(0.05, tol=1e-10).fit(container(shifted), y + 1e6).coef_
    assert_allclose(got, np.r_[want, 0], atol=1e-7)


def test_nearly_collinear_columns_converge(each_engine):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 1e-3 * rng.normal(size=(200, 20))
    y = X @ rng.normal(0, 100, 20)
    assert Lasso(1e-6, tol=1e-8).fit(X, y).score(X, y) > 1 - 1e-8


@pytest.mark.parametrize("container", CONTAINERS)
def test_alpha_zero_is_least_squares(container, each_engine):
    X, y, _ = problem(40, 5)
    want = np.linalg.lstsq(np.c_[X, np.ones(40)], y)[0]
    assert_allclose(Lasso(0, tol=1e-10).fit(container(X), y).coef_, want[:-1], atol=1e-7)


def test_targets_are_fitted_apart_in_scikit_learns_shapes(each_engine):
    X, y, _ = problem(40, 5)
    for Y in (np.c_[y, -2 * y, 0 * y], y[:, None]):
        model, peer = (cls(0.1, tol=1e-10).fit(X, Y) for cls in (Lasso, linear_model.Lasso))
        for name in ("coef_", "intercept_", "dual_gap_", "n_iter_", "sparse_coef_"):
            assert np.shape(getattr(model, name)) == np.shape(getattr(peer, name)), name
        assert_allclose(model.predict(X), peer.predict(X), atol=1e-7)


def test_warm_start_and_max_iter(each_engine):
    X, y, _ = problem(30, 25)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        assert Lasso(1e-3, max_iter=1).fit(X, y).n_iter_ == 1
    model = Lasso(1e-2, tol=1e-12, warm_start=True).fit(X, y)
    assert model.n_iter_ > model.set_params(tol=1e-4).fit(X, y).n_iter_ == 1
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.fit(X[:, 1:], y)


@pytest.mark.parametrize("container", CONTAINERS)
def test_bad_values_are_named_in_working_sets(container, monkeypatch):
    use_working_sets(monkeypatch)
    X, y, weights = problem(20, 5)
    X[7, 3], weights[7] = np.inf, 0
    with pytest.raises(ValueError, match="infinity at row 7, column 3"):
        Lasso().fit(container(X), y, weights)


@pytest.mark.parametrize("options", [{"alphas": 7}, {"alphas": [0.1, 1, 0.5], "positive": True}])
def test_path_matches_scikit_learn(options, each_engine):
    X, y, _ = problem(40, 8)
    want = linear_model.lasso_path(X, y, tol=1e-12, max_iter=10**5, **options)
    got = lasso_path(X, y, tol=1e-12, coef_init=np.ones(8), return_n_iter=True, **options)
    assert_allclose(got[0], want[0])
    assert_allclose(got[1], want[1], atol=1e-7)
    assert len(got[2]) == len(got[3]) == len(want[0])


def test_path_refuses_by_name():
    X, y, _ = problem(10, 3)
    for options, message in [({"alphas": [-1]}, "alphas"), ({"eps": 0}, "eps")]:
        with pytest.raises(ValueError, match=message):
            lasso_path(X, y, **options)
    with pytest.raises(ValueError, match="positive=True is not allowed"):
        lasso_path(X, np.c_[y, y], positive=True)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize(("n_rows", "width", "n_targets"), [(40, 9, 3), (30, 300, 2), (20, 4, 1)])
def test_a_path_for_several_targets_is_multi_task(n_rows, width, n_targets, l1_ratio, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width)) * (np.arange(width) != 3)
    Y = X[:, :3] @ rng.normal(size=(3, n_targets)) + rng.normal(size=(n_rows, n_targets))
    counts = rng.integers(0, 3, n_rows)
    options = {"alphas": 4, "eps": 0.1, "tol": 1e-10, "l1_ratio": l1_ratio}
    repeated = X.repeat(counts, axis=0), Y.repeat(counts, axis=0)
    alphas, expected, _ = linear_model.enet_path(*repeated, max_iter=10_000, **options)
    for start in (None, expected[..., 2]):
        grid, coefs, gaps = ElasticNet.path(
            container(X), Y, sample_weight=counts, coef_init=start, **options
        )
        assert_allclose(grid, alphas)
        assert_allclose(coefs, expected, atol=1e-6)
        assert (gaps < 1e-8).all()


@pytest.mark.parametrize("cv", [KFold(3), ShuffleSplit(2, test_size=0.3, random_state=0)])
def test_cross_validation_matches_the_twin_and_scikit_learn(cv, each_engine):
    X, y, weights = problem(45, 6)
    options = {"alphas": 4, "cv": cv, "tol": 1e-12}
    peer = linear_model.LassoCV(**options).fit(X, y, weights)
    want = twin.held_out_errors(X, y, weights, peer.alphas_, cv.split(X))
    for container in CONTAINERS:
        model = LassoCV(**options).fit(container(X), y, weights)
        assert_allclose(model.mse_path_, want, rtol=1e-7)
        assert model.alpha_ == pytest.approx(peer.alpha_)
        assert_allclose(model.predict(X), peer.predict(X), atol=1e-7)


def test_groups_reach_the_splitter():
    X, y, _ = problem(30, 4)
    groups, model = np.arange(30) % 3, LassoCV(alphas=3, cv=GroupKFold(3))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        model.fit(X, y, groups=groups)
    want = LassoCV(alphas=3, cv=GroupKFold(3).split(X, y, groups)).fit(X, y)
    assert_array_equal(model.mse_path_, want.mse_path_)


def test_merged_moments_are_enough():
    X, y, _ = problem(40, 5)
    moments = merge(*(cross_moments(frozen(X[k::2]), None, y[k::2]) for k in (0, 1)))
    found = engine.MomentsProblem(moments, 0, True, np.zeros(5))
    assert found.solve(Penalty(0.1, 0.0), 1e-10, 100).converged
    assert_allclose(found.coef, twin.elastic_net(X, y, np.ones(40), 0.1)[0], atol=1e-8)


@pytest.mark.parametrize("shape", [(40_000, 50), (100, 20_000)])
def test_x_is_not_copied(shape):
    X, y, _ = problem(*shape)
    model = Lasso(0.5).fit(X, y)
    tracemalloc.start()
    with fastml.config_context(n_threads=1):
        model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@given(
    shape=st.tuples(st.integers(8, 20), st.integers(1, 6), st.integers(2, 3)),
    seed=st.integers(0, 99),
    alpha=st.sampled_from([0.02, 0.3]),
)
def test_the_multi_task_lasso_reaches_the_twins_objective(shape, seed, alpha):
    (n_rows, n_features, n_targets), rng = shape, np.random.default_rng(seed)
    X, Y = rng.normal(size=(n_rows, n_features)), rng.normal(size=(n_rows, n_targets))
    weights = rng.uniform(0.2, 2, n_rows)
    rows = X, Y, weights
    want = twin.multi_task_objective(*rows, twin.multi_task_lasso(*rows, alpha), alpha)
    for data in (X, sp.csr_array(X)):
        coef = lasso_path(data, Y, alphas=[alpha], sample_weight=weights, tol=1e-10)[1][..., 0]
        assert twin.multi_task_objective(*rows, coef, alpha) == pytest.approx(want, 1e-8)


def test_alphas_written_as_text_are_refused():
    with pytest.raises(TypeError, match="not strings"):
        LassoCV(alphas=(1, "0.5"), cv=2).fit(np.eye(4), np.arange(4))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_crowded_working_set_hands_over_to_moments(fit_intercept, monkeypatch):
    X, y, weights = problem(330, 300)
    model = ElasticNet(0.003, fit_intercept=fit_intercept, tol=1e-10, max_iter=10_000)
    solver = engine.DenseProblem(frozen(X), y, weights, fit_intercept, np.zeros(300))
    assert solver.solve(Penalty(0.0015, 0.0015), 1e-10, 10_000).converged
    assert solver._whole
    use_working_sets(monkeypatch)
    model.fit(X, y, weights)
    assert_allclose(solver.coef, model.coef_, atol=1e-6)
    assert_allclose(solver.intercept, model.intercept_, atol=1e-5)
