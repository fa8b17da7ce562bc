"""The solver: optimal in float64, as good as LIBSVM and the twin, however it gets there."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm as libsvm
from sklearn.datasets import make_classification

import fastml
from fastml import svm
from fastml._engines import smo
from fastml._engines.matrix import frozen
from fastml._engines.svm import class_groups, pair_problem, without
from fastml._engines.svm_gram import Gram
from fastml._engines.svm_sources import DenseSource, KernelFunction
from fastml._engines.svm_space import Points
from fastml._runtime.progress import Progress
from fastml.reference import smo as twin


def data(n=1200, d=8, k=2):
    return make_classification(n, d, n_informative=6, n_classes=k, flip_y=0.05, random_state=0)


def kernel_matrix(model, X):
    if model.kernel == "rbf":
        return np.exp(-model._gamma * cdist(X, X, "sqeuclidean"))
    if model.kernel == "linear":
        return X @ X.T
    inner = model._gamma * X @ X.T + model.coef0
    return inner**model.degree if model.kernel == "poly" else np.tanh(inner)


def dual(model, K, y):
    """The dual objective, to be minimised, and the KKT gap, both in float64."""
    beta, coefficients = np.zeros(len(y)), model.dual_coef_
    beta[model.support_] = (coefficients.toarray() if sp.issparse(coefficients) else coefficients)[
        0
    ]
    name, epsilon = type(model).__name__, getattr(model, "epsilon", 0)
    if name == "SVC":
        target, low, high = 2.0 * y - 1, model.C * (y - 1), model.C * y
    else:
        target, low, high = (y, -model.C, model.C) if name == "SVR" else (0 * y, 0, 1)
    assert ((low <= beta) & (beta <= high)).all()
    total = model.nu * len(y) if name == "OneClassSVM" else 0
    assert abs(beta.sum() - total) <= 1e-10 * np.abs(beta).sum()
    error = K @ beta - target
    rising = (error + np.where(beta >= 0, epsilon, -epsilon))[beta < high]
    falling = (error + np.where(beta > 0, epsilon, -epsilon))[beta > low]
    objective = beta @ (error - target) / 2 + epsilon * np.abs(beta).sum()
    return objective, falling.max() - rising.min()


def with_outliers(X):
    return np.r_[X[:-20], X[-20:] * 0.3 + 150]


HARD = {
    "default": (lambda X: X, {}),
    "no shrinking": (lambda X: X, {"shrinking": False}),
    "tight": (lambda X: X, {"tol": 1e-9}),
    "large C": (lambda X: X[:, :4], {"C": 3e3, "gamma": 2}),
    "large gamma": (lambda X: X[:, :2], {"gamma": 300, "C": 10}),
    "huge gamma": (lambda X: X, {"gamma": 1e6}),
    "duplicates": (lambda X: X[np.arange(len(X)) % 300], {"C": 100}),
    "offset": (lambda X: X + 1e4, {"gamma": 0.1}),
    "outliers": (with_outliers, {"gamma": 0.1, "C": 10}),
    "float32": (lambda X: X.astype(np.float32), {}),
    "linear": (lambda X: X, {"kernel": "linear", "C": 0.1}),
    "poly": (lambda X: X, {"kernel": "poly", "coef0": 1}),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_optimal_in_float64_and_as_good_as_libsvm(name, case):
    change, options = HARD[case]
    X, y = data()
    X = change(X)
    if name == "OneClassSVM":
        options = {key: value for key, value in options.items() if key != "C"}
    elif name == "SVR":
        options = options | {"C": min(options.get("C", 1), 100)}
    ours, theirs = (getattr(module, name)(**options).fit(X, y) for module in (svm, libsvm))
    K = kernel_matrix(ours, X.astype(float))
    (objective, gap), (wanted, _) = dual(ours, K, y), dual(theirs, K, y)
    assert gap < 1.25 * ours.tol
    assert objective <= wanted + 1e-6 * abs(wanted) + 1e-3


@pytest.mark.parametrize("gamma, coef0", [(0.1, 0), (1, 1), (10, -3)])
def test_the_sigmoid_kernel_ends_at_a_stationary_point(gamma, coef0):
    X, y = data()
    model = svm.SVC(kernel="sigmoid", gamma=gamma, coef0=coef0).fit(X, y)
    assert dual(model, kernel_matrix(model, X), y)[1] < 1.25 * model.tol


KERNELS = {
    "linear": twin.linear,
    "poly": twin.polynomial(0.3, 1, 2),
    "rbf": twin.rbf(0.3),
    "sigmoid": twin.sigmoid(0.003, -1),
}


@given(
    seed=st.integers(0, 2**32 - 1),
    n=st.integers(2, 16),
    kernel=st.sampled_from(list(KERNELS)),
    name=st.sampled_from(["SVC", "SVR", "OneClassSVM"]),
    strength=st.floats(0.05, 1),
    container=st.sampled_from([np.asarray, sp.csr_array]),
)
def test_matches_the_twin(seed, n, kernel, name, strength, container):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n, 3)).round(1), rng.uniform(0.2, 2, n)
    y = rng.normal(size=n) if name == "SVR" else np.resize([1, -1], n)
    shared = KERNELS[kernel], X.tolist()
    if name == "SVC":
        want = twin.classifier(*shared, y.tolist(), (strength * weights).tolist(), 1e-9)
    elif name == "SVR":
        want = twin.regressor(*shared, y.tolist(), (strength * weights).tolist(), 0.1, 1e-9)
    else:
        want = twin.one_class(*shared, weights.tolist(), strength * 0.9, 1e-9)
    options = {"nu": strength * 0.9} if name == "OneClassSVM" else {"C": strength}
    options |= {"gamma": 0.003, "coef0": -1} if kernel == "sigmoid" else {"gamma": 0.3, "coef0": 1}
    model = getattr(svm, name)(kernel=kernel, degree=2, tol=1e-9, **options)
    model.fit(container(X), y, sample_weight=weights)
    got = model.predict(X) if name == "SVR" else model.decision_function(X)
    assert_allclose(got, [want.decision(x) for x in X.tolist()], atol=1e-5)


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_kernel_values_are_accurate_and_symmetric(dtype, tolerance):
    X, everyone = frozen(data(101, 19)[0]), np.arange(101)
    source = DenseSource(X, KernelFunction("rbf", 0.03), X.mean(axis=0), dtype)
    K = np.zeros((101, source.padded(101)), dtype)
    source.fill(X, everyone, source.columns(everyone), K, everyone)
    assert_allclose(K[:, :101], np.exp(-0.03 * cdist(X, X, "sqeuclidean")), rtol=0, atol=tolerance)
    assert_array_equal(K[:, :101], K[:, :101].T)


def wide(n, k, sparse):
    X, y = data(n, 8, k)
    if sparse:
        return sp.hstack([X, sp.random_array((n, 200), density=0.03, rng=0)], format="csr"), y
    return np.c_[X, np.random.default_rng(0).normal(0, 0.1, (n, 500))], y


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("cache_size", [0.01, 1.5, 200])
def test_any_cache_reaches_the_optimum(cache_size, sparse):
    X, y = wide(1200, 2, sparse)
    model = svm.SVC(cache_size=cache_size, C=3).fit(X, y)
    assert dual(model, kernel_matrix(model, X.toarray() if sparse else X), y)[1] < 1.25 * model.tol


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("cache_size", [0.3, 3.5])
def test_pairs_share_a_cache_with_the_same_bits_at_any_thread_count(cache_size, sparse):
    X, y = wide(1800, 4, sparse)
    models = []
    for threads in (1, 3):
        with fastml.config_context(n_threads=threads):
            models.append(svm.SVC(cache_size=cache_size, decision_function_shape="ovo").fit(X, y))
    assert_array_equal(*(model.decision_function(X) for model in models))
    roomy = svm.SVC(decision_function_shape="ovo").fit(X, y)
    assert_allclose(models[0].decision_function(X), roomy.decision_function(X), atol=5e-3)


def test_pairs_and_folds_compute_each_kernel_value_once():
    X, y = data(300, k=3)
    computed = []

    def kernel(A, B):
        computed.append(len(A) * len(B))
        return np.exp(-0.1 * cdist(A, B, "sqeuclidean"))

    svm.SVC(kernel=kernel, probability=True).fit(X, y)
    assert sum(computed) == 300**2


def test_warm_starts_and_held_out_rows_on_one_gram():
    X, y = data()
    rows, settings = np.arange(len(y)), smo.Settings(1e-3)
    space = Points(frozen(X), rows).space(KernelFunction("rbf", 0.1), centred=True)
    gram = Gram(space, class_groups(y, rows, 2), 2**20)

    def solve(C, held_out, start=None):
        order, problem = pair_problem(gram, (0, 1), y, np.full(len(y), C))
        with Progress("test") as progress:
            return order, smo.solve(
                gram, without(problem, held_out[order]), settings, progress, start
            )

    fold = rows % 10 == 0
    order, whole = solve(1.0, rows < 0)
    assert solve(1.0, rows < 0, whole)[1].n_iter == 0
    warm, cold = solve(1.1, fold, whole.scaled(1.1))[1], solve(1.1, fold)[1]
    assert warm.n_iter < cold.n_iter
    assert not warm.beta[fold[order]].any()
    alone = svm.SVC(C=1.1, gamma=0.1).fit(X[~fold], y[~fold])
    assert_allclose(-warm.output - warm.intercept, alone.decision_function(X[order]), atol=5e-3)


@pytest.mark.parametrize("d, cache_size", [(8, 200), (100, 4)])
def test_memory_is_far_below_rows_squared(d, cache_size):
    X, y = data(8000, d)
    model = svm.SVC(cache_size=cache_size).fit(X[:1000], y[:1000])
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * X.nbytes + 20e6  # the kernel matrix would take 256e6


def test_the_bar_follows_the_gap(monkeypatch):
    shown = []
    monkeypatch.setattr(Progress, "advance", lambda _, steps, gap: shown.append((steps, gap)))
    svm.SVC().fit(*data(4000))
    steps, gaps = np.transpose(shown)
    assert steps.sum() == smo.PROGRESS_STEPS
    assert np.count_nonzero(steps) > 2
    assert gaps[0] == 2
    assert gaps[-1] < 1e-3
