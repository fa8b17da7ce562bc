import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn import neighbors as peer

from fastml.neighbors import KernelDensity
from fastml.reference import density as twin

pytestmark = pytest.mark.xdist_group("test_neighbors")


@pytest.mark.parametrize("kernel", twin.KERNELS)
@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 700),
    d=st.integers(1, 6),
    bandwidth=st.sampled_from([0.3, 1.0, 3.0]),
    p=st.sampled_from([1, 2, 3, math.inf]),
)
def test_density_is_the_twins(kernel, seed, n, d, bandwidth, p):
    rng = np.random.default_rng(seed)
    X, weights, query = rng.normal(size=(n, d)), rng.random(n), rng.normal(size=d)
    model = KernelDensity(kernel=kernel, bandwidth=bandwidth, metric="minkowski")
    model.set_params(metric_params={"p": p}).fit(X, sample_weight=weights)
    want = twin.density(X, weights, query, kernel, bandwidth, p)
    assert_allclose(np.exp(model.score([query])), want, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("kernel", twin.KERNELS)
@pytest.mark.parametrize("bandwidth", [1.0, "scott", "silverman"])
def test_density_and_draws_are_the_peers(kernel, bandwidth):
    X = np.random.default_rng(0).integers(0, 9, (300, 3)) / 2  # some lie on the kernel's edge
    ours = KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(X)
    theirs = peer.KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(X)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-7)
    if kernel in ("gaussian", "tophat"):
        assert_allclose(ours.sample(9, 0), theirs.sample(9, 0))


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_log_density_is_accurate_far_from_the_data(unit):
    x, far = np.random.default_rng(0).normal(size=2000), np.array([[-1e4], [0.1], [50]])
    want = logsumexp(-((far - x) ** 2) / 0.02, axis=1) - np.log(200 * unit * (2 * np.pi) ** 0.5)
    model = KernelDensity(bandwidth=0.1 * unit).fit(x[:, None] * unit)
    assert_allclose(model.score_samples(far * unit), want, rtol=1e-12)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "linear"])
@pytest.mark.parametrize("bandwidth", [0.05, 2])
def test_haversine_density_is_the_peers(kernel, bandwidth):
    X = np.random.default_rng(0).uniform(-1, 1, (500, 2)) * [np.pi / 2, np.pi]
    options = {"kernel": kernel, "bandwidth": bandwidth, "metric": "haversine"}
    want = peer.KernelDensity(**options).fit(X).score_samples(X[:50])
    assert_allclose(KernelDensity(**options).fit(X).score_samples(X[:50]), want, atol=1e-9)


def test_tolerances_bound_the_error():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    model = KernelDensity(bandwidth=0.1).fit(X)
    exact = np.exp(model.score_samples(X[:200] * 2))
    for tolerance in ({"rtol": 1e-2, "atol": 0}, {"rtol": 0, "atol": 1e-3}):
        loose = np.exp(model.set_params(**tolerance).score_samples(X[:200] * 2))
        assert_allclose(loose, exact, **tolerance)
        assert (loose != exact).any()


@pytest.mark.parametrize("kernel", twin.KERNELS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_draws_follow_the_density(kernel, metric):
    model = KernelDensity(kernel=kernel, metric=metric)
    model.fit([[0, 0], [0.5, 0]], sample_weight=[3, 1])
    side = (np.arange(200) + 0.5) / 200 * 0.7
    grid = np.stack(np.meshgrid(side, side + 0.0017), -1).reshape(-1, 2)
    chance = np.exp(model.score_samples(grid)).mean() * 0.7**2
    drawn = model.sample(40_000, random_state=0)
    assert ((drawn > 0) & (drawn < 0.7)).all(1).mean() == pytest.approx(chance, abs=0.007)
