"""What the recursions of a hidden Markov model need to know about its observations."""

from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from fastml._engines import gaussian
from fastml._engines.gaussian import WIDTH
from fastml._engines.hmm_gaps import Gaps
from fastml._engines.moments import Moments, merge
from fastml._kernels.gaussian import Gaussians, normalise_lanes
from fastml._kernels.hmm import count_symbols, look_up_symbols
from fastml._kernels.rows import Array
from fastml._runtime.simd import register_lanes

_SIDE = register_lanes(np.float64)


def padded_states(k: int) -> int:
    """The next count that fills whole registers."""
    return k + -k % _SIDE


class Reader(Protocol):
    """One thread's view. `rows` are flat, read-only int32; arrays are (steps, states, width)."""

    totals: Array

    def likelihoods(self, rows: Array, out: Array, offsets: Array) -> None:
        """Write likelihoods of at most 1, and the log of any factor that was divided out."""

    def add(self, rows: Array, posteriors: Array, first: int | None = None) -> None:
        """Add the rows' sufficient statistics to `totals`.

        `first` is their first step, if they were among the rows of the last `likelihoods`.
        """


class Emissions(Protocol):
    cost: float  # nanoseconds a row

    def reader(self, n_steps: int) -> Reader: ...

    def log_likelihoods(self, start: int, stop: int, out: Array) -> None:
        """Write an ordinary (rows, states) matrix, padded like those of `hmm_logs`."""


class SymbolStates:
    """Each state's probabilities of the symbols. The symbol -1 is a gap."""

    def __init__(self, probabilities: Array) -> None:
        self.probabilities = probabilities
        self.table = np.empty((1 + probabilities.shape[1], len(probabilities)))
        self.table[0], self.table[1:] = 1, probabilities.T

    @cached_property
    @np.errstate(divide="ignore")
    def logs(self) -> Array:
        n_rows, k = self.table.shape
        padded = np.zeros((n_rows, padded_states(k)))
        padded[:, :k] = self.table
        return np.log(padded)


class Symbols:
    """Categorical emissions."""

    def __init__(self, symbols: Array, states: SymbolStates) -> None:
        self.symbols, self.states, self.cost = symbols, states, float(len(states.probabilities))

    def reader(self, n_steps: int) -> "_SymbolReader":
        return _SymbolReader(self.symbols, self.states.table)

    def log_likelihoods(self, start: int, stop: int, out: Array) -> None:
        self.states.logs.take(self.symbols[start:stop] + 1, 0, out, "clip")


class _SymbolReader:
    def __init__(self, symbols: Array, table: Array) -> None:
        self.symbols, self.table, self.totals = symbols, table, np.zeros(table.shape)
        self._places = np.empty(WIDTH, np.intp)

    def likelihoods(self, rows: Array, out: Array, offsets: Array) -> None:
        look_up_symbols(self.symbols, rows, self.table, self._places, out)

    def add(self, rows: Array, posteriors: Array, first: int | None = None) -> None:
        count_symbols(self.symbols, rows, posteriors, self._places, self.totals)


class NormalStates(NamedTuple):
    means: Array
    covariances: Array  # in a shape of `gaussian`
    model: Gaussians

    @classmethod
    def of(cls, means: Array, covariances: Array) -> Self:
        """Raises LinAlgError unless the covariances are positive definite."""
        factors = gaussian.precision_factors(covariances)
        return cls(means, covariances, gaussian.gaussians(means, factors))


class Normals:
    """Gaussian emissions. Statistics are taken about `centres`, by default the means."""

    def __init__(
        self, X: Array, gaps: Gaps | None, states: NormalStates, centres: Array | None = None
    ) -> None:
        self.X, self.gaps, (self.means, self.covariances, self.model) = X, gaps, states
        self.centres = self.means if centres is None else centres
        self.cost = 2 * gaussian.density_cost(self.model)
        if gaps:
            self.gap_scores = gaps.log_likelihoods(self.means, self.covariances)
            self.gap_posteriors = np.zeros(self.gap_scores.shape)

    def reader(self, n_steps: int) -> "_NormalReader":
        return _NormalReader(self, n_steps)

    def log_likelihoods(self, start: int, stop: int, out: Array) -> None:
        out.fill(-np.inf)
        gaussian.log_densities(self.X[start:stop], self.model, out)
        if self.gaps:
            slots = self.gaps.slots[start:stop]
            out[slots >= 0, : len(self.means)] = self.gap_scores[slots[slots >= 0]]

    def moments(self, totals: Array) -> Moments:
        found = gaussian.to_moments(totals, self.centres)
        if not self.gaps:
            return found
        return merge(found, self.gaps.moments(self.means, self.covariances, self.gap_posteriors))


class _NormalReader:
    def __init__(self, normals: Normals, n_steps: int) -> None:
        self.normals, self.stage = normals, gaussian.Stage(normals.X, 1, n_steps)
        self.deviations = gaussian.Deviations(normals.centres, normals.covariances.ndim == 3)
        self.totals = self.deviations.totals

    @staticmethod
    def _locate(gaps: Gaps, rows: Array) -> tuple[Array, Array, Array]:
        slots = gaps.slots[rows]
        places = np.flatnonzero(slots >= 0)
        return places // WIDTH, places % WIDTH, slots[places]

    def likelihoods(self, rows: Array, out: Array, offsets: Array) -> None:
        self.stage.load(rows)
        self.stage.log_densities(self.normals.model, out)
        if gaps := self.normals.gaps:
            steps, lanes, slots = self._locate(gaps, rows)
            out[steps, :, lanes] = self.normals.gap_scores[slots]
        normalise_lanes(out, offsets.reshape(-1))

    def add(self, rows: Array, posteriors: Array, first: int | None = None) -> None:
        if first is None:
            self.stage.load(rows)
        panels = self.stage.panels[first:][: len(posteriors)]
        if gaps := self.normals.gaps:
            steps, lanes, slots = self._locate(gaps, rows)
            found = posteriors[steps, :, lanes]
            real = found.any(1)  # padding repeats a row, with no weight
            self.normals.gap_posteriors[slots[real]] = found[real]
            posteriors[steps, :, lanes] = panels[steps, :, lanes] = 0
        self.deviations.add(self.normals.X, rows, panels, posteriors)
