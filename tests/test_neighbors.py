import math
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors as peer
from sklearn.metrics.pairwise import haversine_distances

import fastml
from fastml._engines import kd_tree, quantised
from fastml._engines.distance_metrics import Metric
from fastml._engines.matrix import from_scipy, frozen
from fastml._engines.neighbors import Index
from fastml._engines.quantised import CodeBook
from fastml._kernels.distances import COSINE
from fastml._runtime import simd_pairs
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from fastml.reference import neighbors as twin


@pytest.fixture(autouse=True, scope="module")
def sift_few_rows():
    """So that small data is scanned too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantised, "_SIFTED_ROWS", 1)
        yield


@st.composite
def grids(draw):
    """Training rows and queries of small whole numbers, so that ties are many and exact."""
    n, d = draw(st.integers(1, 90)), draw(st.integers(1, 19))
    rng, top = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([1, 2, 20]))
    return np.split(rng.integers(-top, top + 1, (n + 7, d)).astype(float), [n])


def every_method(X, queries, p):
    for tree in (True, False):
        yield Index(frozen(X), Metric(p), tree), frozen(queries)
    yield Index(from_scipy(sp.csr_array(X)), Metric(p)), from_scipy(sp.csr_array(queries))


def assert_true_neighbours(found, exact):
    distances, indices = found
    assert_array_equal(indices, np.argsort(exact, kind="stable")[:, : indices.shape[1]])
    assert_allclose(distances, np.take_along_axis(exact, indices, 1), rtol=1e-12)


@given(grids(), st.sampled_from([1.0, 2.0, 3.0, math.inf]), st.integers(1, 12))
def test_every_method_finds_the_twins_neighbours(data, p, k):
    X, queries = data
    k, distance = min(k, len(X)), partial(twin.minkowski, p=p)
    want = np.array([twin.nearest(X, query, k, distance) for query in queries])
    radii = want[:, -1, 0] * (1 if p != 3 else 1 + 1e-12)
    inside = [twin.within(X, *case, distance) for case in zip(queries, radii, strict=True)]
    for index, asked in every_method(X, queries, p):
        distances, indices = index.nearest(asked, k)
        assert_array_equal(indices, want[..., 1])
        assert_allclose(distances, want[..., 0], rtol=1e-14)
        found = index.within(asked, radii)
        assert [part.tolist() for part in np.split(found.indices, found.indptr[1:-1])] == inside


@given(grids(), st.sampled_from([COSINE, 0.5]))
def test_cosine_and_fractional_orders_match_the_twin(data, p):
    X, queries = data
    X[0] = queries[0] = 0
    k, distance = min(5, len(X)), twin.cosine if p == COSINE else partial(twin.minkowski, p=p)
    want = np.array([twin.nearest(X, query, k, distance) for query in queries])
    for index, asked in every_method(X, queries, p):
        distances, indices = index.nearest(asked, k)
        assert_allclose(distances, want[..., 0], rtol=1e-12, atol=1e-14)
        assert p != COSINE or indices[0].tolist() == list(range(k))


@given(grids(), st.booleans(), arrays(int, 90, elements=st.integers(0, 3)))
def test_votes_and_means_match_the_twin(data, by_distance, y):
    X, queries = data
    queries[0], y, k = X[0], y[: len(X)], min(4, len(X))
    found = [twin.nearest(X, query, k) for query in queries]
    options = {"n_neighbors": k, "weights": "distance" if by_distance else "uniform"}
    classifier = KNeighborsClassifier(**options).fit(X, y)
    shares = classifier.predict_proba(queries)
    assert_allclose(shares, [twin.vote_shares(near, y, by_distance) for near in found])
    assert_array_equal(classifier.predict(queries), classifier.classes_[shares.argmax(1)])
    means = KNeighborsRegressor(**options).fit(X, y).predict(queries)
    assert_allclose(means, [twin.mean_target(near, y, by_distance) for near in found])


HARD = {
    "timestamps": lambda X: X + np.r_[1.7e9, np.zeros(X.shape[1] - 1)],
    "float32 offset": lambda X: (X + 1e4).astype(np.float32),
    "mixed units": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "heavy tails": lambda X: np.exp(6 * X),
    "far clusters": lambda X: X + 1e7 * (np.arange(len(X)) % 3)[:, None],
    "mostly equal": lambda X: X * (np.arange(len(X)) % 97 == 0)[:, None],
}


@pytest.mark.parametrize("spoil", HARD.values(), ids=HARD)
@pytest.mark.parametrize("features", [3, 21])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_neighbours_are_true_on_hard_data(spoil, features, metric, small_blocks):
    X, queries = np.split(spoil(np.random.default_rng(0).normal(size=(1100, features))), [1000])
    model, exact = NearestNeighbors(metric=metric).fit(X), cdist(queries, X, metric)
    assert_true_neighbours(model.kneighbors(queries), exact)
    assert_true_neighbours(model.fit(sp.csr_array(X)).kneighbors(queries), exact)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_squares_may_leave_the_range_of_floats(scale):
    X, queries = np.split(np.random.default_rng(0).normal(size=(220, 3)), [200])
    for index, asked in every_method(X * scale, queries * scale, 2.0):
        assert_true_neighbours(index.nearest(asked, 3), cdist(queries, X) * scale)


def test_float64_queries_are_not_cast_down():
    model = NearestNeighbors(n_neighbors=1).fit(np.float32([[0], [1]]))
    assert model.kneighbors([[0.5 + 1e-12]])[1].item() == 1


def test_small_angles_are_told_apart():
    X = np.random.default_rng(0).normal(1e5, 1, (300, 20)).astype(np.float32)
    units = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    indices = NearestNeighbors(metric="cosine").fit(X).kneighbors(X)[1]
    assert_array_equal(indices, np.argsort(cdist(units, units))[:, :5])


def test_leading_components_lose_no_neighbour(small_blocks):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 6)) @ rng.normal(size=(6, 70)) + rng.normal(1e6, 0.1, (2300, 70))
    X[5::1100] += rng.normal(0, 50, (3, 70))
    index = Index(frozen(X[:2100]), Metric(2.0))
    index._layouts[True] = book = CodeBook(index.X, 2.0, project=True)
    assert book.codes.head <= 8
    assert_true_neighbours(index.nearest(frozen(X[2100:]), 4), cdist(X[2100:], X[:2100]))
    assert CodeBook(frozen(rng.normal(size=(2100, 300))), 2.0, project=True).codes.head > 80


def test_a_head_of_components_loses_no_neighbour(monkeypatch):
    rng = np.random.default_rng(0)
    X, axes = rng.normal(size=(2200, 9)) / np.arange(1, 10), np.linalg.qr(rng.random((9, 9)))[0]
    monkeypatch.setattr(quantised, "_leading_axes", lambda *_: (axes.astype(np.float32), 4))
    index = Index(frozen(X[:2101]), Metric(2.0))
    index._layouts[True] = CodeBook(index.X, 2.0, project=True)
    assert_true_neighbours(index.nearest(frozen(X[2101:]), 4), cdist(X[2101:], X[:2101]))


def test_a_tree_joined_from_subtrees_with_sorted_queries(monkeypatch, small_blocks):
    monkeypatch.setattr(kd_tree, "_SUBTREE_POINTS", 100)
    rng = np.random.default_rng(0)
    X, queries = rng.poisson(0.7, (1500, 3)).astype(float), rng.integers(0, 8, (600, 3)) / 2
    model, exact = NearestNeighbors(n_neighbors=40).fit(X), cdist(queries, X)
    assert_true_neighbours(model.kneighbors(queries), exact)
    assert_array_equal(model.radius_neighbors_graph(queries, 1.5).toarray(), exact <= 1.5)


def test_pair_products_without_the_instruction(monkeypatch):
    from numba import njit

    from fastml._runtime.simd import load, store

    def products(pair, pairs, out):
        store(out, 0, simd_pairs.pair_products(pair[0], load(pairs, 0)))

    halves, out = (
        np.random.default_rng(0).integers(-16000, 16000, (17, 2), np.int16),
        np.zeros((2, 16), int),
    )
    words = halves.view(np.int32).ravel()
    njit(products)(words, words[1:], out[0])
    monkeypatch.setattr(simd_pairs, "_INSTRUCTIONS", ())
    njit(products)(words, words[1:], out[1])
    assert_array_equal(out[0], out[1])
    assert_array_equal(out[0, :4], halves[1:5].astype(int) @ halves[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": 3},
        {"metric": "cosine"},
        {"metric": "chebyshev"},
        {"metric": "sqeuclidean"},
        {"metric": "canberra"},
        {"metric": "correlation"},
        {"metric": "nan_euclidean"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 5)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(4) + 0.5}},
        {"metric_params": {"w": np.arange(1.0, 5)}},
        {"metric": lambda a, b: abs(a - b).sum()},
        {"metric": "precomputed"},
    ],
)
def test_searches_and_graphs_are_the_peers(options):
    X, queries = np.split(np.random.default_rng(0).normal(size=(50, 4)), [40])
    if options.get("metric") == "precomputed":
        X, queries = cdist(X, X), cdist(queries, X)
    ours = NearestNeighbors(radius=1.7, **options).fit(X)
    theirs = peer.NearestNeighbors(radius=1.7, algorithm="brute", **options).fit(X)
    assert ours.effective_metric_ == theirs.effective_metric_
    for asked in (queries, None):
        assert_allclose(ours.kneighbors(asked), theirs.kneighbors(asked))
        results = [m.radius_neighbors(asked, sort_results=True) for m in (ours, theirs)]
        for got, want in zip(*map(np.concatenate, results), strict=True):
            assert_allclose(got, want)
        for graph in ("kneighbors_graph", "radius_neighbors_graph"):
            for mode in ("connectivity", "distance"):
                got, want = (getattr(m, graph)(asked, mode=mode) for m in (ours, theirs))
                assert type(got) is type(want)
                assert_allclose(got.toarray(), want.toarray())


@pytest.mark.parametrize("n_rows", [40, 900])  # codes; a tree
def test_haversine_neighbours_are_true_across_poles_and_the_date_line(n_rows):
    places = np.random.default_rng(0).uniform(-1, 1, (n_rows + 9, 2)) * [np.pi / 2, np.pi]
    X, queries = np.split(places, [n_rows])
    queries[:2] = [np.pi / 2, 1], [0, np.pi]
    model, exact = NearestNeighbors(metric="haversine").fit(X), haversine_distances(queries, X)
    assert_true_neighbours(found := model.kneighbors(queries), exact)
    inside = model.radius_neighbors(queries, found[0][:, -1], sort_results=True)[1]
    assert_array_equal(list(inside), found[1])
    assert model.radius_neighbors_graph(queries, np.inf).nnz == 9 * n_rows


def test_rows_with_no_feature_in_common_are_the_last_neighbours(tmp_path):
    model = NearestNeighbors(n_neighbors=3, metric="nan_euclidean")
    fastml.save(model.fit([[np.nan, 0], [3, 9], [1, np.nan]]), path := tmp_path / "model")
    distances, indices = fastml.load(path).kneighbors([[0, np.nan]])
    assert_allclose(distances**2, [[2, 18, np.inf]])
    assert indices.tolist() == [[2, 1, 0]]


def test_a_sparse_graph_serves_as_precomputed_distances():
    X = np.random.default_rng(0).normal(size=(30, 2))
    direct = NearestNeighbors().fit(X)
    graph = direct.kneighbors_graph(X, 6, mode="distance")
    model = NearestNeighbors(metric="precomputed").fit(graph)
    assert_array_equal(model.kneighbors(), direct.kneighbors())
    with pytest.raises(ValueError, match="7 neighbors per sample"):
        model.kneighbors(graph, 7)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_several_outputs_are_the_peers(weights):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.integers(0, 3, (60, 2))
    for cls in (KNeighborsClassifier, KNeighborsRegressor):
        ours = cls(weights=weights).fit(X, y)
        theirs = getattr(peer, cls.__name__)(weights=weights).fit(X, y)
        for method in {"predict", "predict_proba"} & set(dir(cls)):
            assert_allclose(getattr(ours, method)(None), getattr(theirs, method)(None))


def test_one_search_serves_every_smaller_k():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (200, 3)), rng.integers(0, 4, 200)
    model = KNeighborsClassifier(9, weights="distance").fit(X, y)
    distances, indices = model.kneighbors(X + 0.5)
    for k in (1, 4):
        want = KNeighborsClassifier(k, weights="distance").fit(X, y).predict(X + 0.5)
        assert_array_equal(model._predict_from(distances[:, :k], indices[:, :k]), want)


def test_a_row_is_not_its_own_neighbour_among_duplicates():
    indices = NearestNeighbors(n_neighbors=2).fit(np.zeros((5, 1))).kneighbors()[1]
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_changing_a_sparse_matrix_after_fit_changes_nothing():
    X = sp.csr_array(np.eye(6))
    model = NearestNeighbors(n_neighbors=1).fit(X)
    X.indices[:] = 10**6
    assert model.kneighbors(np.eye(6))[1].ravel().tolist() == list(range(6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.kneighbors(n_neighbors=6), "n_neighbors < n_samples_fit"),
        (lambda m: m.kneighbors(n_neighbors=0), "'n_neighbors' parameter"),
        (lambda m: m.radius_neighbors(radius=np.nan), "'radius' parameter"),
        (lambda m: m.radius_neighbors(radius=[1, 2]), "radius has shape"),
        (lambda m: m.set_params(metric="haversine").fit([[0, 0, 0]]), "needs 2 features"),
        (lambda m: m.set_params(metric_params={"q": 1}).fit([[0]]), "no parameter 'q'"),
        (lambda m: m.set_params(metric="hamming").fit(sp.eye(2)), "not valid for sparse"),
        (lambda m: m.set_params(metric="correlation").fit(np.ones((6, 2))).kneighbors(), "NaN"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(NearestNeighbors().fit(np.eye(6)))
