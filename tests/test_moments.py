import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._api.inputs import check_matrix
from fastml._engines import moments as engine
from fastml._engines.matrix import frozen
from fastml._engines.moments import (
    class_cross_moments,
    class_moments,
    cross_moments,
    merge,
    moments,
)
from fastml.reference import moments as twin

LAYOUTS = st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array])


@pytest.fixture(autouse=True, scope="module", params=[0, engine._FEW_VALUES], ids=["kernel", "few"])
def _either_way_to_multiply(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "_FEW_VALUES", request.param)
        yield


def read(X):
    return check_matrix(X, finite=False, keep_fortran=True)


def sample(seed, n, d):
    rng = np.random.default_rng(seed)
    X = rng.integers(-64, 64, (n, d)) / 8 * (rng.random((n, d)) < rng.choice([0.1, 0.7, 1], d))
    weights = rng.integers(0, 3, n) * 0.3
    weights[-1] = 1
    return X, rng.normal(size=(n, 2)), frozen(weights)


@given(st.integers(0, 999), st.integers(1, 700), st.integers(1, 30), LAYOUTS, st.booleans())
def test_moments_equal_the_twins_at_any_offset(seed, n, d, layout, weighted):
    X, y, weights = sample(seed, n, d)
    offset = np.r_[2.0**31, np.zeros(d - 1)]
    given_weights, weights = (weights, weights) if weighted else (None, np.ones(n))
    want = twin.covariance(np.c_[X, y], weights)
    shifted = read(layout(X + offset))
    assert_allclose(cross_moments(shifted, given_weights, y).covariance, want, atol=1e-11)
    found = moments(shifted, given_weights)
    assert_allclose(found.variance, want.diagonal()[:d], atol=1e-11)
    assert_allclose(found.origin - offset + found.offset, twin.mean(X, weights), atol=1e-11)


@given(st.integers(0, 999), st.integers(1, 60), LAYOUTS)
def test_classes_merge_into_the_whole_even_if_one_is_empty(seed, n, layout):
    X, y, weights = sample(seed, n, 5)
    codes, matrix = frozen(np.arange(n) % 3, np.int32), read(layout(X))
    full = class_cross_moments(matrix, codes, 4, weights, y)
    assert_allclose(full.overall().covariance, twin.covariance(np.c_[X, y], weights), atol=1e-11)
    assert_allclose(
        class_moments(matrix, codes, 4, weights).squares, full.squares[:, :5], atol=1e-9
    )


@pytest.mark.parametrize("measure", [moments, cross_moments])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_constant_has_no_variance_beside_rows_without_weight(measure, layout, small_blocks):
    X, weights = np.full((900, 2), [0.1, 1e9 / 3]), np.random.default_rng(0).random(900)
    X[::7], weights[::7] = 1e100, 0
    found = measure(read(layout(X)), frozen(weights))
    assert_array_equal(found.squares, 0)
    assert_array_equal(found.mean, X[1])


@pytest.mark.parametrize("measure", [moments, cross_moments])
def test_a_faint_outlier_as_first_row_costs_no_digits(measure):
    X, weights = np.random.default_rng(0).normal(size=(200, 2)), np.ones(200)
    X[0], weights[0] = 1e9, 1e-20
    want = twin.covariance(X, weights).diagonal()
    assert_allclose(measure(read(X), frozen(weights)).variance, want, rtol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e-25, 1e25])
def test_single_precision_products_are_close_at_any_magnitude(unit):
    X = (np.random.default_rng(0).normal(1000, 1, (3000, 300)) * unit).astype(np.float32)
    want = np.cov(X.T.astype(float), bias=True)
    assert_allclose(cross_moments(read(X), single=True).covariance, want, atol=1e-6 * unit**2)


def test_merging_keeps_the_digits_of_timestamps():
    X = np.random.default_rng(0).integers(0, 8, (90, 1)) / 1024
    a, b = (moments(read(part + 2.0**31)) for part in (X[:37], X[37:]))
    assert_allclose(merge(a, b).variance, X.var(), rtol=1e-13)
