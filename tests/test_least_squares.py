import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, ShuffleSplit

from fastml.linear_model import BayesianRidge, LinearRegression, Ridge, RidgeCV
from fastml.reference import least_squares as twin

pytestmark = pytest.mark.xdist_group("test_moments")


def sample(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (n, d))
    return X, X @ rng.normal(size=d) + rng.normal(3, 1, n), rng.uniform(0.5, 2, n)


@st.composite
def problems(draw):
    """Tall or wide, with copied and constant columns, repeated rows and rows without weight."""
    n, d = draw(st.integers(4, 25)), draw(st.integers(1, 14))
    X, y, weights = sample(n, d, draw(st.integers(0, 999)))
    if draw(st.booleans()):
        X = np.c_[X, 2 * X[:, 0] - X[:, -1], np.full(n, 0.1)]
    if draw(st.booleans()):
        X[1] = X[2]
    weights[0] *= draw(st.booleans())
    layout = draw(st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array]))
    return X, y, weights, layout, draw(st.booleans())


@given(problems(), st.sampled_from([0, 1e-3, 5.0]))
def test_coefficients_equal_the_twins(problem, alpha):
    X, y, weights, layout, intercept = problem
    model = (Ridge(alpha) if alpha else LinearRegression()).set_params(fit_intercept=intercept)
    model.fit(layout(X), y, weights)
    coef, constant = twin.ridge(X, y, weights, alpha, intercept)
    assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[coef, constant], atol=1e-8)


@given(problems())
def test_leave_one_out_equals_refitting(problem):
    X, y, weights, layout, intercept = problem
    alphas = [1e-6, 0.3, 40]
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True)
    model.fit(layout(X), y, weights)
    errors = [twin.leave_one_out_errors(X, y, weights, alpha, intercept) for alpha in alphas]
    assert_allclose(model.cv_results_.T, weights * np.square(errors), rtol=1e-6, atol=1e-9)
    assert_allclose(model.coef_, twin.ridge(X, y, weights, model.alpha_, intercept)[0], atol=1e-8)


@given(problems())
def test_bayesian_ridge_equals_the_twin_and_its_mode_is_ridges(problem):
    X, y, weights, layout, _ = problem
    model = BayesianRidge(max_iter=3).fit(layout(X), y, weights)
    want = twin.bayesian_ridge(X, y, weights, model.n_iter_)
    for got, value in zip(
        (model.coef_, model.sigma_, model.alpha_, model.lambda_), want, strict=True
    ):
        assert_allclose(got, value, rtol=1e-6, atol=1e-8)
    ridge = Ridge(model.lambda_ / model.alpha_).fit(X, y, weights)
    assert_allclose(model.predict(X), ridge.predict(X), atol=1e-8)


@pytest.mark.parametrize("shape", [(80, 5), (8, 20)])
def test_bayesian_evidence_and_spread_equal_the_peers(shape):
    X, y, weights = sample(*shape)
    ours, theirs = (
        cls(compute_score=True).fit(X, y, weights) for cls in (BayesianRidge, peer.BayesianRidge)
    )
    assert_allclose(ours.scores_, theirs.scores_, rtol=1e-6)
    assert_allclose(ours.predict(X + 1, True), theirs.predict(X + 1, True), rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_statistics_equal_statsmodels(intercept, weighted):
    X, y, weights = sample(40, 4)
    weights = weights if weighted else np.ones(40)
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights if weighted else None)
    want = sm.WLS(y, np.c_[X, np.ones((40, int(intercept)))], weights).fit()
    for name, values in (
        ("standard_error", want.bse),
        ("t_value", want.tvalues),
        ("p_value", want.pvalues),
    ):
        got = np.r_[getattr(model, f"{name}s_"), getattr(model, f"intercept_{name}_")]
        assert_allclose(got[: len(values)], values, rtol=1e-9)
    assert_allclose(
        [
            model.log_likelihood_,
            model.aic_,
            model.bic_,
            model.residual_std_**2,
            model.degrees_of_freedom_,
        ],
        [want.llf, want.aic, want.bic, want.scale, want.df_resid],
    )
    for figure in (want.rsquared, want.rsquared_adj, want.fvalue, *want.conf_int(0.1).ravel()):
        assert f"{figure:.6g}" in model.summary(0.9)


def test_summary_names_columns_and_targets_and_notes_collinearity():
    X, y, _ = sample(30, 2)
    frame = pd.DataFrame(np.c_[X, X.sum(1)], columns=["age", "a\nb", "sum"])
    model = LinearRegression().fit(frame, np.c_[y, -y])
    assert all(
        text in repr(model.summary()) for text in ("\nage ", "'a\\nb'", "target 1", "rank 2")
    )
    assert model.p_values_.shape == (2, 3)
    assert model.condition_number_ == np.inf


