"""Data that breaks a method's assumptions gives a sound model, or a message that says why not."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning

from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def by_default(subject):
    """The subject under the stopping rule that users get, with probabilities if it has any."""
    model = subject.new()
    known = inspect.signature(type(subject.estimator)).parameters
    model.set_params(**{k: known[k].default for k in ("tol", "eta0", "shuffle") if k in known})
    return model.set_params(random_state=0) if "random_state" in known else model


def assert_sound(subject, model, X, case):
    assert np.isfinite(subject.output(model, X)).all(), case
    for name in ("coef_", "feature_importances_", "cluster_centers_", "components_", "means_"):
        assert np.isfinite(getattr(model, name, 0)).all(), f"{case}: {name}"
    if hasattr(model, "transmat_"):
        assert_allclose(model.transmat_.sum(axis=1), 1, err_msg=case)
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(X)
        assert chances.min() >= 0, case
        assert_allclose(chances.sum(axis=1), 1, rtol=1e-6, err_msg=case)
        if is_classifier(model):
            chosen = chances[np.arange(len(X)), np.searchsorted(model.classes_, model.predict(X))]
            assert_allclose(chosen, chances.max(axis=1), rtol=1e-9, err_msg=case)


def assert_sound_or_refused(subject, cases):
    """A refusal is a ValueError of fastml's own; one from LAPACK or NumPy names no cause."""
    for case, (X, y, extra) in cases.items():
        try:
            model = by_default(subject).fit(X, y, **extra)
        except ValueError as error:
            raised = pytest.ExceptionInfo.from_exception(error).traceback[-1]
            if "fastml" in raised.path.parts[-3:] and "raise" in str(raised.statement):
                continue
            error.add_note(case)
            raise
        assert_sound(subject, model, X, case)


@for_subjects(lambda subject: subject.dataset()[0].shape[1] > 1)
def test_degenerate_columns(subject):
    X, y = subject.dataset()
    cases = {
        "zero and constant": np.c_[X, np.zeros(len(X)), np.full(len(X), 7)],
        "duplicate and collinear": np.c_[X, X[:, 0], X[:, 1] + 2 * X[:, 2]],
        "a copy of the target": np.c_[X, np.round(y - y.min())],
    }
    cases = {case: (wider, y, {}) for case, wider in cases.items()}
    assert_sound_or_refused(subject, cases | {"wide": (np.tile(X[:18], 4), y[:18], {})})


@for_subjects()
def test_degenerate_rows(subject):
    X, y = subject.dataset()
    two = np.arange(len(X)) % 2
    far = X.max() + 1 if subject.tags.input_tags.categorical else 1e9
    cases = {
        "two distinct rows": (X[two], y[two], {}),
        "one distinct row": (X[two * 0], y, {}),
        "all zero": (X * 0, y, {}),
        "a far last row": (np.r_[X[:-1], X[-1:] + far], y, {}),
        "a target seen once": (X, np.r_[y[:-1], y.max() + 1], {}),
        "a constant target": (X, y[two * 0], {}),
    }
    assert_sound_or_refused(subject, cases)


@for_subjects(lambda subject: subject.weighted)
def test_lopsided_weights(subject):
    X, y = subject.dataset()
    cases = {
        "down to underflow": 10 ** np.random.default_rng(0).uniform(-320, 0, len(X)),
        "one heavy row": np.r_[1e12, np.ones(len(X) - 1)],
        "a weightless target": (y != y[0]).astype(float),
    }
    assert_sound_or_refused(subject, {k: (X, y, {"sample_weight": w}) for k, w in cases.items()})


@for_subjects(lambda subject: is_classifier(subject.estimator))
def test_classes_without_variance_are_told_apart(subject):
    X, y = subject.dataset()
    points = np.eye(3, X.shape[1])[y] * 3
    try:
        model = by_default(subject).fit(points, y)
    except ValueError as error:
        refusal = str(error)
    else:
        assert_array_equal(model.predict(points), y)
        return
    assert "variance" in refusal


@for_subjects(lambda subject: is_classifier(subject.estimator))
def test_predict_is_the_first_most_probable_class(subject):
    X, y = subject.dataset()
    model = by_default(subject)
    if not hasattr(model, "predict_proba"):
        offers = {"probability": True, "shuffle": False}
        model.set_params(**{k: v for k, v in offers.items() if k in model.get_params()})
        if hasattr(model, "partial_fit"):
            model.set_params(loss="log_loss")
    query = np.r_[X, np.random.default_rng(0).permuted(X, axis=0)]
    tied = np.r_[X, X, X[y == 2]], np.r_[y * 0, y * 0 + 1, y[y == 2]]  # classes 0 and 1 are twins
    if subject.reference == "adaboost":  # which refuses to start from a guess
        tied = np.r_[X, X[y == 0]], np.r_[y, y[y == 0] + 3]
    for data in ((X, y), (X, np.minimum(y, 1)), tied):
        model.fit(*data)
        if not hasattr(model, "predict_proba"):
            scores = model.decision_function(query)
            scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        else:
            scores = model.predict_proba(query)
        chosen, best = model.predict(query), scores.argmax(axis=1)
        if hasattr(model, "coef_"):  # scores that differ can round to one probability
            assert_allclose(scores[np.arange(len(query)), chosen], scores.max(axis=1), rtol=1e-12)
        else:
            assert_array_equal(chosen, best)


def can_ignore_a_column(subject):
    model = subject.estimator
    linear = subject.path.startswith(("linear_model.", "svm.Linear"))
    return (is_classifier(model) or is_regressor(model)) and (linear or subject.mixed_units)


@for_subjects(can_ignore_a_column)
def test_unscaled_data_is_learnt_or_the_fit_says_not(subject):
    X, y = subject.dataset()
    good = by_default(subject).fit(X, y).score(X, y)
    stamps = np.random.default_rng(0).uniform(1.6e9, 1.7e9, len(X))
    for case, raw in {"timestamps": np.c_[X, stamps], "thousands": X * 1000}.items():
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            try:
                model = by_default(subject).fit(raw, y)
            except ConvergenceWarning:
                continue
        assert model.score(raw, y) > good - 0.15, case
