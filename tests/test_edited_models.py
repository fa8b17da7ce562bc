"""Fitted arrays of generative models may be edited in place, as with the peers."""

from copy import deepcopy

import hmmlearn.hmm
import numpy as np
import pytest
import sklearn.decomposition
import sklearn.naive_bayes
from numpy.testing import assert_allclose, assert_array_equal

from fastml.decomposition import PCA, LatentDirichletAllocation
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.hmm import CategoricalHMM, GaussianHMM
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

y = np.arange(90) % 3
X = np.random.default_rng(0).poisson(1 + y[:, None] * np.arange(4) / 2).astype(float)
CHAIN = "startprob_ transmat_"
COUNTING = "feature_log_prob_ class_log_prior_"


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (GaussianNB(), "theta_ var_ class_prior_"),
        (MultinomialNB(), COUNTING),
        (MultinomialNB(alpha=0), COUNTING),
        (ComplementNB(), "feature_log_prob_"),
        (BernoulliNB(), COUNTING),
        (CategoricalNB(), COUNTING),
        (GaussianMixture(3, random_state=0), "weights_ means_ precisions_cholesky_"),
        (GaussianHMM(3, "full", n_iter=1, random_state=0), f"{CHAIN} means_ covars_"),
        (CategoricalHMM(3, n_iter=1, random_state=0), f"{CHAIN} emissionprob_"),
        (LatentDirichletAllocation(3, random_state=0), "exp_dirichlet_component_"),
        (PCA(2, whiten=True), "mean_ components_ explained_variance_"),
        (QuadraticDiscriminantAnalysis(), "means_ priors_ scalings_ rotations_"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_edit_in_place_is_seen(model, names):
    rows = X[:, :1] if isinstance(model, CategoricalHMM) else X
    model.fit(rows, None if hasattr(model, "decode") else y * (X[:, 0] < 3))
    method = "predict_proba" if hasattr(model, "predict_proba") else "transform"
    for name in names.split():
        array = getattr(model, name)
        array = array[0] if isinstance(array, list) else array
        before = getattr(model, method)(rows)
        array[[0, 1]] = array[[1, 0]]
        after = getattr(model, method)(rows)
        assert not np.array_equal(after, before), name
        assert_array_equal(after, getattr(deepcopy(model), method)(rows))


def test_an_axis_can_be_turned_round_in_place():
    for model, axes in ((PCA(2), "components_"), (LinearDiscriminantAnalysis(), "scalings_")):
        before = model.fit(X, y).transform(X)
        getattr(model, axes)[:] *= -1
        assert_allclose(model.transform(X), -before)


def test_a_word_can_be_ruled_out_in_place():
    model = MultinomialNB().fit(X, y)
    model.predict(X)
    model.feature_log_prob_[0, 0] = -np.inf
    assert_array_equal(model.predict_proba(X)[:, 0] == 0, X[:, 0] > 0)


def test_partial_fit_goes_on_from_edited_gaussians():
    models = GaussianNB(var_smoothing=0), sklearn.naive_bayes.GaussianNB(var_smoothing=0)
    for model in models:
        model.fit(X, y)
        model.class_count_ *= 0.5  # forgetting
        model.theta_[0] += 1
        model.var_[1] *= 2
        model.partial_fit(X[:30], y[:30])
    assert_allclose(*(model.predict_proba(X) for model in models))


def test_full_covariances_are_edited_as_in_hmmlearn():
    models = [
        kind(2, "full", n_iter=1, random_state=0)
        for kind in (GaussianHMM, hmmlearn.hmm.GaussianHMM)
    ]
    for model in models:
        model.fit(X).covars_[0] += np.eye(4)
    assert_allclose(*(model.score(X) for model in models))


def test_normalising_topics_for_display_changes_no_document():
    kinds = LatentDirichletAllocation, sklearn.decomposition.LatentDirichletAllocation
    models = [kind(3, max_iter=2, random_state=0).fit(X) for kind in kinds]
    for model in models:
        model.components_ /= model.components_.sum(1, keepdims=True)
    for rows in (X, X[:1] * [0, 1, 0, 1], 0 * X[:1]):
        assert_allclose(*(model.transform(rows) for model in models), atol=1e-4)