@pytest.mark.parametrize("shape", [(50, 6), (6, 15)])
def test_rank_and_singular_values_equal_the_peers(shape):
    X, y, _ = sample(*shape)
    ours, theirs = LinearRegression().fit(X, y), peer.LinearRegression().fit(X, y)
    assert ours.rank_ == theirs.rank_
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-10)


def test_units_and_offsets_change_neither_rank_nor_fit():
    X, y, _ = sample(200, 4)
    X = np.round(X * 64)
    units = np.array([2.0**40, 1, 2.0**-40, 1])
    plain, mixed = (
        LinearRegression().fit(X, y),
        LinearRegression().fit(X * units + [0, 2**40, 0, 0], y),
    )
    assert_allclose(mixed.coef_ * units, plain.coef_, rtol=1e-11)
    assert_allclose(mixed.t_values_, plain.t_values_, rtol=1e-9)
    assert_allclose(mixed.condition_number_, np.linalg.cond(np.corrcoef(X.T)) ** 0.5)


def test_the_shortest_answer_with_collinear_groups_in_far_apart_units():
    X, y, _ = sample(200, 3)
    a, b, c = LinearRegression().fit(X, y).coef_
    units = np.array([1e8, 1e8, 1e-8, 2e-8, 1])
    model = LinearRegression().fit(X[:, [0, 0, 1, 1, 2]] * units, y)
    assert model.rank_ == 3
    assert_allclose(model.coef_ * units, [a / 2, a / 2, b / 5, 4 * b / 5, c], rtol=1e-9)


def test_float32_rounding_is_not_mistaken_for_a_column():
    X, y, _ = sample(500, 2)
    X = np.c_[X, X.sum(1)]
    model = LinearRegression().fit(X.astype(np.float32), y)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-4)


@pytest.mark.parametrize(("degree", "digits"), [(5, 9), (9, 4)])
def test_an_exact_polynomial_is_recovered(degree, digits, small_blocks):
    X = np.arange(21.0)[:, None] ** np.arange(1, degree + 1)
    X = np.tile(X, (250, 1))
    model = LinearRegression().fit(X, X.sum(1))
    assert_allclose(model.coef_, 1, rtol=10.0**-digits)
    assert model.rank_ == degree
    assert LinearRegression(tol=1e-2).fit(X, X.sum(1)).rank_ < degree


@pytest.mark.parametrize("gap", [1, 1e-3])
def test_tall_float32_keeps_its_digits_whatever_the_condition(gap):
    X, y, _ = sample(30_000, 64)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    X, y = X.astype(np.float32), y + np.random.default_rng(1).normal(0, 10, len(y))
    want, got = LinearRegression().fit(X.astype(float), y), LinearRegression().fit(X, y)
    assert got.coef_.dtype == got.predict(X[:1]).dtype == np.float32
    assert_allclose(got.coef_, want.coef_, rtol=1e-5, atol=1e-5)
    assert_allclose(got.standard_errors_, want.standard_errors_, rtol=1e-5)


@pytest.mark.parametrize("shape", [(60, 5), (12, 30)])
def test_a_penalty_acts_rightly_beside_a_huge_column(shape):
    X, y, weights = sample(*shape)
    # So long a column is as good as unpenalised, and 1e5 is still within the twin's reach.
    units, mild = np.ones((2, shape[1]))
    units[2], mild[2] = 1e11, 1e5
    want = twin.ridge(X * mild, y, weights, 3.0)[0] * mild
    for model in (Ridge(3.0), RidgeCV([3.0])):
        assert_allclose(model.fit(X * units, y, weights).coef_ * units, want, atol=1e-7)


@pytest.mark.parametrize("cls", [LinearRegression, Ridge, RidgeCV, BayesianRidge])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_one_row_gives_its_own_target(cls, layout):
    assert_allclose(cls().fit(layout([[1.0, 2.0]]), [3.0]).predict([[5, 0]]), 3)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_values_that_cannot_be_squared_are_refused(size):
    X, y, _ = sample(20, 3)
    with pytest.raises(ValueError, match=r"Column 1 of X .* rescale"):
        LinearRegression().fit(X * [1, size, 1], y)


