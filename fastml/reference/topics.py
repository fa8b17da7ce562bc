"""Variational Bayes for latent Dirichlet allocation (Hoffman, Blei and Bach), on dense counts."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
log_gamma = np.vectorize(math.lgamma)


def digamma(x: Array) -> Array:
    """By ψ(x) = ψ(x + 1) - 1/x, up to where a short asymptotic series is exact."""
    y = x + 50
    series = np.log(y) - 1 / (2 * y) - 1 / (12 * y**2) + 1 / (120 * y**4) - 1 / (252 * y**6)
    result: Array = series - sum(1 / (x + step) for step in range(50))
    return result


def expected_logs(parameters: Array) -> Array:
    result: Array = digamma(parameters) - digamma(parameters.sum(-1, keepdims=True))
    return result


def word_shares(gamma: Array, topic_logs: Array) -> tuple[Array, Array]:
    """Each word's share in each topic (topics x words), and the log of its normaliser."""
    logs = expected_logs(gamma)[:, None] + topic_logs
    norms = np.logaddexp.reduce(logs, axis=0)
    return np.exp(logs - norms), norms


def infer(X: Array, topics: Array, prior: float, start: Array, max_iter: int, tol: float) -> Array:
    """Each document's Dirichlet parameters."""
    gammas, topic_logs = np.array(start, float), expected_logs(topics)
    for counts, gamma in zip(X, gammas, strict=True):
        for _ in range(max_iter):
            before = gamma.copy()
            gamma[:] = prior + word_shares(gamma, topic_logs)[0] @ counts
            if np.abs(gamma - before).mean() < tol:
                break
    return gammas


def update(
    X: Array, topics: Array, gammas: Array, prior: float, rate: float = 1, scale: float = 1
) -> Array:
    """The next topics. Online, `rate` is below 1 and X is one `scale`-th of the corpus."""
    topic_logs = expected_logs(topics)
    expected = sum(
        word_shares(gamma, topic_logs)[0] * counts for counts, gamma in zip(X, gammas, strict=True)
    )
    result: Array = (1 - rate) * topics + rate * (prior + scale * expected)
    return result


def divergence(parameters: Array, prior: float) -> float:
    """From a Dirichlet distribution to the symmetric prior."""
    size = len(parameters)
    own = math.lgamma(parameters.sum()) - log_gamma(parameters).sum()
    flat = math.lgamma(size * prior) - size * math.lgamma(prior)
    return float(own - flat + (parameters - prior) @ expected_logs(parameters))


def bound(
    X: Array, topics: Array, gammas: Array, document_prior: float, word_prior: float
) -> float:
    topic_logs = expected_logs(topics)
    documents = sum(
        counts @ word_shares(gamma, topic_logs)[1] - divergence(gamma, document_prior)
        for counts, gamma in zip(X, gammas, strict=True)
    )
    return float(documents - sum(divergence(topic, word_prior) for topic in topics))
