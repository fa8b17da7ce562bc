"""Hidden Markov models in log space, for one sequence.

`logs[t, j]` is the log-likelihood of the observation at step t in state j; 0 for a gap.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _log(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def all_paths(initial: Array, transitions: Array, logs: Array) -> dict[tuple[int, ...], float]:
    """The joint log probability of the observations and each path: the definition itself."""
    steps = np.arange(len(logs))
    return {
        path: float(
            _log(initial[path[0]])
            + _log(transitions[list(path[:-1]), list(path[1:])]).sum()
            + logs[steps, list(path)].sum()
        )
        for path in product(range(len(initial)), repeat=len(logs))
    }


def forward_backward(initial: Array, transitions: Array, logs: Array) -> tuple[float, Array, Array]:
    """The log-likelihood, each step's posterior, and the expected count of each transition."""
    moves, alpha, beta = _log(transitions), np.zeros(logs.shape), np.zeros(logs.shape)
    alpha[0] = _log(initial) + logs[0]
    for t in range(1, len(logs)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1][:, None] + moves, axis=0) + logs[t]
    log_likelihood = float(np.logaddexp.reduce(alpha[-1]))
    counts = np.zeros(moves.shape)
    for t in range(len(logs) - 1, 0, -1):
        onward = moves + logs[t] + beta[t]
        beta[t - 1] = np.logaddexp.reduce(onward, axis=1)
        counts += np.exp(alpha[t - 1][:, None] + onward - log_likelihood)
    return log_likelihood, np.exp(alpha + beta - log_likelihood), counts


def viterbi(initial: Array, transitions: Array, logs: Array) -> tuple[float, list[int]]:
    """The likeliest path and its joint log probability."""
    best, origins = _log(initial) + logs[0], []
    for step in logs[1:]:
        ways = best[:, None] + _log(transitions)
        origins.append(ways.argmax(0))
        best = ways.max(0) + step
    path = [int(best.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return float(best.max()), path[::-1]


def baum_welch_step(
    initial: Array, transitions: Array, sequences: list[Array]
) -> tuple[Array, Array, Array]:
    """New start and transition probabilities, and the posteriors that weigh the emissions."""
    _, posteriors, counts = zip(
        *(forward_backward(initial, transitions, logs) for logs in sequences), strict=True
    )
    total = np.sum(counts, axis=0)
    left = total.sum(1) > 0
    updated = transitions.copy()
    updated[left] = total[left] / total[left].sum(1, keepdims=True)
    return np.mean([own[0] for own in posteriors], axis=0), updated, np.vstack(posteriors)
