"""Bias and variance on problems where they are known; information criteria; learning bounds."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import binom
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from fastml import model_selection as ms
from fastml.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from fastml.model_selection import _bias_variance
from fastml.preprocessing import PolynomialFeatures
from fastml.reference import selection as twin


def test_squared_loss_of_a_line_through_a_parabola():
    # For x uniform on [-1, 1], the best line through x² is the constant 1/3.
    rng, n = np.random.default_rng(0), 2000
    X, X_test = rng.uniform(-1, 1, (n, 1)), rng.uniform(-1, 1, (20_000, 1))
    y, y_test = (rows[:, 0] ** 2 + rng.normal(0, 0.5, len(rows)) for rows in (X, X_test))
    parts = ms.bias_variance_decomposition(
        LinearRegression(), X, y, X_test, y_test, y_optimal=X_test[:, 0] ** 2, random_state=0
    )
    assert parts.bias == pytest.approx(4 / 45, rel=0.05)
    assert parts.noise == pytest.approx(0.25, rel=0.05)
    assert parts.variance == pytest.approx((2 * 0.25 + 4 / 45 + 44 / 315) / n, rel=0.25)
    assert parts.loss == pytest.approx(parts.bias + parts.variance + parts.noise, rel=0.02)


def test_zero_one_loss_of_the_majority_class():
    # 14 of 25 labels are "a", so a sample's majority is "b" with a binomial probability.
    y, swing = np.repeat(["a", "b"], [14, 11]), binom.cdf(12, 25, 14 / 25)
    optimal, y_test = np.repeat(["a", "b"], [7, 3]), np.repeat(["a", "b"], [6, 4])
    parts = ms.bias_variance_decomposition(
        DummyClassifier(), np.zeros((25, 1)), y, np.zeros((10, 1)), y_test, y_optimal=optimal,
        loss="zero_one", n_rounds=500, random_state=0,
    )  # fmt: skip
    assert (parts.bias, parts.noise) == (0.3, 0.1)
    assert parts.variance == pytest.approx(swing, abs=0.06)
    assert parts.net_variance == pytest.approx((0.7 - 0.3) * parts.variance)


@given(st.integers(0, 1000), st.booleans())
def test_decomposition_equals_the_twin(seed, squared):
    y, optimal, *predictions = np.random.default_rng(seed).integers(0, 3, (8, 5))
    decompose = _bias_variance._squared if squared else _bias_variance._zero_one
    want = twin.decompose(predictions, y, optimal, squared)
    assert_allclose(decompose(np.array(predictions), y, optimal)[:4], want)


def test_criteria_find_the_degree_of_a_polynomial():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (300, 1))
    y = X[:, 0] ** 3 + rng.normal(size=300)
    models = [make_pipeline(PolynomialFeatures(k), LinearRegression()) for k in range(1, 7)]
    choice = ms.choose_by_criterion(models, X, y)
    assert choice.best_index == 2 == choice.weights.argmax()
    assert choice.best_estimator[0].degree == 3
    assert_allclose(
        choice.values, [sm.OLS(y, X ** np.arange(k + 1)).fit().bic for k in range(1, 7)]
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_criteria_of_logistic_regression_and_the_lasso(classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.integers(classes, size=200)
    models = [LogisticRegression(C=np.inf, tol=1e-8), Lasso(1e-9), Lasso(100)]
    design = sm.add_constant(X)
    want = [
        sm.MNLogit(y, design).fit(disp=0),
        sm.OLS(y, design).fit(),
        sm.OLS(y, design[:, 0]).fit(),
    ]
    found = ms.choose_by_criterion(models, X, y, criterion="aic").values
    assert_allclose(found, [fit.aic for fit in want], rtol=1e-6)
    with pytest.raises(TypeError, match="Ridge has neither"):
        ms.choose_by_criterion([Ridge()], X, y)


def test_bounds():
    assert ms.pac_sample_size(0.1, 0.05, n_hypotheses=973) == 99
    assert ms.pac_sample_size(0.1, 0.05, n_hypotheses=2**5000, agnostic=True) == 173_437
    assert ms.pac_sample_size(13 / 16, 0.5, vc_dimension=2) == math.ceil((8 + 64) * 16 / 13)
    n = ms.pac_sample_size(0.1, 0.05, vc_dimension=10, agnostic=True)
    assert ms.vc_bound(n, 10) <= 0.1 < ms.vc_bound(n - 1, 10)
    assert ms.vc_bound(5, 1000) == 1
    with pytest.raises(ValueError, match="exactly one"):
        ms.pac_sample_size(0.1, 0.1)
    with pytest.raises(ValueError, match="'delta' parameter"):
        ms.vc_bound(10, 1, 0)


def test_the_pac_size_suffices_to_learn_a_threshold():
    n = ms.pac_sample_size(0.1, 0.05, n_hypotheses=100)
    rows = np.random.default_rng(0).integers(100, size=(2000, n))
    learnt = np.where(rows >= 50, rows, 100).min(axis=1)  # the highest consistent threshold
    assert np.mean(learnt - 50 > 10) < 0.05
