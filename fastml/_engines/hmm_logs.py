"""Viterbi, and forward-backward for chains that scaling cannot serve. Threads take sequences."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from fastml._engines.gaussian import WIDTH, to_panels
from fastml._engines.hmm_emissions import Emissions
from fastml._engines.matrix import frozen
from fastml._kernels.hmm_logs import forward_in_logs, smooth, trace_back
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, reduce_blocks
from fastml._runtime.simd import register_lanes

Result = TypeVar("Result")
_LONGEST_CALL = 2_000_000  # nanoseconds


class Chain(NamedTuple):
    initial: Array
    transitions: Array


class Expectation(NamedTuple):
    """The log-likelihood and expected counts. Those of separate sequences add up."""

    log_likelihood: float
    starts: Array
    transitions: Array
    emitted: Array  # a reader's totals

    def merge(self, other: "Expectation") -> "Expectation":
        return Expectation(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


def stretches(
    start: int, stop: int, step_cost: float, backwards: bool = False
) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of steps, short enough for Ctrl-C to be answered between them."""
    size = int(_LONGEST_CALL / step_cost) + 1
    for first in range(start, stop, size)[:: -1 if backwards else 1]:
        checkpoint()
        yield first, min(first + size, stop)


def _step_cost(chain: Chain, emissions: Emissions) -> float:
    return 20 + emissions.cost + len(chain.initial) ** 2


def _over_sequences(
    work: Callable[[int, int], Result],
    merge: Callable[[Result, Result], Result],
    begins: Array,
    step_cost: float,
) -> Result:
    if not begins[1:].any():
        return work(0, len(begins))
    bounds = np.append(np.flatnonzero(begins), len(begins)).tolist()
    count = len(bounds) - 1
    cost = step_cost * len(begins) / count
    return reduce_blocks(lambda a, b: work(bounds[a], bounds[b]), merge, count, cost)


class _Forward:
    """The forward or Viterbi terms of the whole sequences from start to stop."""

    def __init__(
        self, chain: Chain, emissions: Emissions, begins: Array, start: int, stop: int, best: bool
    ) -> None:
        k, side = len(chain.initial), register_lanes(np.float64)
        logs = np.zeros((k + 1, -(-k // side) * side))
        logs[0, :k], logs[1:, :k] = chain
        with np.errstate(divide="ignore"):
            np.log(logs, out=logs)
        self.transitions, self.begins = logs[1:], begins[start:stop]
        self.lattice, self.shifts = np.zeros((stop - start, logs.shape[1])), np.empty(stop - start)
        for a, b in stretches(0, stop - start, _step_cost(chain, emissions)):
            self.lattice[a:b, :k] = emissions.log_likelihoods(start + a, start + b)
            forward_in_logs(logs[0], logs[1:], self.begins, best, self.lattice, self.shifts, a, b)


def viterbi(chain: Chain, emissions: Emissions, begins: Array) -> tuple[float, Array]:
    """The likeliest path and its log probability. `begins` marks each sequence's first row."""
    path, cost = np.empty(len(begins), np.intp), _step_cost(chain, emissions)

    def work(start: int, stop: int) -> float:
        terms = _Forward(chain, emissions, begins, start, stop, best=True)
        for a, b in stretches(0, stop - start, 5 * len(chain.initial), backwards=True):
            trace_back(terms.transitions, terms.begins, terms.lattice, path[start:stop], a, b)
        return float(terms.shifts.sum())

    return _over_sequences(work, float.__add__, begins, cost), path


def expect_in_logs(
    chain: Chain, emissions: Emissions, begins: Array, count: bool, posteriors: Array | None
) -> Expectation:
    """As `hmm.Sequences.expect`. The counts of impossible data mean nothing."""
    k, cost = len(chain.initial), _step_cost(chain, emissions)

    @np.errstate(divide="ignore", invalid="ignore")
    def work(start: int, stop: int) -> Expectation:
        terms = _Forward(chain, emissions, begins, start, stop, best=False)
        lattice, ends = terms.lattice, np.append(terms.begins[1:], True)
        last = np.exp(lattice[ends])
        masses = last.sum(1, keepdims=True)
        lattice[ends] = last / masses
        ways, counts = np.zeros((2, *terms.transitions.shape))
        if count or posteriors is not None:
            for a, b in stretches(0, stop - start, cost, backwards=True):
                smooth(terms.transitions, terms.begins, lattice, ways, counts, a, b)
        if posteriors is not None:
            posteriors[start:stop] = lattice[:, :k]
        reader = emissions.reader(min(stop - start, int(_LONGEST_CALL / cost)) // WIDTH + 1)
        for a, b in stretches(0, stop - start if count else 0, cost):
            weights = to_panels(lattice[a:b, :k])
            rows = start + np.minimum(np.arange(a, a + len(weights) * WIDTH), b - 1)
            reader.add(frozen(rows, np.int32), weights)
        log_likelihood = float(terms.shifts.sum() + np.log(masses).sum())
        starts = lattice[terms.begins, :k].sum(0)
        return Expectation(log_likelihood, starts, counts[:, :k], reader.totals)

    return _over_sequences(work, Expectation.merge, begins, cost)
