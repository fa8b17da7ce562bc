import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster as peer
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml._engines import centres as centres_engine
from fastml._engines import kmeans_seeding
from fastml.cluster import KMeans, MiniBatchKMeans, kmeans_plusplus
from fastml.reference import kmeans as reference

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])
containers = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])


@pytest.fixture(autouse=True, scope="module", params=[-np.inf, 5e5], ids=["filtered", "plain"])
def with_and_without_filters(request):
    """Every test meets the filters of large data, and the plain loops of small data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(centres_engine, "_WORTH_A_FILTER", request.param)
        patch.setattr(kmeans_seeding, "_WORTH_A_FILTER", request.param)
        patch.setattr(centres_engine, "_MOST_KEPT_BYTES", 50_000)  # some tests' panels fit
        yield


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d, k = draw(st.integers(12, 50)), draw(st.integers(2, 19)), draw(st.integers(1, 7))
    X = rng.normal(size=(n, d)) + draw(st.sampled_from([0, 3]))
    X[:, 2:] *= rng.random((n, d - 2)) < 0.6
    weights = rng.uniform(0.5, 2, n) * (np.arange(n) % 5 > 0)
    return X, weights, rng.normal(size=(k, d)), draw(st.sampled_from([np.asarray, sp.csr_array]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(problems(), st.sampled_from(["euclidean", "cosine"]))
def test_lloyd_matches_the_reference(problem, metric):
    X, weights, start, container = problem
    model = KMeans(len(start), init=start, tol=0, metric=metric)
    model.fit(container(X), sample_weight=weights)
    centres, labels = reference.lloyd(
        X.tolist(), weights, start.tolist(), cosine=metric == "cosine"
    )
    assert_allclose(model.cluster_centers_, centres, atol=1e-9)
    assert_array_equal(model.labels_, labels)


@given(problems(), st.integers(0, 1000))
def test_seeding_matches_the_reference(problem, seed):
    X, weights, start, container = problem
    k, uniforms = len(start), np.random.RandomState(seed).random_sample(100)
    _, rows = kmeans_plusplus(
        container(X), k, sample_weight=weights, random_state=seed, n_local_trials=3
    )
    assert rows.tolist() == reference.kmeans_plusplus(X.tolist(), weights, k, 3, uniforms)


@given(problems())
def test_minibatches_match_the_reference(problem):
    X, _, start, container = problem
    model, batches = MiniBatchKMeans(len(start), init=start, reassignment_ratio=0), [X[:8], X[8:]]
    for batch in batches:
        model.partial_fit(container(batch))
    centres = reference.minibatch([batch.tolist() for batch in batches], start.tolist())
    assert_allclose(model.cluster_centers_, centres, atol=1e-9)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@containers
def test_a_seed_gives_scikit_learns_model(init, container):
    X = container(load_digits().data + np.random.default_rng(0).random((1797, 64)) * [[1, 0] * 32])
    ours, theirs = (
        cls(10, init=init, n_init=2, random_state=1).fit(X) for cls in (KMeans, peer.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.inertia_, theirs.inertia_)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose(ours.score(X), theirs.score(X))


@pytest.mark.parametrize("n_features", [3, 90, 300])  # Hamerly; Elkan; sums split by cluster
@floats
def test_bounds_never_change_the_result(dtype, n_features, small_blocks):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, 3)) @ rng.normal(size=(3, n_features))).astype(dtype)
    k = 37 if n_features < 300 else 70
    centres = X[:k]
    for _ in range(12):
        labels = cdist(X, centres).argmin(1)
        centres = np.array([X[labels == j].mean(0, dtype=float) for j in range(k)], dtype)
    with fastml.config_context(n_threads=3):
        model = KMeans(k, init=X[:k], max_iter=12, tol=0).fit(X)
    assert model.cluster_centers_.dtype == dtype
    assert_allclose(model.cluster_centers_, centres, atol=1e-5)
    assert_array_equal(model.labels_, cdist(X, centres).argmin(1))


HARD_DATA = {
    "map coordinates": lambda X: X * 2e-4 + 122.35,
    "tight groups far apart": lambda X: X + 1e5 * (np.arange(len(X)) % 2)[:, None],
    "a sentinel": lambda X: np.r_[X[:-1], np.full((1, X.shape[1]), 1e30)],
    "tiny": lambda X: X * 1e-25,
    "huge": lambda X: X * 1e25,
}


@pytest.mark.parametrize("spoil", HARD_DATA.values(), ids=HARD_DATA)
@pytest.mark.parametrize("n_features", [4, 70])
@floats
@containers
def test_labels_and_distances_are_true_on_hard_data(spoil, n_features, dtype, container):
    X = spoil(np.random.default_rng(0).normal(size=(300, n_features))).astype(dtype)
    model = KMeans(6, random_state=0, tol=0).fit(container(X))
    exact = cdist(X, model.cluster_centers_)
    assert_allclose(exact[np.arange(300), model.labels_], exact.min(1), rtol=1e-6)
    assert_array_equal(model.predict(container(X)), model.labels_)
    assert_array_equal(model.predict(container(X[:2])), model.labels_[:2])
    assert_allclose(
        model.transform(container(X)), exact, rtol=1e-4 if dtype is np.float32 else 1e-10
    )
    assert_allclose(model.inertia_, (exact.min(1) ** 2).sum(), rtol=1e-5)
    means = [X[model.labels_ == j].mean(0, dtype=float) for j in range(6)]
    assert_allclose(model.cluster_centers_, means, rtol=1e-6, atol=1e-6 * np.median(abs(X)))


def test_an_outlier_that_leaves_a_cluster_leaves_no_rounding_behind():
    X = np.r_[np.random.default_rng(0).random((50, 1)), [[1e20], [1e20 + 1e5]]]
    model = KMeans(2, init=[[0.9e20], [3e20]], tol=0).fit(X)
    assert_allclose(np.sort(model.cluster_centers_.ravel()), [X[:50].mean(), X[50:].mean()])


@containers
@pytest.mark.parametrize("unit", [2.0**-70, 2.0**70])
def test_the_start_does_not_depend_on_the_unit(container, unit):
    X = np.random.default_rng(0).poisson(15, (600, 40)).astype(float)
    want = kmeans_plusplus(container(X), 5, random_state=0)[1]
    assert_array_equal(kmeans_plusplus(container(X * unit), 5, random_state=0)[1], want)


def test_ties_go_to_the_first_centre():
    model = KMeans(3, init=[[2, 0], [0, 2], [-2, 0]]).fit([[2, 0], [0, 2], [-2, 0]])
    assert_array_equal(model.predict([[0, 0], [-1, 1]] * 20), [0, 1] * 20)


def test_fewer_distinct_rows_than_clusters_end_early():
    X = np.repeat([[0.1, 1], [4.3, 2], [9.7, 7]], 20, axis=0)
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(5, tol=0, random_state=0).fit(X)
    assert model.n_iter_ < 10
    assert_allclose(model.cluster_centers_[model.labels_], X)


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
@containers
def test_cosine_ignores_length_and_zero_rows(cls, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    model = cls(4, metric="cosine", random_state=0).fit(container(X))
    stretched = np.r_[X * rng.lognormal(0, 5, (200, 1)), np.zeros((1, 5))]
    other = cls(4, metric="cosine", random_state=0).fit(container(stretched))
    want = cdist(X, model.cluster_centers_, "cosine")
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert_allclose(other.transform(container(stretched)), np.r_[want, np.ones((1, 4))], atol=1e-9)
    assert_array_equal(other.labels_, np.r_[want.argmin(1), 0])
    assert_allclose([other.inertia_, -other.score(container(stretched))], want.min(1).sum() + 1)


def test_callable_and_misshapen_starts():
    X = np.arange(12.0).reshape(6, 2)
    model = KMeans(2, init=lambda X, k, random_state: X[[-1, 0]]).fit(X)
    assert_array_equal(model.labels_, [1, 1, 1, 0, 0, 0])
    with pytest.raises(ValueError, match="does not match the number of clusters"):
        KMeans(3, init=X[:2]).fit(X)


def test_centres_edited_in_place_are_used():
    model = KMeans(2, init=[[0], [9]]).fit([[0], [9]])
    assert model.predict([[1]] * 9)[0] == 0
    model.cluster_centers_[:] = [[9], [0]]
    assert model.predict([[1]] * 9)[0] == 1


def test_many_clusters_need_no_rows_by_clusters_array():
    X = np.random.default_rng(0).normal(size=(20_000, 16))
    KMeans(2, max_iter=2).fit(X[:99])  # compiles
    tracemalloc.start()
    with fastml.config_context(n_threads=2):
        KMeans(300, max_iter=3, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
