"""Viterbi, and forward-backward for short data and for what scaling cannot serve.

Threads take whole sequences.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from fastml._engines.gaussian import WIDTH, lane_rows, to_panels
from fastml._engines.hmm_emissions import Emissions, padded_states
from fastml._kernels.hmm_logs import best_in_logs, forward_in_logs, smooth, trace_back
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, reduce_blocks

Result = TypeVar("Result")
_SHORT_WORK, _LONGEST_CALL = 150_000, 2_000_000  # nanoseconds
_UNCOUNTED = np.empty(0)


class Chain:
    """A row of transitions for each state, then one of starts; and the tables that kernels read."""

    @np.errstate(divide="ignore")
    def __init__(self, probabilities: Array) -> None:
        self.probabilities, k = probabilities, probabilities.shape[1]
        self.transitions, self.initial = probabilities[:k], probabilities[k]
        self.table = np.empty((k + 1, padded_states(k)))
        self.table[:, :k], self.table[:, k:] = probabilities, 1
        self.logs = np.log(self.table)


class Expectation(NamedTuple):
    """The log-likelihood and expected counts. Those of separate sequences add up."""

    log_likelihood: float
    moves: Array  # laid out like a chain's probabilities
    emitted: Array  # a reader's totals

    def merge(self, other: "Expectation") -> "Expectation":
        return Expectation(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


def stretches(
    start: int, stop: int, step_cost: float, backwards: bool = False
) -> Iterable[tuple[int, int]]:
    """Consecutive ranges of steps, short enough for Ctrl-C to be answered between them."""
    size = int(_LONGEST_CALL / step_cost) + 1
    if stop - start <= size:
        return ((start, stop),)

    def ranges() -> Iterator[tuple[int, int]]:
        for first in range(start, stop, size)[:: -1 if backwards else 1]:
            checkpoint()
            yield first, min(first + size, stop)

    return ranges()


def _step_cost(chain: Chain, emissions: Emissions) -> float:
    return 20 + emissions.cost + len(chain.initial) ** 2


def _over_sequences(
    work: Callable[[int, int], Result],
    merge: Callable[[Result, Result], Result],
    begins: Array,
    step_cost: float,
) -> Result:
    if len(begins) * step_cost < _SHORT_WORK or not begins[1:].any():
        return work(0, len(begins))
    bounds = np.append(np.flatnonzero(begins), len(begins)).tolist()
    count = len(bounds) - 1
    cost = step_cost * len(begins) / count
    return reduce_blocks(lambda a, b: work(bounds[a], bounds[b]), merge, count, cost)


def _lattice(chain: Chain, emissions: Emissions, start: int, stop: int) -> Array:
    """The log-likelihoods of some rows."""
    k, lattice = len(chain.initial), np.empty((stop - start, chain.table.shape[1]))
    for a, b in stretches(0, stop - start, 5 * k + emissions.cost):
        emissions.log_likelihoods(start + a, start + b, lattice[a:b])
    return lattice


def viterbi(chain: Chain, emissions: Emissions, begins: Array) -> tuple[float, Array]:
    """The likeliest path and its log probability. `begins` marks each sequence's first row."""
    path, cost = np.empty(len(begins), np.intp), _step_cost(chain, emissions)

    def work(start: int, stop: int) -> float:
        lattice, own, score = _lattice(chain, emissions, start, stop), begins[start:stop], 0.0
        for a, b in stretches(0, stop - start, cost):
            score += best_in_logs(chain.logs, own, lattice, a, b)
        for a, b in stretches(0, stop - start, 5 * len(chain.initial), backwards=True):
            trace_back(chain.logs, own, lattice, path[start:stop], a, b)
        return score

    return _over_sequences(work, float.__add__, begins, cost), path


def expect_in_logs(
    chain: Chain, emissions: Emissions, begins: Array, count: bool, posteriors: Array | None
) -> Expectation:
    """As `hmm.Sequences.expect`. The counts of impossible data mean nothing."""
    k, cost = len(chain.initial), _step_cost(chain, emissions)

    def work(start: int, stop: int) -> Expectation:
        lattice, n_steps, score = _lattice(chain, emissions, start, stop), stop - start, 0.0
        ways, counts = np.empty(chain.table.shape), np.zeros(chain.table.shape)
        terms, emitted = (chain.table, chain.logs, begins[start:stop], lattice, ways), _UNCOUNTED
        for a, b in stretches(0, n_steps, cost):
            score += forward_in_logs(*terms, a, b)
        if count or posteriors is not None:
            for a, b in stretches(0, n_steps, cost, backwards=True):
                smooth(*terms, counts, a, b)
        if posteriors is not None:
            posteriors[start:stop] = lattice[:, :k]
        if count:
            reader = emissions.reader(min(n_steps, int(_LONGEST_CALL / cost)) // WIDTH + 1)
            for a, b in stretches(0, n_steps, cost):
                reader.add(lane_rows(start + a, start + b), to_panels(lattice[a:b, :k]))
            emitted = reader.totals
        return Expectation(score, counts[:, :k], emitted)

    return _over_sequences(work, Expectation.merge, begins, cost)
