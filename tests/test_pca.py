import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition as peer

from fastml.decomposition import PCA
from fastml.reference.pca import principal_components

pytestmark = pytest.mark.xdist_group("test_moments")


def sample(n, d, seed=0):
    return np.random.default_rng(seed).normal(2, 1, (n, d)) * np.linspace(3, 0.5, d)


@given(
    st.integers(0, 999),
    st.integers(2, 30),
    st.integers(1, 20),
    st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array]),
)
def test_components_equal_the_twins(seed, n, d, layout):
    X = sample(n, d, seed)
    model, (components, variances) = PCA().fit(layout(X)), principal_components(X)
    assert_allclose(model.explained_variance_, variances, atol=1e-10)
    assert_allclose(model.components_[: n - 1], components[: n - 1], atol=1e-7)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(n, d)), atol=1e-8)
    assert_allclose(model.inverse_transform(model.transform(layout(X))), X, atol=1e-8)


@pytest.mark.parametrize("shape", [(200, 12), (15, 40)])
@pytest.mark.parametrize("n_components", [1, 3, 0.8])
def test_everything_equals_the_peers(shape, n_components):
    X = sample(*shape)
    ours, theirs = (cls(n_components, svd_solver="full").fit(X) for cls in (PCA, peer.PCA))
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)


@pytest.mark.parametrize("rank", [1, 3, 7])
def test_minkas_estimate_equals_the_peers(rank):
    rng = np.random.default_rng(rank)
    X = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 10)) / 2 + rng.normal(size=(60, 10))
    assert PCA("mle").fit(X).n_components_ == peer.PCA("mle").fit(X).n_components_


def test_whitening_gives_unit_variance_and_leaves_the_density_alone():
    X = sample(100, 4) * 1e-20
    X = np.c_[X, X[:, 0] + X[:, 1]]
    model = PCA(whiten=True).fit(X)
    assert_allclose(model.transform(X).std(0, ddof=1), [1, 1, 1, 1, 0])
    assert_allclose(model.inverse_transform(model.transform(X)), X)
    assert_allclose(PCA(2, whiten=True).fit(X).score(X), PCA(2).fit(X).score(X))


@pytest.mark.parametrize("shape", [(300, 5), (10, 25)])
def test_small_axes_survive_a_huge_column(shape):
    X = sample(*shape)
    Z = X - X.mean(0)
    rest = np.delete(Z - np.outer(Z[:, 2], Z[:, 2] @ Z) / (Z[:, 2] @ Z[:, 2]), 2, axis=1)
    X[:, 2] *= 1e12
    model, want = PCA(3).fit(X), principal_components(rest)[1]
    assert_allclose(model.explained_variance_[1:], want[:2], rtol=1e-8)
    assert_allclose(model.noise_variance_, want[2:].sum() / (min(shape) - 3), rtol=1e-8)


def test_the_full_solver_resolves_nearly_equal_columns():
    X = sample(300, 2)
    X[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    got = PCA(svd_solver="full").fit(X).explained_variance_
    assert_allclose(got, principal_components(X)[1], rtol=1e-5)


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_large_sparse_data_gives_the_dense_result(shape):
    X = sp.random_array(shape, density=0.01, format="csr", rng=0)
    model, dense = PCA(3, random_state=0).fit(X), PCA(3, svd_solver="full").fit(X.toarray())
    assert_allclose(model.components_, dense.components_, atol=1e-7)
    assert_allclose(model.explained_variance_ratio_, dense.explained_variance_ratio_)
    with pytest.raises(ValueError, match="partial_fit cannot continue"):
        model.partial_fit(X)


@pytest.mark.parametrize("signal", [0, 1])
def test_krylov_passes_capture_as_much_as_the_peers_power_iterations(signal):
    rng = np.random.default_rng(0)
    X = signal * rng.normal(size=(700, 6)) @ rng.normal(size=(6, 650)) + rng.normal(size=(700, 650))
    ours, theirs = (
        cls(4, random_state=0).fit(X).transform(X).var(0).sum() for cls in (PCA, peer.PCA)
    )
    assert ours >= theirs * (1 - 1e-9)


def test_float32_products_keep_float32_accuracy():
    X = (sample(8000, 120) + 1000).astype(np.float32)
    model = PCA(10).fit(X)
    assert model.components_.dtype == model.transform(X).dtype == np.float32
    assert_allclose(model.explained_variance_, principal_components(X.astype(float))[1][:10], 1e-6)


def test_partial_fit_takes_single_rows_and_continues_a_fit():
    X = sample(30, 5)
    by_row = PCA(3)
    for row in X:
        by_row.partial_fit([row])
    for model in (by_row, PCA(3).fit(X[:20]).partial_fit(X[20:])):
        assert_allclose(model.transform(X), PCA(3).fit_transform(X), atol=1e-10)


@pytest.mark.parametrize("shape", [(9, 3), (3, 9), (1, 4)])
def test_data_without_variance_gives_zeros(shape):
    model = PCA(whiten=True).fit(np.full(shape, 0.1))
    assert not model.explained_variance_ratio_.any()
    assert not model.transform(np.ones(shape)).any()


def test_no_components_leave_only_noise():
    X = sample(20, 3)
    model = PCA(0).fit(X)
    assert model.transform(X).shape == (20, 0)
    assert_allclose(model.noise_variance_, X.var(0, ddof=1).mean())


@pytest.mark.parametrize(("n_rows", "count"), [(500, 40), (100, 40), (30, 29)])
def test_a_nanosecond_timestamp_costs_the_other_axes_nothing(n_rows, count):
    X = np.random.default_rng(0).normal(size=(n_rows, 40))
    X[:, 2] = 1.7e18 + 1e16 * X[:, 2]
    white = PCA(count, whiten=True).fit(X).transform(X)
    assert_allclose(np.cov(white.T), np.eye(count), atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
def test_slight_noise_beside_long_axes_keeps_its_density(layout):
    X = sample(203, 9) * np.where(np.arange(9) < 5, 1e6, 1)
    model = PCA(5).fit(X)
    along = model.transform(X)
    beside = X - model.inverse_transform(along)
    variances = np.r_[model.explained_variance_, [model.noise_variance_] * 4]
    squares = along**2 @ (1 / variances[:5]) + (beside**2).sum(1) / variances[5]
    want = -(squares + np.log(2 * np.pi * variances).sum()) / 2
    assert_allclose(model.score_samples(layout(X)), want, atol=1e-7)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("count", "offset"), [(5, 0), (5, 1e9), (70, 1e9)])
def test_many_rows_are_projected_from_their_mean(order, count, offset):
    X = np.array(sample(301, 70) + offset, order=order)
    model = PCA(count).fit(X)
    assert_allclose(model.transform(X), (X - model.mean_) @ model.components_.T, atol=1e-12)
    X[300, 69] = np.nan
    with pytest.raises(ValueError, match="NaN at row 300"):
        model.transform(X)
