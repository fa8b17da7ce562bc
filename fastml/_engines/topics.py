"""The steps of variational Bayes for topics. Threads take documents, and then words."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import digamma, gammaln

from fastml._engines.matrix import frozen, row_length
from fastml._kernels.rows import Array, Csr
from fastml._kernels.topics import (
    EXTRA_ROWS,
    PANEL_REGISTERS,
    Inference,
    Posterior,
    add_word_shares,
    fill_word_table,
    infer_documents,
)
from fastml._runtime.config import thread_count
from fastml._runtime.pool import checkpoint, map_blocks, row_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes

_SIDE = register_lanes(np.float64)
_USUAL_ITERATIONS = 40
_LEAST_PARAMETER = 1e-100  # as in the kernels


def documents(X: Csr, start: int, stop: int) -> Csr:
    """Some consecutive rows, without a copy."""
    indptr = X.indptr[start : stop + 1]
    stored, shape = slice(indptr[0], indptr[-1]), (len(indptr) - 1, X.shape[1])
    return Csr(X.data[stored], X.indices[stored], frozen(indptr - indptr[0]), shape)


def expected_logs(parameters: Array) -> Array:
    """E[log p] for p drawn from the Dirichlet distribution of each row."""
    logs: Array = np.empty(parameters.shape)

    def block(start: int, stop: int) -> None:
        own = np.maximum(parameters[start:stop], _LEAST_PARAMETER, out=logs[start:stop])
        of_sums = digamma(own.sum(1, keepdims=True))
        digamma(own, out=own)
        own -= of_sums

    map_blocks(block, len(logs), 10 * logs.shape[1])
    return logs


def _dirichlet_bound(prior: float, parameters: Array, logs: Array) -> float:
    """Minus the divergence of each row's Dirichlet distribution from the prior, summed."""
    rows, size = len(parameters), parameters.shape[1]
    evidence = gammaln(parameters).sum() - gammaln(parameters.sum(1)).sum()
    constant = rows * (gammaln(prior * size) - size * gammaln(prior))
    return float(((prior - parameters) * logs).sum() + evidence + constant)


def _log_factors(logs: Array, scaled: Array) -> Array:
    """The log of the factor that takes each row of `scaled` back to ``exp(logs)``."""
    rows, top = np.arange(len(logs)), logs.argmax(1)
    factors: Array = logs[rows, top] - np.log(scaled[rows, top])
    return factors


def _padding(k: int, dtype: DTypeLike = np.float64) -> Array:
    """Offsets for whole registers of topics, which rule out those from k on."""
    return np.where(np.arange(k + -k % register_lanes(dtype)) < k, 0, -np.inf).astype(dtype)


