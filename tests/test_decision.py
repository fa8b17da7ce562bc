import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from fastml import decision as d
from fastml.naive_bayes import ComplementNB, GaussianNB, MultinomialNB
from fastml.reference import decision as twin

seeds = st.integers(0, 2**32 - 1)


def patients(n=300):
    rng = np.random.default_rng(0)
    ill = rng.random(n) < 0.2
    return rng.normal(size=(n, 4)) + ill[:, None], np.where(ill, "cancer", "normal")


def test_a_missed_cancer_outweighs_a_false_alarm():
    assert d.minimum_loss([0.1, 0.9], [[0, 1000], [1, 0]]) == 0
    assert d.minimum_loss([0.0001, 0.9999], [[0, 1000], [1, 0]]) == 1


@given(seeds, st.integers(2, 5))
def test_rules_are_the_twins(seed, k):
    rng = np.random.default_rng(seed)
    (a, b), (old, new) = rng.dirichlet(np.ones(k), (2, 12)), rng.dirichlet(np.ones(k), 2)
    a[1], loss, truths = a[0], rng.random((k, k + 1)), rng.integers(k, size=12)
    assert_array_equal(d.minimum_loss(a, loss), [twin.minimum_loss(row, loss) for row in a])
    assert_array_equal(d.reject(a, 0.6), [twin.reject(row, 0.6) for row in a])
    assert_allclose(d.correct_priors(a, old, new), [twin.correct_priors(r, old, new) for r in a])
    assert_allclose(
        d.combine_posteriors([a, b], old), [twin.combine(r, old) for r in zip(a, b, strict=True)]
    )
    coverage, error, thresholds = d.error_coverage_curve(truths, a)
    assert_allclose(
        np.c_[coverage, error], [twin.coverage_and_error(truths, a, t) for t in thresholds]
    )
    scores = a.ravel()
    novel = scores < d.novelty_threshold(scores, 0.25)
    assert_array_equal(novel, [twin.is_novel(score, scores, 0.25) for score in scores])


@given(seeds, st.sampled_from([0.1, 0.7, 1, 1.3, 2, 5, 60]))
def test_no_point_has_a_lower_minkowski_loss(seed, q):
    rng = np.random.default_rng(seed)
    values, table = rng.integers(-5, 5, 6) / 2, rng.dirichlet(np.ones(6), 2)
    for estimate, row in zip(d.minkowski_estimate(values, table, q), table, strict=True):
        least = min(twin.minkowski_loss(y, values, row, q) for y in np.arange(-50, 50) / 20)
        assert twin.minkowski_loss(estimate, values, row, q) <= least * (1 + 1e-9)


def test_minkowski_gives_mean_median_and_mode():
    sample = [1, 1, 2, 4, 7, 30]
    assert_allclose([d.minkowski_estimate(sample, q=q) for q in (2, 1, 1e-3, 0)], [7.5, 3, 1, 1])
    assert d.minkowski_estimate([0, 1e9, 1e12], [0.5, 0.5, 0], 500) == pytest.approx(5e8)


def test_a_regressor_of_fractional_levels():
    model = d.MinkowskiRegressor(DecisionTreeClassifier()).fit(np.zeros((3, 1)), [0.5, 0.5, 3.5])
    assert [model.set_params(q=q).predict([[0]])[0] for q in (2, 1)] == pytest.approx([1.5, 0.5])


def test_a_labelled_loss_matrix_is_read_by_label():
    X, y = patients()
    loss = pd.DataFrame([[1, 0], [0, 20]], index=["normal", "cancer"], columns=["cancer", "normal"])
    model = d.MinimumLossClassifier(LogisticRegression(), loss).fit(X, y)
    assert_array_equal(model.loss_, [[0, 20], [1, 0]])
    assert_array_equal(model.predict(X) == "cancer", model.predict_proba(X)[:, 0] > 1 / 21)


@pytest.mark.parametrize(
    ("labels", "given", "want"),
    [
        (["a", "b"], None, "reject"),
        ([-1, 1], None, -2),
        (np.uint8([0, 1]), None, -1),
        ([0, 1], "?", "?"),
    ],
)
def test_the_reject_label_is_no_class(labels, given, want):
    model = d.RejectOptionClassifier(GaussianNB(), reject_label=given)
    model.fit([[0], [2], [4], [6]], np.repeat(labels, 2))
    assert model.predict([[1], [3]]).tolist() == [labels[0], want]
    assert model.score([[1], [3]], labels) == 0.5


