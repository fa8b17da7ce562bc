"""SVC, SVR and OneClassSVM as users see them, beside scikit-learn's."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm as libsvm
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

from fastml import svm
from fastml._engines import smo
from fastml._runtime.progress import Progress
from fastml.svm import SVC, SVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def classes(n=300, k=4, d=8, seed=0):
    return make_classification(n, d, n_informative=5, n_classes=k, random_state=seed)


def dense(array):
    return array.toarray() if sp.issparse(array) else array


def half_sparse(X):
    rare = sp.random_array((len(X), 60), density=0.05, rng=0)
    return sp.hstack([sp.csr_array(X), rare], format="csr")


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("name, k", [("SVC", 2), ("SVC", 4), ("SVR", 4), ("OneClassSVM", 2)])
def test_layout_and_signs_are_scikit_learns(name, k, kernel, sparse):
    X, y = classes(120, k)
    X = half_sparse(X + 1) if sparse else X + 1
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    # A small gamma keeps the sigmoid problem convex, and so its optimum unique.
    options = {"gamma": 0.002, "coef0": -0.5} if kernel == "sigmoid" else {"coef0": 1}
    if name == "SVC":
        options |= {"class_weight": "balanced", "decision_function_shape": "ovo"}
    ours, theirs = (
        getattr(module, name)(kernel=kernel, tol=1e-8, **options).fit(X, y, sample_weight=weights)
        for module in (svm, libsvm)
    )
    assert_array_equal(ours.support_, theirs.support_)
    counts = theirs.n_support_ if name == "SVC" else [len(theirs.support_)]
    assert_array_equal(ours.n_support_, counts)
    assert ours._gamma == pytest.approx(theirs._gamma, rel=1e-12)
    attributes = ["support_vectors_", "dual_coef_", "intercept_", *["coef_"][: kernel == "linear"]]
    for attribute in attributes:
        got, want = getattr(ours, attribute), getattr(theirs, attribute)
        assert sp.issparse(got) == sp.issparse(want), attribute
        assert_allclose(dense(got), dense(want), rtol=1e-4, atol=5e-3, err_msg=attribute)
    method = "predict" if name == "SVR" else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("break_ties", [False, True])
def test_votes_and_ties_are_scikit_learns(break_ties):
    X, y = classes(200, 6)
    query = np.random.default_rng(0).normal(size=(2000, 8))
    ours, theirs = (m.SVC(tol=1e-9, break_ties=break_ties).fit(X, y) for m in (svm, libsvm))
    assert_array_equal(ours.predict(query), theirs.predict(query))
    assert_allclose(ours.decision_function(query), theirs.decision_function(query), atol=1e-5)
    with pytest.raises(ValueError, match="break_ties"):
        ours.set_params(break_ties=True, decision_function_shape="ovo").predict(query)


@pytest.mark.parametrize("k, d", [(2, 8), (4, 8), (7, 300)])
def test_predict_follows_the_float64_decisions_next_to_a_boundary(k, d):
    X, y = classes(700, k, d)
    model = SVC(C=10, decision_function_shape="ovo").fit(X, y)

    def exact(rows):
        decisions = model.decision_function(rows).reshape(len(rows), -1)
        first, second = np.triu_indices(k, 1)
        winners = np.where(decisions * (-1 if k == 2 else 1) > 0, first, second)
        return (winners[:, :, None] == np.arange(k)).sum(axis=1).argmax(axis=1)

    near, far = X[:350].copy(), X[350:].copy()
    for _ in range(30):
        middle = (near + far) / 2
        same = exact(middle) == exact(near)
        near[same], far[~same] = middle[same], middle[~same]
    query = np.r_[near, far, X]
    assert_array_equal(model.predict(query), exact(query))
    assert_array_equal(model.predict(query[:9]), exact(query[:9]))


def test_wide_classes_proven_one_at_a_time_are_those_of_the_full_vote():
    X, y = make_blobs(3000, 6, centers=10, cluster_std=3, random_state=0)
    X = X @ np.random.default_rng(0).normal(size=(6, 200))
    model = SVC(decision_function_shape="ovo").fit(X[:1000], y[:1000])
    in_small_batches = np.concatenate([model.predict(rows) for rows in np.split(X, 10)])
    assert_array_equal(model.predict(X), in_small_batches)


def test_regression_values_are_exact_in_any_batch():
    X, _ = classes(1500)
    model = SVR().fit(X, X[:, 0] * X[:, 1])
    K = np.exp(-model._gamma * cdist(X, model.support_vectors_, "sqeuclidean"))
    want = K @ model.dual_coef_[0] + model.intercept_
    for count in (1, 100, 1500):
        assert_allclose(model.predict(X[:count]), want[:count], rtol=0, atol=1e-11)


@pytest.mark.parametrize("cls", [SVC, SVR, OneClassSVM])
def test_precomputed_and_callable_kernels_give_the_named_kernels_model(cls):
    X, y = classes(400, 3)
    weights = np.arange(400) % 3
    method = "predict" if cls is SVR else "decision_function"

    def outputs(kernel, train, query):
        model = cls(kernel=kernel, gamma=0.1, tol=1e-8).fit(train, y, sample_weight=weights)
        return getattr(model, method)(query)

    want, K = outputs("rbf", X, X[:50]), rbf_kernel(X, gamma=0.1)
    assert_allclose(outputs("precomputed", K, K[:50]), want, atol=1e-6)
    assert_allclose(outputs(lambda A, B: rbf_kernel(A, B, 0.1), X, X[:50]), want, atol=1e-6)


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A])


def test_a_callable_kernel_takes_any_objects():
    model = SVC(kernel=shared_letters).fit(["aab", "ab", "xy", "xyz"], [0, 0, 1, 1])
    assert pickle.loads(pickle.dumps(model)).predict(["zy", "ba"]).tolist() == [1, 0]


def test_bad_kernels_are_refused():
    X, y = classes(40, 2)
    with pytest.raises(ValueError, match="one value for each pair"):
        SVC(kernel=lambda A, B: A).fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        SVC(kernel=lambda A, B: A @ B.T * np.nan).fit(X, y)
    with pytest.raises(ValueError, match="square"):
        SVC(kernel="precomputed").fit(X, y)
    with pytest.raises(TypeError, match="Sparse"):
        SVC(kernel="precomputed").fit(sp.csr_array(X @ X.T), y)
    for kernel in ("rbf", "poly", "linear"):
        with pytest.raises(ValueError, match="Scale X"):
            SVC(kernel=kernel).fit(X * 1e200, y)


def test_cross_validation_slices_a_precomputed_kernel():
    X, y = classes(90, 3)
    scores = cross_val_score(SVC(kernel="precomputed"), rbf_kernel(X, gamma=0.1), y)
    assert_array_equal(scores, cross_val_score(SVC(gamma=0.1), X, y))


@pytest.mark.parametrize("k", [2, 4])
def test_probabilities_are_as_good_as_scikit_learns_and_agree_with_predict(k):
    X, y = classes(1600, k)
    ours, theirs = (
        m.SVC(probability=True, random_state=0).fit(X[:600], y[:600]) for m in (svm, libsvm)
    )
    got, want = ours.predict_proba(X[600:]), theirs.predict_proba(X[600:])
    assert_allclose(got.sum(axis=1), 1)
    assert np.abs(got - want).mean() < 0.02
    assert log_loss(y[600:], got) < 1.02 * log_loss(y[600:], want)
    assert_allclose(ours.probA_, theirs.probA_, rtol=0.2)
    assert_array_equal(ours.predict(X[600:]), got.argmax(axis=1))
    assert_allclose(ours.predict_log_proba(X[:5]), np.log(ours.predict_proba(X[:5])))


def test_probabilities_with_tiny_classes_and_without_calibration():
    X, y = [[0.0], [1], [2], [3]], [0, 1, 2, 2]
    assert_allclose(SVC(probability=True).fit(X, y).predict_proba(X).sum(axis=1), 1)
    assert not hasattr(SVC(**libsvm.SVC().get_params()).fit(X, y), "predict_proba")
    with pytest.raises(NotFittedError):
        SVC().fit(X, y).set_params(probability=True).predict_proba(X)


def test_rows_and_classes_of_weight_zero_are_dropped():
    X, y = classes(200, 3)
    kept = (y != 1) & (np.arange(200) >= 20)
    options = {"class_weight": "balanced", "probability": True, "random_state": 0}
    model = SVC(**options).fit(np.where(kept[:, None], X, 1e200), y, sample_weight=kept)
    dropped = SVC(**options).fit(X[kept], y[kept])
    assert_array_equal(model.classes_, [0, 2])
    assert_array_equal(X[model.support_], dropped.support_vectors_)
    assert_array_equal(model.predict_proba(X), dropped.predict_proba(X))
    with pytest.raises(ValueError, match="1 class"):
        SVC().fit(X, y, sample_weight=y == 0)
    assert 1 not in SVC(class_weight={0: 1, 1: 0, 2: 1}).fit(X, y).predict(X)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_offset_features_give_the_same_model(kernel, container):
    X, y = classes(400, 2)
    X = np.round(X * 64) / 64
    near, far = (
        SVC(kernel=kernel, gamma=0.1, tol=1e-6).fit(rows, y).decision_function(rows)
        for rows in (container(X), container(X + 1.7e9))
    )
    assert_allclose(far, near, atol=1e-4)


def test_offset_and_tiny_targets_give_the_same_model():
    X, y = classes(400)
    want = SVR(tol=1e-6).fit(X, y).predict(X)
    assert_allclose(SVR(tol=1e-6).fit(X, y + 1.7e9).predict(X) - 1.7e9, want, atol=1e-4)
    for unit in (1e-30, 1e30):
        scaled = SVR(C=unit, epsilon=0.1 * unit, tol=1e-6 * unit).fit(X, y * unit)
        assert_allclose(scaled.predict(X) / unit, want, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_clusters_very_far_apart_do_not_disturb_each_other(container):
    X, y = classes(80, 2)
    X, side = np.round(X * 64) / 64, (np.arange(80) % 2)[:, None]
    near, far = (
        SVC(gamma=0.1, tol=1e-8).fit(rows, y).decision_function(rows)
        for rows in (container(X + 100 * side), container(X + 1e9 * side))
    )
    assert_allclose(far, near, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_dense_and_sparse_rows_mix_and_empty_columns_cost_nothing(kernel):
    X, y = classes(300, 3)
    X = half_sparse(X)
    model = SVC(kernel=kernel, gamma=0.1, tol=1e-7)
    want = model.fit(X.toarray()[:200], y[:200]).decision_function(X.toarray())
    assert_allclose(model.decision_function(X), want, atol=1e-9)
    assert_allclose(model.fit(X[:200], y[:200]).decision_function(X.toarray()), want, atol=1e-5)
    hashed = sp.csr_array((X.data, X.indices * 1_000_000, X.indptr), (300, 10**8))
    assert_allclose(model.fit(hashed[:200], y[:200]).decision_function(hashed), want, atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_a_model_without_support_vectors_is_a_constant(kernel, sparse):
    X = sp.eye_array(6, format="csr") if sparse and kernel != "precomputed" else np.eye(6)
    model = SVR(kernel=kernel, epsilon=10).fit(X, np.arange(6))
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(X), 2.5)


def peak_mib(call):
    call()  # compiles
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_a_few_long_support_vectors_do_not_make_a_sparse_batch_dense():
    X = sp.random_array((8, 2**14), density=0.02, rng=0, format="csr")
    query = sp.random_array((4000, 2**14), density=1e-4, rng=0, format="csr")
    model = SVC().fit(X, np.arange(8) % 2)
    assert peak_mib(lambda: model.decision_function(query)) < 40


def test_degenerate_problems_end():
    X, y = classes(300, 2)
    assert len(OneClassSVM(nu=1).fit(X).support_) == 300
    assert SVC().fit(np.ones((300, 3)) / 3, y)._gamma == 1
    assert np.ptp(SVC().fit(sp.csr_array((300, 3)), y).decision_function(X[:, :3])) < 1e-9
    assert SVC(C=np.inf, gamma=1).fit(X, y).score(X, y) == 1
    assert np.isfinite(SVC().fit(X, y).decision_function(X * 1e200)).all()
    assert len(set(SVC().fit(X, y).predict(X * 1e200))) == 1


@pytest.mark.parametrize("n", [60, 260])
def test_a_stalled_fit_ends_and_blames_the_scaling(n):
    X = np.random.default_rng(0).normal(size=(n, 3)) * [1, 1e3, 1e6]
    with pytest.warns(ConvergenceWarning, match="stalled.*badly scaled") as caught:
        model = SVC(kernel="linear").fit(X, np.arange(n) % 2)
    assert model.fit_status_ == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("gap, spans", [(1e5, 9), (1.0, 51)])
def test_a_gap_that_stops_closing_is_given_up_sooner_far_from_tol(gap, spans):
    with Progress("SVC") as progress:
        watch = smo._Watch(1000, smo.Settings(tol=1e-3), progress)
        watch.note(1e13, 1, 1.0, None, 0.0)
        while watch.status is smo.Status.CONVERGED:
            watch.note(gap, 10**6, 1.0, None, 0.0)
    assert watch.steps // 10**6 == spans


def test_max_iter_and_verbose(capsys):
    X, y = classes(900, 2)
    with pytest.warns(ConvergenceWarning, match="max_iter=7") as caught:
        model = SVR(max_iter=7, verbose=True).fit(X, y)
    assert (model.n_iter_, model.fit_status_, caught[0].filename) == (7, 1, __file__)
    assert capsys.readouterr().out.startswith("7 steps, KKT gap")


def test_edited_attributes_are_used_or_refused():
    X, y = classes(90, 3)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    before = model.decision_function(X)
    model.intercept_ = model.intercept_ + 1
    assert_allclose(model.decision_function(X), before + 1)
    table = SVC(kernel="precomputed").fit(X @ X.T, y)
    for fitted, rows, name, value in (
        (model, X, "n_support_", model.n_support_ + 1),
        (model, X, "support_vectors_", model.support_vectors_[1:]),
        (table, X @ X.T, "support_", table.support_ + 90),
    ):
        edited = copy.copy(fitted)
        setattr(edited, name, value)
        with pytest.raises(ValueError, match=r"support|dual_coef_"):
            edited.predict(rows)
