"""Probabilities from float32 or float64 scores, in new arrays of the same type."""

import numpy as np

from fastml._engines.matrix import frozen
from fastml._kernels.rows import Array
from fastml._kernels.softmax import log_sigmoids, normalise_rows, sigmoids
from fastml._runtime.pool import map_blocks


def _normalise(scores: Array, in_logs: bool, n_log_sums: int) -> tuple[Array, Array]:
    scores = frozen(scores)
    out, log_sums = np.empty(scores.shape, scores.dtype), np.empty(n_log_sums, scores.dtype)
    map_blocks(
        lambda start, stop: normalise_rows(scores, out, log_sums, in_logs, start, stop),
        len(scores),
        row_cost=5 + 3 * scores.shape[1],
    )
    return out, log_sums


def softmax(scores: Array) -> Array:
    """Each row of a 2-D array as probabilities. A score of minus infinity gives 0."""
    return _normalise(scores, False, 0)[0]


def log_softmax(scores: Array) -> Array:
    return _normalise(scores, True, 0)[0]


def softmax_and_log_sum(scores: Array, in_logs: bool = False) -> tuple[Array, Array]:
    """`softmax`, or `log_softmax`, and each row's ``log(sum(exp(scores)))``."""
    return _normalise(scores, in_logs, len(scores))


def _sigmoids(scores: Array, shape: tuple[int, ...], paired: bool) -> Array:
    flat, out = frozen(scores).reshape(-1), np.empty(shape, scores.dtype)
    flat_out = out.reshape(-1)
    map_blocks(lambda start, stop: sigmoids(flat, flat_out, paired, start, stop), len(flat), 4)
    return out


def sigmoid(scores: Array) -> Array:
    """``1 / (1 + exp(-scores))``, for any shape."""
    return _sigmoids(scores, scores.shape, False)


def two_class_probabilities(scores: Array) -> Array:
    """The columns ``sigmoid(-scores)`` and ``sigmoid(scores)``, each at full relative precision."""
    return _sigmoids(scores, (len(scores), 2), True)


def two_class_log_probabilities(scores: Array) -> Array:
    """The logarithms of `two_class_probabilities`, each at full relative precision."""
    flat, out = frozen(scores).reshape(-1), np.empty((len(scores), 2), scores.dtype)
    map_blocks(lambda start, stop: log_sigmoids(flat, out, start, stop), len(flat), 6)
    return out
