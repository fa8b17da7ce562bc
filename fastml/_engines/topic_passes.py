"""Batch and online passes over documents, which draw random numbers as scikit-learn does."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.topics import Topics, documents
from fastml._kernels.rows import Array, Csr
from fastml._kernels.topics import Inference
from fastml._runtime.pool import run_tasks
from fastml._runtime.progress import Progress

_WORTH_SINGLE = 2_000_000  # stored counts times topics
_LEAST_SINGLE_PRIOR = 0.02  # exp(ψ(prior)) must stay far inside the range of float32


def random_start(random: np.random.RandomState, n_rows: int, n_columns: int) -> Array:
    """Dirichlet parameters near 1."""
    return random.gamma(100.0, 0.01, (n_rows, n_columns))


def training_type(X: Csr, inference: Inference, word_prior: float) -> type:
    """float32 where it pays, and rounds a document's topics by a tenth of the tolerance."""
    k, prior, _, tol = inference
    if len(X.data) * k < _WORTH_SINGLE or prior < _LEAST_SINGLE_PRIOR:
        return np.float64
    longest = np.add.reduceat(X.data, X.indptr[X.indptr < len(X.data)]).max()
    fits = max(longest + k * prior, word_prior) <= 1e6 * min(k * tol, 1)
    return np.float32 if fits else np.float64


class Online(NamedTuple):
    batch_size: int
    corpus: float  # documents
    offset: float
    decay: float


@dataclass
class Passes:
    topics: Topics
    inference: Inference
    word_prior: float
    random: np.random.RandomState
    online: Online | None
    update: int  # the number of the next one
    dtype: type = np.float64
    _start: Array | None = None

    def run(self, X: Csr, more: bool, progress: Progress) -> None:
        """An update runs while the next start is drawn; with `more`, the next pass's too."""
        topics, online, n_rows = self.topics, self.online, X.shape[0]
        size = min(online.batch_size, n_rows) if online else n_rows
        start = random_start(self.random, size, topics.k) if self._start is None else self._start
        for first in range(0, n_rows, size):
            batch, left = documents(X, first, first + size), n_rows - first - size
            following = min(size, left) if left > 0 else size * more
            tasks: list[Any] = [
                partial(topics.refresh(batch).infer, batch, self.inference, start, self.dtype),
                partial(random_start, self.random, following, topics.k),
            ]
            posterior, start = run_tasks(lambda task: task(), tasks)
            rate, scale, self._start = 1.0, 1.0, start if following else None
            if online:
                rate = float(online.offset + self.update) ** -online.decay
                scale = online.corpus / batch.shape[0]
            topics.learn(batch, posterior, self.word_prior, float(rate), float(scale))
            self.update += 1
            progress.advance(batch.shape[0])
