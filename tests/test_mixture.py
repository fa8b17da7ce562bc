from itertools import product

import numpy as np
import pytest
import sklearn.mixture
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._engines import mixture as engine
from fastml._engines.matrix import frozen
from fastml.mixture import GaussianMixture
from fastml.reference import mixture as twin

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
KINDS = ["full", "tied", "diag", "spherical"]


def blobs(n=300, d=5):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) + 4 * (np.arange(n) % 3)[:, None]


@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 19), st.sampled_from(KINDS))
def test_a_step_is_the_twins(seed, k, d, kind):
    rng = np.random.default_rng(seed)
    X, means = rng.normal(size=(rng.integers(20, 150), d)), rng.normal(size=(k, d))
    weights, identities = rng.dirichlet(np.full(k, 5)), np.tile(np.eye(d), (k, 1, 1))
    unit = {"full": identities, "tied": np.eye(d), "diag": np.ones((k, d)), "spherical": np.ones(k)}
    model = GaussianMixture(
        k, covariance_type=kind, max_iter=1, reg_covar=0.01, weights_init=weights, means_init=means,
        precisions_init=unit[kind],
    ).fit(X)  # fmt: skip
    before, shares = twin.expect(X, weights, means, identities)
    after, shares = twin.expect(X, *twin.maximise(X, shares, kind, 0.01))
    assert model.lower_bound_ == pytest.approx(before.mean())
    assert_allclose(model.score_samples(X), after, atol=1e-8)
    assert_allclose(model.predict_proba(X), shares, atol=1e-8)
    assert_array_equal(model.predict(X), shares.argmax(1))


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        *product(KINDS, ["kmeans", "random"]),
        # From single rows, scikit-learn's tied start depends on where the origin is.
        *product(["full", "diag"], ["k-means++", "random_from_data"]),
    ],
)
def test_the_same_seed_gives_scikit_learns_model(kind, start, small_blocks):
    X, params = blobs(), {"covariance_type": kind, "init_params": start, "random_state": 0}
    ours = GaussianMixture(3, n_init=2, max_iter=8, reg_covar=1e-3, **params).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**ours.get_params()).fit(X)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7, err_msg=name)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    assert_allclose([ours.aic(X), ours.bic(X)], [theirs.aic(X), theirs.bic(X)])
    assert_allclose(ours.sample(20)[0], theirs.sample(20)[0], atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_tight_clusters_far_apart_keep_their_variances(kind):
    noise = np.random.default_rng(0).normal(size=(200, 2))
    X = noise + 1.7e9 * (np.arange(200) % 2)[:, None]
    model = GaussianMixture(2, covariance_type=kind, means_init=[[0, 0], [1.6e9, 1.6e9]]).fit(X)
    near = GaussianMixture(2, covariance_type=kind).fit(noise + 50 * (X > 1e9))
    assert_allclose(model.score_samples(X), near.score_samples(noise + 50 * (X > 1e9)), atol=1e-5)


def test_wide_diagonal_mixtures_are_scikit_learns():
    X, params = blobs(d=43), {"covariance_type": "diag", "random_state": 0}
    theirs = sklearn.mixture.GaussianMixture(4, **params).fit(X)
    assert_allclose(GaussianMixture(4, **params).fit(X).covariances_, theirs.covariances_)


def test_collinear_float32_columns_fit():
    X = (1000 * blobs()[:, [0, 0, 1]]).astype(np.float32)
    model = GaussianMixture(2, random_state=0).fit(X)
    assert model.means_.dtype == model.score_samples(X).dtype == np.float32
    assert model.score(X) == pytest.approx(model.lower_bound_, abs=0.05)


def test_warm_starts_continue():
    X, model = blobs(), GaussianMixture(3, max_iter=2, tol=0, random_state=0, warm_start=True)
    whole = GaussianMixture(3, max_iter=4, tol=0, random_state=0).fit(X)
    assert_allclose(model.fit(X).fit(X).means_, whole.means_)


def test_statistics_of_blocks_merge():
    X = frozen(blobs())
    start = GaussianMixture(3)._start(X, np.random.RandomState(0))
    merged = engine.merge(*(engine.statistics(part, start, 0) for part in (X[:77], X[77:])))
    whole = engine.statistics(X, start, 0)
    assert merged.log_likelihood == pytest.approx(whole.log_likelihood)
    assert_allclose(merged.moments.covariance, whole.moments.covariance)


def test_a_model_set_by_hand_may_use_any_root_of_the_precision():
    X = blobs()
    fitted, model = GaussianMixture(2, random_state=0).fit(X), GaussianMixture(2)
    model.weights_, model.means_ = fitted.weights_, fitted.means_
    model.precisions_cholesky_ = np.linalg.cholesky(fitted.precisions_)
    assert_allclose(model.score_samples(X), fitted.score_samples(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"weights_init": [0.5, 0.4]}, "weights_init must sum to 1"),
        ({"means_init": [[0, 0]]}, "means_init has shape"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "precisions_init must be positive definite"),
        ({"precisions_init": [[[1, 0], [0.5, 1]]] * 2}, "precisions_init must be symmetric"),
        ({"reg_covar": 0}, "ill-defined"),
    ],
)
def test_bad_starts_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2, **params).fit([[0, 0], [0, 0], [1, 1]])
