"""The origin and the unit of a measurement change a model only as theory says they do."""

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor

from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
EPOCH = 1.7e9
# Powers of two change no digit, so even ties fall as before. Their squares still fit the type.
EXTREMES = [(np.float64, 2.0**-70), (np.float64, 2.0**70)]
SINGLE_EXTREMES = [(np.float32, 2.0**-40), (np.float32, 2.0**40)]


def in_units(subject, argument, factor):
    """A new model whose parameters suit an `argument` that is `factor` times as large."""
    model = subject.new()
    now, powers = model.get_params(), subject.units[argument]
    return model.set_params(**{k: np.multiply(now[k], factor ** powers[k]) for k in powers})


def unitless(subject, model, X):
    """Distances, projections and log densities follow the unit, so only their pattern counts."""
    if hasattr(model, "rotations_"):
        return model.predict_proba(X)  # the quadratic discriminant's scores are log densities
    output = subject.output(model, X).astype(float)
    if is_classifier(model) or is_regressor(model):
        return output
    spread = np.ptp(output, axis=0)
    return (output - output.min(axis=0)) / np.where(spread > 0, spread, 1)


@for_subjects(lambda subject: subject.shift_invariant)
def test_a_large_offset_costs_no_accuracy(subject):
    X, y = subject.dataset()
    subject.assert_close(subject.result(X + EPOCH, y), subject.result(X, y), 1e-5)


@for_subjects(lambda subject: subject.shift_invariant)
def test_an_offset_in_float32_costs_no_accuracy(subject):
    X, y = subject.dataset()
    subject.assert_close(subject.result(np.float32(X + 1e4), y), subject.result(X, y), 2e-3)


@for_subjects(lambda subject: subject.shift_invariant and is_regressor(subject.estimator))
def test_an_offset_in_the_target_moves_the_predictions(subject):
    X, y = subject.dataset()
    y = y + EPOCH - EPOCH  # the digits that survive
    subject.assert_close(subject.result(X, y + EPOCH) - EPOCH, subject.result(X, y), 1e-5)


@for_subjects(lambda subject: subject.shift_invariant)
def test_rounding_in_constant_and_collinear_columns_is_not_taken_for_signal(subject):
    X, y = subject.dataset()
    plain, shifted = (
        np.c_[X, X[:, 0] + offset, np.full(len(X), constant)]
        for offset, constant in ((0, 0), (273, 0.1))
    )
    model = subject.new()
    params = model.get_params()
    # gamma="scale" pools the columns, and a class's own covariance must have full rank.
    model.set_params(**{k: v for k, v in {"gamma": 0.002, "reg_param": 0.1}.items() if k in params})
    want = subject.output(model.fit(plain, y), plain)
    subject.assert_close(subject.output(model.fit(shifted, y), shifted), want, 1e-5)


@for_subjects(lambda subject: "X" in subject.units)
def test_features_may_be_tiny_or_huge(subject):
    X, y = subject.dataset()
    want = unitless(subject, subject.new().fit(X, y), X)
    for dtype, factor in EXTREMES + SINGLE_EXTREMES:
        scaled = dtype(X * factor)
        got = unitless(subject, in_units(subject, "X", factor).fit(scaled, y), scaled)
        subject.assert_close(got, want, 1e-3 if dtype is np.float32 else 0)


@for_subjects(lambda subject: subject.mixed_units)
def test_each_feature_may_have_its_own_unit(subject):
    X, y = subject.dataset()
    want = unitless(subject, subject.new().fit(X, y), X)
    for dtype in (np.float64, np.float32):
        mixed = dtype(X * 2.0 ** np.resize([30, 0, -30, 8, -15], X.shape[1]))
        got = unitless(subject, subject.new().fit(mixed, y), mixed)
        subject.assert_close(got, want, 1e-3 if dtype is np.float32 else 0)


@for_subjects(lambda subject: "y" in subject.units and is_regressor(subject.estimator))
def test_targets_may_be_tiny_or_huge(subject):
    X, y = subject.dataset()
    want = subject.result(X, y)
    for _, factor in EXTREMES:
        model = in_units(subject, "y", factor).fit(X, y * factor)
        subject.assert_close(model.predict(X) / factor, want)


@for_subjects(lambda subject: "sample_weight" in subject.units and subject.weighted)
def test_weights_may_be_tiny_or_huge(subject):
    X, y = subject.dataset()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    want = unitless(subject, subject.new().fit(X, y, sample_weight=weights), X)
    for _, factor in EXTREMES:
        model = in_units(subject, "sample_weight", factor)
        got = unitless(subject, model.fit(X, y, sample_weight=weights * factor), X)
        subject.assert_close(got, want)


@for_subjects(lambda subject: not subject.slow)
def test_long_float32_sums_do_not_drift(subject):
    X, y = subject.dataset()
    if subject.shift_invariant:
        X = X / 64 + 200  # a float32 sum of 30,000 of these has lost every fraction
    elif not subject.tags.input_tags.categorical:
        X = np.float32(X * 1.1).astype(float)
    rows = np.arange(30_000) % len(X)
    got, want = (
        subject.output(subject.new().fit(dtype(X[rows]), y[rows]), dtype(X))
        for dtype in (np.float32, np.float64)
    )
    subject.assert_close(got, want, 2e-3)