def test_the_curves_thresholds_give_its_coverage():
    X, y = patients()
    model = d.RejectOptionClassifier(LogisticRegression()).fit(X, y)
    coverage, error, threshold = (part[200] for part in model.error_coverage_curve(X, y))
    answers = model.set_params(threshold=threshold).predict(X)
    assert np.mean(answers != "reject") == pytest.approx(coverage)
    assert np.mean((answers != y)[answers != "reject"]) == pytest.approx(error)


@pytest.mark.parametrize("trained", [None, [0.7, 0.3]])
def test_corrected_priors_equal_training_with_them(trained):
    X, y = patients()
    inner = FrozenEstimator(make_pipeline(GaussianNB(priors=trained)).fit(X, y))
    model = d.PriorCorrectedClassifier(inner, {"normal": 0.99, "cancer": 0.01}).fit(X, y)
    assert_allclose(
        model.predict_proba(X), GaussianNB(priors=[0.01, 0.99]).fit(X, y).predict_proba(X)
    )


def test_training_priors_are_not_guessed_wrongly():
    X, y = patients()
    assert_allclose(d.PriorCorrectedClassifier(ComplementNB()).fit(abs(X), y).training_priors_, 0.5)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    with pytest.raises(ValueError, match="Give training_priors"):
        d.PriorCorrectedClassifier(frozen).fit(X, y)
    model = d.PriorCorrectedClassifier(frozen, training_priors=[0.5, 0.5]).fit(X, y)
    assert_allclose(model.predict_proba(X), frozen.predict_proba(X))


def test_class_weights_count_as_training_priors():
    model = d.PriorCorrectedClassifier(LogisticRegression(class_weight="balanced")).fit(*patients())
    assert_allclose(model.training_priors_, 0.5)


def test_combined_naive_bayes_is_naive_bayes():
    X, y = patients()
    frame, part = pd.DataFrame(X, columns=list("abcd")), GaussianNB(var_smoothing=0)
    model = d.CombinedClassifier(
        [("x", part, ["d", "a"]), ("y", part, [1]), ("z", part, slice(2, 3))]
    )
    model.set_params(y=GaussianNB(var_smoothing=0), y__priors=[0.5, 0.5]).fit(frame, y)
    far = frame * [100, -100, 1, 1]  # each member's posteriors underflow
    assert_allclose(model.predict_proba(far), part.fit(frame, y).predict_proba(far), atol=1e-9)


def test_text_and_numbers_combine_even_when_certain_and_opposed():
    frame = pd.DataFrame({"note": ["bad lump", "all fine"], "u": [1.0, 0], "v": [1.0, 0]})
    text, tree = make_pipeline(CountVectorizer(), MultinomialNB()), DecisionTreeClassifier()
    model = d.CombinedClassifier([("t", text, "note"), ("u", tree, ["u"]), ("v", tree, ["v"])])
    got = model.fit(frame, [0, 1]).predict_proba(frame.assign(v=[0.0, 1]))
    assert_allclose(got, [[0.8, 0.2], [0.2, 0.8]])


def test_novelty_from_scikit_learns_density():
    X, _ = patients()
    frozen = FrozenEstimator(KernelDensity().fit(X[:200]))
    model = d.NoveltyDetector(frozen, 0.1).fit(X[200:])
    assert np.sum(model.predict(X[200:]) == -1) == 10
    assert_array_equal(model.predict([[0, 0, 0, 0], [9, 9, 9, 9]]), [1, -1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.minimum_loss([0.5, 0.5], np.eye(3)), "loss has shape"),
        (lambda: d.minimum_loss([0.5, 0.5], [[0, np.nan], [1, 0]]), "loss contains NaN"),
        (lambda: d.reject([[0.5, 0.5], [0.5, 0.6]], 0.5), "posteriors must sum to 1, but row 1"),
        (lambda: d.correct_priors([0.5, 0.5], [0.5, 0.5], [1, 1]), "priors must sum to 1"),
        (lambda: d.correct_priors([1, 0], [1, 0], [0.5, 0.5]), "training_priors is 0"),
        (lambda: d.combine_posteriors([[1, 0], [0, 1]], [0.5, 0.5]), "rule out every class"),
        (lambda: d.minkowski_estimate([1, 2, 3], [0.5, 0.5]), "posteriors has shape"),
        (lambda: d.MinimumLossClassifier(GaussianNB(), np.eye(3)).fit(*patients()), "loss has"),
        (lambda: d.PriorCorrectedClassifier(GaussianNB(), {"a": 1}).fit(*patients()), "labelled"),
        (
            lambda: d.RejectOptionClassifier(GaussianNB(), reject_label="cancer").fit(*patients()),
            "class",
        ),
        (
            lambda: d.CombinedClassifier([(n, GaussianNB(), [0]) for n in "ab"]).fit(*patients()),
            "column 0 twice",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
