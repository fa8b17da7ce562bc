import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from fastml._engines.softmax import (
    log_softmax,
    sigmoid,
    softmax,
    softmax_and_log_sum,
    two_class_probabilities,
)
from fastml._kernels.losses import evaluate_one, named_loss, softmax_loss
from fastml._runtime.jit import kernel
from fastml._runtime.simd import lanes, load, register_lanes, splat, store

EPSILON = 0.3
FORMULAS = {
    "hinge": lambda y, z: max(0, 1 - y * z),
    "perceptron": lambda y, z: max(0, -y * z),
    "squared_hinge": lambda y, z: max(0, 1 - y * z) ** 2,
    "modified_huber": lambda y, z: max(0, 1 - y * z) ** 2 if y * z > -1 else -4 * y * z,
    "log_loss": lambda y, z: np.logaddexp(0, -y * z),
    "squared_error": lambda y, z: (z - y) ** 2 / 2,
    "huber": lambda y, z: special.huber(EPSILON, z - y),
    "epsilon_insensitive": lambda y, z: max(0, abs(z - y) - EPSILON),
    "squared_epsilon_insensitive": lambda y, z: max(0, abs(z - y) - EPSILON) ** 2,
}


@kernel
def evaluated(loss, y, z):
    return evaluate_one(loss, y, z)


@kernel
def softmax_losses(labels, scores, n_classes, classes_in_lanes, out):
    y = load(labels, 0)
    y = splat(y, labels[0]) if classes_in_lanes else y
    store(out, 0, softmax_loss(y, scores, 0, lanes(y), n_classes, classes_in_lanes))


@pytest.mark.parametrize("name", FORMULAS)
def test_value_gradient_and_curvature_follow_the_formula(name):
    loss, formula, h = named_loss(name, EPSILON), FORMULAS[name], 1e-4
    for y in (-1.0, 1.0):
        for z in np.arange(-3.03, 3, 0.2):
            below, at, above = (formula(y, z + step) for step in (-h, 0, h))
            expected = at, (above - below) / (2 * h), (above - 2 * at + below) / h**2
            assert_allclose(evaluated(loss, y, z), expected, atol=1e-6)


def test_log_loss_keeps_its_precision_in_the_tails():
    loss, tiny = named_loss("log_loss"), np.exp(-50)
    assert_allclose(evaluated(loss, 1.0, 50.0), (tiny, -tiny, tiny), rtol=1e-14)
    assert evaluated(loss, -1.0, 1e6) == (1e6, 1, 0)


def test_softmax_loss_in_both_layouts():
    width = register_lanes(np.float64)
    scores = np.random.default_rng(0).normal(1000, 3, (width, 5))
    labels, out = np.arange(width) % 5, np.empty(width)
    values = -special.log_softmax(scores, axis=1)[np.arange(width), labels]
    gradients = special.softmax(scores, axis=1) - np.eye(5)[labels]
    by_class = scores.T.copy()
    softmax_losses(labels.astype(float), by_class, 5, False, out)
    assert_allclose(out, values, atol=1e-12)
    assert_allclose(by_class.T, gradients, atol=1e-12)
    row = np.r_[scores[0], 5000, 5000, 5000].reshape(1, -1)
    softmax_losses(labels.astype(float), row, 5, True, out)
    assert_allclose(out, values[0], atol=1e-12)
    assert_allclose(row[0, :5], gradients[0], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 2), (20_001, 3), (7, 2500)])
def test_probabilities_match_scipy(dtype, shape):
    scores = np.random.default_rng(0).normal(0, 8, shape).astype(dtype)
    scores[0, 0] = -np.inf
    exact, close = scores.astype(float), {"rtol": 100 * np.finfo(dtype).eps, "atol": 1e-30}
    probabilities, log_sums = softmax_and_log_sum(scores)
    assert probabilities.dtype == log_sums.dtype == dtype
    assert_allclose(probabilities, special.softmax(exact, axis=1), **close)
    assert_allclose(softmax(scores), probabilities, rtol=0)
    assert_allclose(log_sums, special.logsumexp(exact, axis=1), atol=close["rtol"])
    logs = special.log_softmax(exact, axis=1)
    assert_allclose(log_softmax(scores), logs, atol=close["rtol"])
    assert_allclose(sigmoid(scores), special.expit(exact), **close)
    pairs = special.expit(np.outer(exact[:, 1], [-1, 1]))
    assert_allclose(two_class_probabilities(scores[:, 1]), pairs, **close)
