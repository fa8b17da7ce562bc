import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._engines import topic_passes
from fastml.decomposition import LatentDirichletAllocation
from fastml.reference import topics as twin


def corpus(seed=0, n=40, words=50):
    rng = np.random.default_rng(seed)
    X = rng.poisson(40 * rng.dirichlet(np.full(3, 0.3), n) @ rng.dirichlet(np.ones(words), 3))
    X[0] = 0
    return X


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 11), st.integers(2, 60), st.sampled_from([0.02, 0.5, 3]))
def test_a_pass_is_the_twins(seed, k, words, prior):
    X, random = corpus(seed, 5, words), np.random.RandomState(seed)
    model = LatentDirichletAllocation(
        k, doc_topic_prior=prior, topic_word_prior=prior, max_iter=1, max_doc_update_iter=8,
        mean_change_tol=0,
        random_state=seed,
    ).fit(X)  # fmt: skip
    topics, start = random.gamma(100, 0.01, (k, words)), random.gamma(100, 0.01, (5, k))
    topics = twin.update(X, topics, twin.infer(X, topics, prior, start, 8, 0), prior)
    gammas = twin.infer(X, topics, prior, np.ones((5, k)), 8, 0)
    assert_allclose(model.components_, topics, 1e-7)
    assert_allclose(model.transform(X, normalize=False), gammas, 1e-7)
    assert model.score(X) == pytest.approx(twin.bound(X, topics, gammas, prior, prior))


@pytest.mark.parametrize("method", ["batch", "online"])
def test_the_same_seed_gives_scikit_learns_model(method, small_blocks):
    X = sp.csr_array(corpus())
    ours = LatentDirichletAllocation(
        3, learning_method=method, batch_size=16, evaluate_every=2, perp_tol=5, total_samples=200,
        random_state=0,
    )  # fmt: skip
    theirs = sklearn.decomposition.LatentDirichletAllocation(**ours.get_params())
    for step in ("fit", "partial_fit"):
        for model in (ours, theirs):
            getattr(model, step)(X)
        for name in (
            "components_",
            "exp_dirichlet_component_",
            "bound_",
            "n_iter_",
            "n_batch_iter_",
        ):
            assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4, err_msg=name)
        assert ours.perplexity(X, True) == pytest.approx(theirs.perplexity(X, True))


def test_resting_topics_err_far_below_the_tolerance():
    X = corpus(n=12)
    model = LatentDirichletAllocation(20, max_iter=3, random_state=0).fit(X)
    want = twin.infer(X, model.components_, 0.05, np.ones((12, 20)), 100, 1e-3)
    assert np.mean(want < 0.0501) > 0.5
    assert_allclose(model.transform(X, normalize=False), want, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("k", "word_prior"), [(3, 0.3), (50, 0.001)])
def test_training_in_float32_errs_below_the_tolerance(k, word_prior, monkeypatch):
    X, model = corpus(), LatentDirichletAllocation(k, topic_word_prior=word_prior, random_state=0)
    want = model.set_params(max_iter=3).fit(X).components_
    monkeypatch.setattr(topic_passes, "_WORTH_SINGLE", 0)
    assert 0 < np.abs(model.fit(X).components_ - want).max() < 1e-2
    assert model.components_.sum() == pytest.approx(want.sum(), 1e-6)


def test_no_word_is_lost_under_tiny_priors():
    X = corpus()
    model = LatentDirichletAllocation(
        5, doc_topic_prior=1e-4, topic_word_prior=1e-4, random_state=0
    )
    model.fit(X * (np.arange(50) > 0))
    assert_allclose(model.transform(X, normalize=False).sum(1), X.sum(1) + 5e-4)
    assert np.isfinite(model.score(X))


def test_top_words():
    frame = pd.DataFrame([[9, 5, 0], [8, 6, 1]], columns=["cat", "dog", "bus"])
    model = LatentDirichletAllocation(1).fit(frame)
    assert_array_equal(model.top_words(), [["cat", "dog", "bus"]])
    assert_array_equal(model.fit(frame.to_numpy()[:, ::-1]).top_words(2), [[2, 1]])
    with pytest.raises(ValueError, match="vocabulary has shape"):
        model.top_words(2, {"cat": 0, "dog": 1, "bus": 2})


def test_a_negative_count_is_named():
    with pytest.raises(ValueError, match=r"Negative values.* row 1, column 0"):
        LatentDirichletAllocation().fit(sp.csr_array([[1, 2], [-1, 0]]))
