import hmmlearn.hmm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastml
from fastml._engines import hmm as engine
from fastml.hmm import CategoricalHMM, GaussianHMM
from fastml.reference import hmm as twin
from fastml.reference.mixture import log_densities

seeds = st.integers(0, 2**32 - 1)
KINDS = ["diag", "full", "tied", "spherical"]


def rows(rng, count, size, zeros=0.0):
    table = rng.random((count, size)) * (rng.random((count, size)) >= zeros)
    table[np.arange(count), rng.integers(size, size=count)] += 0.1
    return table / table.sum(1, keepdims=True)


def categorical(initial, transitions, emissions, **params):
    model = CategoricalHMM(len(initial), init_params="", **params)
    model.startprob_, model.transmat_ = np.array(initial), np.array(transitions)
    model.emissionprob_ = np.array(emissions)
    return model


def gaussian(initial, transitions, means, covariances, kind="diag", **params):
    model = GaussianHMM(len(initial), kind, init_params="", **params)
    model.startprob_, model.transmat_ = np.array(initial), np.array(transitions)
    model.means_, model.covars_ = np.array(means), covariances
    return model


def emission_logs(model, X):
    if isinstance(model, GaussianHMM):
        return log_densities(X, model.means_, model.covars_)
    logs = np.log(model.emissionprob_.T[np.nan_to_num(X[:, 0]).astype(int)])
    return np.where(np.isnan(X), 0, logs)


def assert_agrees_with_twin(model, X, lengths=None):
    chain = model.startprob_, model.transmat_
    pieces = np.split(emission_logs(model, X), np.cumsum(lengths or [len(X)])[:-1])
    score, posteriors = model.score_samples(X, lengths)
    assert score == pytest.approx(sum(twin.forward_backward(*chain, p)[0] for p in pieces), 1e-11)
    best = sum(twin.viterbi(*chain, piece)[0] for piece in pieces)
    assert model.decode(X, lengths)[0] == pytest.approx(best, 1e-11)
    initial, transitions, want = twin.baum_welch_step(*chain, pieces)
    assert_allclose(posteriors, want, atol=1e-8)
    model.set_params(n_iter=1).fit(X, lengths)
    assert_allclose(model.startprob_, initial, atol=1e-8)
    assert_allclose(model.transmat_, transitions, atol=1e-8)
    return want


