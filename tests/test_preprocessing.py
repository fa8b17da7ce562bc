import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as peer

from fastml.preprocessing import Normalizer, PolynomialFeatures, StandardScaler
from fastml.reference import preprocessing as twin

pytestmark = pytest.mark.xdist_group("test_moments")
LAYOUTS = st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])


@st.composite
def matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = draw(st.integers(2, 12)), draw(st.integers(1, 6))
    return rng.normal(size=shape) * (rng.random(shape) < 0.6)


def dense(X):
    return X.toarray() if sp.issparse(X) else X


@given(matrices(), st.sampled_from("CF"), st.booleans())
def test_standard_scaler_equals_the_twin(X, order, gap):
    X = np.array(X, order=order)
    X[0, 0] = np.nan if gap else X[0, 0]
    model = StandardScaler().fit(X)
    assert_allclose(model.transform(X), twin.standardise(X.tolist()), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
def test_batches_with_gaps_and_weights_equal_the_peers_fit(layout, small_blocks):
    rng = np.random.default_rng(0)
    X, weights = rng.choice([0, 0, 1.5, 4, np.nan], (60, 4)), rng.random(60)
    X[:30, 1] = np.nan
    ours = StandardScaler(with_mean=False)
    for rows in (slice(30), slice(30, None)):
        ours.partial_fit(layout(X[rows]), sample_weight=weights[rows])
    theirs = peer.StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)
    result = ours.transform(layout(X))
    assert type(result) is type(layout(X))
    assert_allclose(dense(result), theirs.transform(X))


def test_rounding_is_not_scaled_up_but_tiny_and_distant_columns_are():
    steps = np.arange(1000.0) % 2
    X = np.c_[np.where(steps, 0.1 + 0.2, 0.3), steps * 1e-30, 1.7e15 + 8 * steps]
    assert_allclose(StandardScaler().fit_transform(X).std(0), [0, 1, 1], atol=1e-12)


@given(
    matrices(), LAYOUTS, st.sampled_from(["l1", "l2", "max"]), st.sampled_from([1, 1e-305, 1e300])
)
def test_normalizer_equals_the_twin_at_any_magnitude(X, layout, norm, unit):
    got = dense(Normalizer(norm).transform(layout(X * unit)))
    assert_allclose(got, [twin.normalise(row, norm) for row in X.tolist()], atol=1e-12)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_normalizer_finds_nan(norm):
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        Normalizer(norm).transform([[1, 2], [np.nan, 3]])


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@given(
    matrices(),
    st.integers(0, 4),
    st.integers(0, 3),
    st.booleans(),
    st.booleans(),
    st.sampled_from("CF"),
)
def test_polynomial_equals_the_twin(layout, X, lowest, more, interactions, bias, order):
    degree, bias = (lowest, lowest + more), bias or not lowest + more
    model = PolynomialFeatures(
        degree, interaction_only=interactions, include_bias=bias, order=order
    )
    got = model.fit_transform(layout(X))
    assert got.has_canonical_format if sp.issparse(got) else got.flags[order]
    assert_allclose(dense(got), [twin.polynomial(row, *degree, interactions, bias) for row in X])
    assert_allclose(dense(got), np.prod(X[:, None] ** model.powers_, axis=2))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_interactions_of_more_columns_than_there_are_leave_the_bias(layout):
    model = PolynomialFeatures((4, 5), interaction_only=True)
    assert_array_equal(dense(model.fit_transform(layout(np.full((9, 3), 2.0)))), np.ones((9, 1)))


def test_polynomial_columns_past_32_bits():
    X = sp.csr_array(([2.0, 3.0], [5, 99_999], [0, 2]), (1, 100_000))
    ours, theirs = (
        cls(2).fit_transform(X) for cls in (PolynomialFeatures, peer.PolynomialFeatures)
    )
    assert_array_equal(ours.indices, theirs.indices)
    assert_array_equal(ours.data, theirs.data)


@pytest.mark.parametrize(("shape", "degree"), [((1000, 100), 8), ((2, 5000), 5000)])
def test_an_output_that_cannot_fit_is_refused(shape, degree):
    for layout in (np.asarray, sp.csr_array):
        with pytest.raises(ValueError, match="cannot fit"):
            PolynomialFeatures(degree).fit_transform(layout(np.ones(shape)))


@pytest.mark.parametrize("cls", [StandardScaler, Normalizer, PolynomialFeatures])
def test_frames_come_back_like_the_peers(cls):
    frame = pd.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 1, 0]}, index=[7, 8, 9])
    got, want = (
        c().set_output(transform="pandas").fit_transform(frame)
        for c in (cls, getattr(peer, cls.__name__))
    )
    pd.testing.assert_frame_equal(got, want)


def test_many_short_rows_equal_the_peers(small_blocks):
    X = np.random.default_rng(0).normal(3, 2, (6007, 3))
    assert_allclose(StandardScaler().fit_transform(X), peer.scale(X), atol=1e-12)
    got = PolynomialFeatures((2, 3), order="F").fit_transform(X)
    assert_allclose(got, peer.PolynomialFeatures((2, 3)).fit_transform(X))
    model = StandardScaler().fit(X)
    for row in (5, 6006):
        with pytest.raises(ValueError, match=f"infinity at row {row}"):
            model.transform(np.where(np.arange(6007)[:, None] == row, np.inf, X))