@pytest.mark.parametrize("shape", [(50, 8), (8, 20)])
def test_positive_coefficients_fit_as_well_as_the_peers(shape):
    X, y, weights = sample(*shape)
    for ours, theirs in (
        (LinearRegression(), peer.LinearRegression()),
        (Ridge(), peer.Ridge(tol=1e-12)),
    ):
        for model in (ours, theirs):
            model.set_params(positive=True).fit(X, y, weights)
        assert ours.coef_.min() == 0
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


def test_each_target_has_its_own_penalty():
    X, y, weights = sample(30, 4)
    Y, alphas = np.c_[y, y**2, -y], [2.0, 0.1, 2.0]
    assert_allclose(
        Ridge(alphas).fit(X, Y, weights).coef_, peer.Ridge(alphas).fit(X, Y, weights).coef_
    )
    with pytest.raises(ValueError, match="alpha has 2 penalties"):
        Ridge([1, 2]).fit(X, Y)


@pytest.mark.parametrize("shape", [(2500, 600), (300, 4000)])
def test_large_sparse_data_iterates_to_the_dense_answer(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.02)
    X[:, 3] = 1.7e9 + rng.integers(0, 4, len(X))
    y, weights = rng.normal(size=(len(X), 2)), rng.uniform(0.5, 2, len(X))
    for model in (Ridge(tol=1e-10), LinearRegression(tol=1e-10), Ridge(tol=1e-8, positive=True)):
        if model.positive and shape[1] > shape[0]:
            continue
        want = model.fit(X, y, weights).coef_
        assert_allclose(model.fit(sp.csr_array(X), y, weights).coef_, want, atol=1e-6)
    with pytest.warns(ConvergenceWarning):
        Ridge(max_iter=1).fit(sp.csr_array(X), y)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha_per_target": True, "store_cv_results": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 4},
        {"cv": ShuffleSplit(3, random_state=0), "scoring": "neg_mean_squared_error"},
    ],
)
@pytest.mark.parametrize("shape", [(40, 6), (20, 30)])
def test_ridge_cv_equals_the_peers(options, shape):
    X, y, weights = sample(*shape)
    Y = np.c_[y, np.sin(y)]
    ours, theirs = (
        cls(np.logspace(-1, 3, 5), **options).fit(X, Y, weights) for cls in (RidgeCV, peer.RidgeCV)
    )
    for name in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), rtol=1e-6, err_msg=name)


def test_ridge_cv_passes_groups_to_the_splitter():
    X, y, _ = sample(40, 3)
    groups = np.arange(40) % 5
    splits = list(GroupKFold(5).split(X, y, groups))
    got = RidgeCV(cv=GroupKFold(5)).fit(X, y, groups=groups).best_score_
    assert_allclose(got, peer.RidgeCV(cv=splits).fit(X, y).best_score_)


def test_ridge_iterates_on_a_few_hundred_wide_sparse_rows():
    X = sp.random_array((400, 600), density=0.02, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=400)
    model = Ridge(tol=1e-10).fit(X, y)
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_, Ridge().fit(X.toarray(), y).coef_, atol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(70, 65), (270, 300)])
def test_few_penalties_give_the_errors_that_many_do(shape, layout, intercept):
    X, y, weights = sample(*shape)
    Y, alphas, weights[3] = np.c_[y, np.cos(y)], [0.1, 30, 1e4], 0
    options = {"fit_intercept": intercept, "store_cv_results": True, "alpha_per_target": True}
    few, many = (RidgeCV(alphas * k, **options).fit(layout(X), Y, weights) for k in (1, 3))
    assert few.alpha_[0] < few.alpha_[1]
    assert_allclose(few.cv_results_, many.cv_results_[..., :3], rtol=1e-6, atol=1e-9)
    assert_allclose(few.coef_, many.coef_, atol=1e-8)


def test_standard_errors_of_hundreds_of_columns():
    X, y, weights = sample(400, 270)
    model, want = LinearRegression().fit(X, y, weights), sm.WLS(y, np.c_[X, X[:, 0] ** 0], weights)
    errors = np.r_[model.standard_errors_, model.intercept_standard_error_]
    assert_allclose(errors, want.fit().bse, rtol=1e-9)


@pytest.mark.parametrize("total_weight", [1, 5])
def test_bayesian_precisions_stay_positive_under_weights_that_sum_to_little(total_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    y = X @ rng.normal(size=20) + rng.normal(size=300)
    model = BayesianRidge().fit(X, y, np.full(300, total_weight / 300))
    assert model.alpha_ > 0 and model.lambda_ > 0 and model.score(X, y) > 0
    assert np.linalg.eigvalsh(model.sigma_).min() > 0