def regimes(n=1500, d=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + 2 * rng.integers(3, size=n // 10).repeat(10)[:, None]


@pytest.fixture(params=["scaled", "logs"], scope="module", autouse=True)
def either_recursion(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "_TOO_SHORT_TO_CUT", 0 if request.param == "scaled" else np.inf)
        yield


@given(seeds, st.integers(1, 4), st.integers(1, 5), st.sampled_from([0, 0.5]))
def test_agrees_with_enumeration_of_all_paths(seed, k, n, zeros):
    rng = np.random.default_rng(seed)
    model = categorical(rows(rng, 1, k, zeros)[0], rows(rng, k, k, zeros), rows(rng, k, 3))
    X = np.where(rng.random((n, 1)) < 0.2, np.nan, rng.integers(3, size=(n, 1)))
    paths = twin.all_paths(model.startprob_, model.transmat_, emission_logs(model, X))
    total, want = np.logaddexp.reduce(list(paths.values())), np.zeros((n, k))
    for path, joint in paths.items():
        want[np.arange(n), path] += np.exp(joint - total)
    assert model.score(X) == pytest.approx(total)
    assert_allclose(model.predict_proba(X), want, atol=1e-13)
    best, path = model.decode(X)
    assert best == pytest.approx(max(paths.values())) == paths[tuple(path)]


@settings(max_examples=15)
@given(seeds, st.integers(1, 11), st.lists(st.integers(1, 200), min_size=1, max_size=5))
def test_a_categorical_step_is_the_twins(seed, k, lengths):
    rng = np.random.default_rng(seed)
    model = categorical(rows(rng, 1, k)[0], rows(rng, k, k, 0.3), rows(rng, k, 4))
    X = rng.integers(4, size=(sum(lengths), 1)).astype(float)
    X[1:][rng.random(len(X) - 1) < 0.1] = np.nan
    counts = assert_agrees_with_twin(model, X, lengths).T @ (np.arange(4) == X)
    assert_allclose(model.emissionprob_ * counts.sum(1, keepdims=True), counts, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_gaussian_training_is_hmmlearns(kind, small_blocks):
    X, lengths = regimes(), [10] * 30 + [1200]
    params = {"random_state": 0, "n_iter": 4, "means_weight": 2, "means_prior": 1}
    params |= {"covars_weight": 5, "transmat_prior": 1.5, "implementation": "scaling"}
    ours = GaussianHMM(3, kind, **params).fit(X, lengths)
    theirs = hmmlearn.hmm.GaussianHMM(3, kind, **params).fit(X, lengths)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history)
    assert_allclose(ours.bic(X, lengths), theirs.bic(X, lengths))
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())
    for algorithm in ("viterbi", "map"):
        for got, want in zip(
            *(m.decode(X, lengths, algorithm) for m in (ours, theirs)), strict=True
        ):
            assert_allclose(got, want)


@pytest.mark.parametrize("letters", ["ste", "e", "st"])
def test_categorical_training_is_hmmlearns(letters):
    X = regimes(d=1).clip(0, 5).astype(int)
    params = {"random_state": 1, "params": letters, "implementation": "scaling"}
    ours = CategoricalHMM(3, **params).fit(X, [500, 1000])
    theirs = hmmlearn.hmm.CategoricalHMM(3, **params).fit(X, [500, 1000])
    assert_allclose(ours.emissionprob_, theirs.emissionprob_, atol=1e-12)
    assert_allclose(ours.aic(X), theirs.aic(X))


@pytest.mark.parametrize("stay", [0.99, 1 - 1e-9, 1.0])
def test_a_chain_that_is_slow_to_forget_is_exact(stay):
    transitions = [[stay, 1 - stay], [1 - stay, stay]]
    model = categorical([0.3, 0.7], transitions, [[0.51, 0.49], [0.49, 0.51]])
    assert_agrees_with_twin(model, np.random.default_rng(0).integers(2, size=(6000, 1)))


def test_a_path_that_underflows_and_then_wins_is_kept():
    model = gaussian([0.5, 0.5], [[0.9, 0.1], [0, 1]], [[0.0], [10]], [[1.0], [1]])
    X = np.r_[np.full(30, 10.0), np.zeros(40)][:, None]
    assert not model.predict_proba(X)[:, 1].round(9).any()
    assert_agrees_with_twin(model, X)


def test_many_bundles_give_the_same_bits_on_any_threads(small_blocks):
    X, results = regimes(60_000, 2), []
    for threads in (1, 3):
        model = gaussian([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.0, 0], [3, 3]], np.ones((2, 2)))
        with fastml.config_context(n_threads=threads):
            results.append(model.set_params(n_iter=2).fit(X).predict_proba(X))
    assert_array_equal(*results)
    peer = hmmlearn.hmm.GaussianHMM(2, implementation="scaling")
    peer.startprob_, peer.transmat_, peer.means_ = model.startprob_, model.transmat_, model.means_
    peer.covars_ = model.covars_.diagonal(0, 1, 2)
    assert_allclose(results[0], peer.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_missing_values_are_marginalised(kind):
    X = regimes(200)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = X[-1] = np.nan
    model = GaussianHMM(2, kind, random_state=0, covars_prior=0, n_iter=8, tol=-np.inf).fit(X)
    assert np.diff(model.monitor_.history).min() > -1e-9
    assert_agrees_with_twin(model.set_params(init_params=""), X, [50, 150])


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_missing_values_give_the_maximum_likelihood_normal(kind):
    X = regimes(300, 2)
    X[X[:, 0] > 3, 1] = np.nan
    model = GaussianHMM(1, kind, covars_prior=0, n_iter=100, tol=1e-12).fit(X)
    seen = X[~np.isnan(X[:, 1])]
    regressed = np.polyval(np.polyfit(*seen.T, 1), X[:, 0].mean())
    assert model.means_[0, 1] == pytest.approx(
        regressed if kind == "full" else seen[:, 1].mean(), 1e-5
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_that_is_never_left_or_entered_stays_valid(kind):
    X = np.r_[regimes(100, 2), [[1000, 1000]]]
    model = GaussianHMM(2, kind, random_state=0).fit(X)
    assert_allclose(model.transmat_.sum(1), 1)
    model.means_ = np.array([[0.0, 0], [1e6, 1e6]])
    model.set_params(init_params="stc").fit(X)
    assert_allclose(model.transmat_.sum(1), 1)
    assert np.isfinite(model.score(X))


def test_a_start_far_from_the_data_costs_no_accuracy():
    X = regimes(100, 1) + 1.7e9
    model = gaussian([1.0], [[1.0]], [[0.0]], [[1.0]], n_iter=1, covars_prior=0).fit(X)
    assert model.covars_.item() == pytest.approx(X.var())


def test_impossible_data():
    model = categorical([1, 0], np.eye(2), np.eye(2))
    assert model.score([[0], [1]]) == model.decode([[0], [1]])[0] == -np.inf
    for method in (model.predict_proba, model.fit):
        with pytest.raises(ValueError, match="probability zero"):
            method([[0], [1]])


def test_samples_follow_the_model():
    chain = [1, 0], [[0.9, 0.1], [0.3, 0.7]]
    covariances = [[[1, 0.8], [0.8, 1]], [[2, 0], [0, 1]]]
    X, states = gaussian(*chain, [[0, 0], [5, 5]], covariances, "full").sample(20_000, 0)
    assert states[0] == 0 and states.mean() == pytest.approx(0.25, abs=0.02)
    assert_allclose(np.cov(X[states == 0].T), covariances[0], atol=0.05)
    X, states = categorical(*chain, [[1, 0], [0.2, 0.8]]).sample(20_000, 0, currstate=1)
    assert states[0] == 1 and not X[states == 0].any()
    assert X[states == 1].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("X", "lengths", "message"),
    [
        ([[0], [2]], None, "below 2: X holds 2 at row 1"),
        ([[0], [-1]], None, "Negative.* row 1"),
        ([[0.5], [1]], None, "whole numbers.* row 0"),
        ([[0, 1]], None, "one dense column"),
        ([[0], [1]], [1, 2], "lengths sums to 3"),
        ([[0], [1]], [3, -1], "lengths holds -1"),
    ],
)
def test_bad_sequences_are_refused(X, lengths, message):
    with pytest.raises(ValueError, match=message):
        categorical([0.5, 0.5], np.eye(2), np.eye(2)).score(X, lengths)


def test_spherical_variances_may_be_given_as_they_are_read():
    model = gaussian([0.5, 0.5], np.eye(2), [[0, 0], [1, 1]], [4, 3], "spherical")
    model.covars_ = model.covars_
    assert_array_equal(model.covars_[:, 0, 0], [4, 3])
    model.means_, model.covars_ = np.zeros((2, 1)), [[[[2.0]]], [[[5.0]]]]
    assert_array_equal(model.covars_.ravel(), [2, 5])


def test_bad_models_are_refused():
    with pytest.raises(ValueError, match=r"transmat_ must sum to 1, but row 1 sums to 0\.9"):
        categorical([1, 0], [[1, 0], [0.5, 0.4]], np.eye(2)).score([[0]])
    with pytest.raises(ValueError, match="covars_ must be positive definite"):
        gaussian([1], [[1]], [[0, 0]], [[[1, 2], [2, 1]]], "full")
    with pytest.raises(ValueError, match="means_ has shape"):
        gaussian([1], [[1]], [[0, 0]], [[1, 1]]).score([[0]])
    with pytest.raises(ValueError, match="transmat_prior has shape"):
        CategoricalHMM(2, transmat_prior=[1, 1, 1]).fit([[0], [1]])
    with pytest.raises(ValueError, match="below 16777216"):
        CategoricalHMM(2).fit([[10**12]])
    with pytest.raises(NotFittedError, match="startprob_"):
        GaussianHMM().sample()
