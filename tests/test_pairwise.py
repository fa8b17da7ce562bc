import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as peer

from fastml.metrics import pairwise
from fastml.reference import neighbors as twin

pytestmark = pytest.mark.xdist_group("test_neighbors")

DENSE_ONLY = ("haversine_distances", "nan_euclidean_distances")


def rows(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)


@given(
    st.tuples(st.integers(1, 9), st.integers(1, 40), st.integers(1, 20)),
    st.sampled_from([0.5, 1, 2, 3, np.inf, "cosine"]),
    st.sampled_from([np.asarray, sp.csr_array]),
)
def test_distances_are_the_twins(sizes, p, container):
    X, Y = rows(sizes[0], sizes[2]), rows(sizes[1], sizes[2], 1)
    options = {"metric": p} if p == "cosine" else {"metric": "minkowski", "p": p}
    want = [[twin.cosine(x, y) if p == "cosine" else twin.minkowski(x, y, p) for y in Y] for x in X]
    got = pairwise.pairwise_distances(container(X), container(Y), **options)
    assert_allclose(got, want, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("name", [name for name in pairwise.__all__ if name not in DENSE_ONLY])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_results_are_the_peers(name, dtype, small_blocks):
    X, Y = rows(30, 7).astype(dtype), rows(21, 7, 1).astype(dtype)
    tolerance = 500 * np.finfo(dtype).eps
    for pair in ((X,), (X, Y), (sp.csr_array(X), Y), (X, sp.csc_array(Y)), (sp.coo_array(X),)):
        got, want = getattr(pairwise, name)(*pair), getattr(peer, name)(*pair)
        assert got.dtype == dtype
        assert_allclose(got, want, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("polynomial_kernel", {"degree": 6, "gamma": 0.3, "coef0": -1}),
        ("polynomial_kernel", {"degree": 1.5, "coef0": 9}),
        ("rbf_kernel", {"gamma": 2}),
        ("euclidean_distances", {"squared": True}),
        ("pairwise_distances", {"metric": "hamming", "n_jobs": 1}),
        ("pairwise_distances", {"metric": "jaccard"}),
        ("pairwise_distances", {"metric": lambda a, b, c: c * abs(a - b).max(), "c": 2}),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_options_are_the_peers(name, options):
    X, Y = rows(9, 5), rows(6, 5, 1)
    assert_allclose(getattr(pairwise, name)(X, Y, **options), getattr(peer, name)(X, Y, **options))


@pytest.mark.parametrize("metric", ["correlation", "seuclidean", "mahalanobis", "canberra"])
def test_scipys_metrics_among_one_matrix_are_the_peers(metric, small_blocks):
    X = rows(200, 9) * np.logspace(-2, 2, 9) + 1e3
    got = pairwise.pairwise_distances(X, metric=metric)
    assert_allclose(got, peer.pairwise_distances(X, metric=metric), atol=1e-12)
    assert not got.diagonal().any()


@pytest.mark.parametrize("missing", [np.nan, 0])
@pytest.mark.parametrize("squared", [False, True])
def test_gaps_are_left_out_as_by_the_peer_and_at_any_offset(missing, squared):
    X, options = rows(30, 3), {"missing_values": missing, "squared": squared}
    want = peer.nan_euclidean_distances(np.where(X == 0, missing, X), **options)
    got = pairwise.nan_euclidean_distances(np.where(X == 0, missing, X + 1e8), **options)
    assert np.isnan(want).any()
    assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["cosine_distances", "linear_kernel", "manhattan_distances", "rbf_kernel"]
)
@pytest.mark.parametrize("n_features", [90, 130])  # the tile; BLAS
def test_a_mirrored_triangle_and_single_rows_give_the_whole_matrix(name, n_features):
    X, function = rows(211, n_features), getattr(pairwise, name)
    X[100] = 0
    want = function(X, X.copy())
    assert_allclose(function(X[:2], X), want[:2], atol=1e-12)
    want[100, 100] *= name != "cosine_distances"
    assert_allclose(function(X), want, atol=1e-12)


def test_haversine_distances_are_the_peers():
    X, Y = rows(30, 2), rows(21, 2, 1)
    assert_allclose(pairwise.haversine_distances(X, Y), peer.haversine_distances(X, Y), atol=1e-15)


def test_a_function_gets_rows_as_they_are_and_each_pair_once():
    calls, words = [], ["a", "abc", "ab"]
    got = pairwise.pairwise_distances(words, metric=lambda a, b: calls.append(a) or len(a + b))
    assert (got.tolist(), len(calls)) == ([[2, 4, 3], [4, 6, 5], [3, 5, 4]], 6)
    flags = np.tri(2, dtype=bool)
    got = pairwise.pairwise_distances(flags, ~flags, lambda a, b: (a & b).sum())
    assert got.tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sigmoid_kernel_is_accurate_near_zero(dtype):
    x = np.geomspace(1e-20, 100, 999, dtype=dtype)[:, None]
    got = pairwise.sigmoid_kernel(x, np.array([[1], [-1]], dtype), coef0=0)
    assert_allclose(got, np.tanh(x * [1, -1]), rtol=20 * np.finfo(dtype).eps)


def test_sparse_rows_may_give_sparse_similarities_or_go_to_a_function():
    X = sp.csr_array(rows(9, 5))
    assert_allclose(
        pairwise.cosine_similarity(X, dense_output=False).toarray(), peer.cosine_similarity(X)
    )
    got = pairwise.pairwise_distances(X, metric=lambda a, b: abs(a - b).sum())
    assert_allclose(got, pairwise.manhattan_distances(X))


@pytest.mark.parametrize(
    "X",
    [
        rows(40, 5) + 1.7e9,
        (rows(40, 5) + 1e4).astype(np.float32),
        (rows(40, 5) * 1e25).astype(np.float32),
        (rows(40, 5) * 1e-25).astype(np.float32),
    ],
)
def test_offsets_and_extreme_scales_cost_no_accuracy(X):
    for container in (X, sp.csr_array(X)):
        got = pairwise.euclidean_distances(container)
        assert_allclose(got, cdist(X, X), rtol=8 * np.finfo(X.dtype).eps)
        assert_array_equal(got, got.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_rows_in_far_clusters_keep_their_small_distances(dtype):
    X = (rows(40, 70) + 1e3 * (np.arange(40) % 3)[:, None] + 1e4).astype(dtype)
    assert_allclose(
        pairwise.euclidean_distances(X), cdist(X, X), rtol=50 * np.finfo(dtype).eps + 1e-11
    )


def test_a_zero_row_is_at_cosine_distance_zero_from_itself_only():
    assert pairwise.cosine_distances(np.zeros((2, 3))).tolist() == [[0, 1], [1, 0]]


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="Y contains NaN at row 0, column 1"):
        pairwise.rbf_kernel([[0, 1]], [[0, np.nan]])
    with pytest.raises(ValueError, match="X has 2 features, while Y has 1"):
        pairwise.linear_kernel([[0, 1]], [[0]])