def _infer(
    X: Csr, table: Array, inference: Inference, start: Array | float = 1.0,
    dtype: DTypeLike = np.float64,
) -> Posterior:  # fmt: skip
    """Each document's topics, iterated in `dtype` from the gammas in `start`."""
    k, side = inference.n_topics, register_lanes(dtype)
    padding, width = _padding(k, dtype), PANEL_REGISTERS * side
    gammas, thetas = np.full((2, X.shape[0], len(padding)), inference.prior, dtype)
    gammas[:, :k] = start
    posterior = Posterior(gammas, thetas, np.empty(len(X.data)))

    def work(a: int, b: int) -> None:
        longest = int((X.indptr[a + 1 : b + 1] - X.indptr[a:b]).max())
        size = -(-longest // width) * (k + EXTRA_ROWS) * width
        space = aligned_zeros((size + k * side,), dtype)
        scratch = space[:size], space[size:], np.empty(k, np.intp)
        infer_documents(X, table, padding, inference, posterior, *scratch, a, b)

    step_cost = 60 + k * (2 + row_length(X) / 30)
    map_blocks(work, X.shape[0], step_cost * (1 + min(inference.max_iter, _USUAL_ITERATIONS)))
    return posterior


def document_topics(X: Csr, weights: Array, components: Array, inference: Inference) -> Array:
    """Each document's gammas, reading only its own words' columns of `weights`, exp E[log β].

    A word whose weights have underflowed gets them afresh from `components`.
    """
    k, n_words = weights.shape
    words = np.arange(n_words)
    if len(X.indices) < n_words:
        words, places = np.unique(X.indices, return_inverse=True)
        X = Csr(X.data, frozen(places, np.int32), X.indptr, (X.shape[0], len(words)))
    table = aligned_zeros((len(words), len(_padding(k))), np.float64)
    least = float(np.finfo(weights.dtype).tiny) ** 0.5

    def fill(start: int, stop: int) -> Array:
        own = weights[:, start:stop] if len(words) == n_words else weights[:, words[start:stop]]
        tops = own.max(0)
        if not (own.min(initial=0) >= 0 and tops.max(initial=0) < np.inf):
            raise ValueError("exp_dirichlet_component_ must be finite and not negative.")
        table[start:stop, :k] = (own / np.maximum(tops, least, dtype=np.float64)).T
        return tops < least

    lost = np.flatnonzero(np.concatenate(map_blocks(fill, len(words), 3 * k)))
    if len(lost):
        sums = components.sum(1, np.float64, keepdims=True)
        logs = digamma(np.maximum(components[:, words[lost]], _LEAST_PARAMETER, dtype=np.float64))
        logs -= digamma(np.maximum(sums, _LEAST_PARAMETER))
        table[lost, :k] = np.exp(logs - logs.max(0)).T
    return _infer(X, table, inference).gammas[:, :k]


class Topics:
    """The topics' Dirichlet parameters, word by word, and the table that inference reads."""

    def __init__(self, components: Array) -> None:
        self.k, n_words = components.shape
        self._padding = _padding(self.k)
        self._lambdas, self._table = aligned_zeros((2, n_words, len(self._padding)), np.float64)
        self._lambdas[:, : self.k] = components.T

    def components(self, dtype: DTypeLike = np.float64) -> Array:
        return self._lambdas[:, : self.k].T.astype(dtype, order="C")

    def weights(self, dtype: DTypeLike) -> Array:
        """exp E[log β], topic by topic. The table needs a `refresh` afterwards."""
        return np.ascontiguousarray(self.refresh(scaled=False)._table[:, : self.k].T, dtype)

    def refresh(self, X: Csr | None = None, scaled: bool = True) -> "Topics":
        """Bring the table up to date for the words of X, or for all."""
        n_words = len(self._lambdas)
        wanted = np.full(n_words, X is None or len(X.indices) > 4 * n_words)
        if X is not None and not wanted[0]:
            wanted[X.indices] = True
        words, sums = np.flatnonzero(wanted), np.ones(n_words) @ self._lambdas
        offsets = self._padding - digamma(np.maximum(sums, _LEAST_PARAMETER))
        map_blocks(
            lambda a, b: fill_word_table(self._lambdas, offsets, words, self._table, scaled, a, b),
            len(words),
            row_cost=20 + 3 * self.k,
        )
        return self

    def infer(
        self,
        X: Csr,
        inference: Inference,
        start: Array | float = 1.0,
        dtype: DTypeLike = np.float64,
    ) -> Posterior:
        return _infer(X, self._table, inference, start, dtype)

    def learn(self, X: Csr, posterior: Posterior, prior: float, rate: float, scale: float) -> None:
        """Move a share `rate` of the way to the prior plus `scale` times the expected counts."""
        n_words, row_cost = len(self._lambdas), row_length(X) * (3 + self.k / 3)
        stretches = row_blocks(X.shape[0], row_cost / 20)

        def work(low: int, high: int) -> None:
            own = self._lambdas[low:high]
            own *= 1 - rate
            own += rate * prior
            for a, b in stretches:
                checkpoint()
                add_word_shares(
                    X, self._table, posterior, rate * scale, self._lambdas, low, high, a, b
                )

        # Every task scans all the documents, so there are no more tasks than threads.
        word_cost = self.k / 2 + row_cost * X.shape[0] / n_words
        map_blocks(work, n_words, word_cost, step=-(-n_words // thread_count()))

    def bound(self, X: Csr, inference: Inference, word_prior: float, scale: float = 1.0) -> float:
        """The evidence lower bound, with the documents' part counted `scale` times.

        The whole table must be fresh.
        """
        logs, posterior = expected_logs(self._lambdas[:, : self.k].T), self.infer(X, inference)
        gammas = posterior.gammas[:, : self.k]
        topic_logs = expected_logs(gammas)
        word_factors = np.concatenate(
            map_blocks(lambda a, b: _log_factors(logs.T[a:b], self._table[a:b]), X.shape[1], self.k)
        )
        document_factors = _log_factors(topic_logs, posterior.thetas)

        def of_documents(a: int, b: int) -> float:
            part, stored = documents(X, a, b), slice(X.indptr[a], X.indptr[b])
            terms = np.log(posterior.norms[stored]) + word_factors.take(part.indices)
            terms += document_factors[a:b].repeat(np.diff(part.indptr))
            prior_part = _dirichlet_bound(inference.prior, gammas[a:b], topic_logs[a:b])
            return float((terms * part.data).sum()) + prior_part

        def of_topics(a: int, b: int) -> float:
            return _dirichlet_bound(word_prior, self._lambdas[:, a:b].T.copy(), logs[a:b])

        parts = map_blocks(of_documents, X.shape[0], 2 * (row_length(X) + 3 * self.k))
        return scale * sum(parts) + sum(map_blocks(of_topics, self.k, 5 * X.shape[1]))
