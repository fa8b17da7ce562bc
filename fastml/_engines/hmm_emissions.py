"""What the recursions of a hidden Markov model need to know about its observations."""

from typing import Protocol

import numpy as np

from fastml._engines import gaussian
from fastml._engines.gaussian import LOG_TWO_PI, WIDTH
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments, merge
from fastml._kernels.gaussian import normalise_lanes
from fastml._kernels.hmm import count_symbols, look_up_symbols
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint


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

    def log_likelihoods(self, start: int, stop: int) -> Array:
        """An ordinary (rows, states) matrix."""


class Symbols:
    """Categorical emissions. The symbol -1 is a gap, and has the first row of the table."""

    def __init__(self, symbols: Array, probabilities: Array) -> None:
        self.symbols, self.cost = symbols, float(len(probabilities))
        self.table = frozen(np.vstack([np.ones(len(probabilities)), probabilities.T]))

    def reader(self, n_steps: int) -> "_SymbolReader":
        return _SymbolReader(self.symbols, self.table)

    def log_likelihoods(self, start: int, stop: int) -> Array:
        symbols = self.symbols[start:stop] + 1
        with np.errstate(divide="ignore"):
            if len(symbols) < len(self.table):
                return np.log(self.table.take(symbols, axis=0))
            return np.log(self.table).take(symbols, axis=0)


class _SymbolReader:
    def __init__(self, symbols: Array, table: Array) -> None:
        self.symbols, self.table, self.totals = symbols, table, np.zeros(table.shape)
        self._places = np.empty(WIDTH, np.intp)

    def likelihoods(self, rows: Array, out: Array, offsets: Array) -> None:
        look_up_symbols(self.symbols, rows, self.table, self._places, out)

    def add(self, rows: Array, posteriors: Array, first: int | None = None) -> None:
        count_symbols(self.symbols, rows, posteriors, self._places, self.totals)


class Gaps:
    """The rows of X that hold a NaN. Kernels never count them; NumPy marginalises them here."""

    def __init__(self, X: Array) -> None:
        absent = np.isnan(X)
        rows = np.flatnonzero(absent.any(1))
        self.slots = np.full(len(X), -1, np.int32)
        self.slots[rows] = np.arange(len(rows))
        self.values, self.absent = X[rows].astype(np.float64), absent[rows]
        self.informative = self.absent.sum(1) < X.shape[1]
        partial = np.flatnonzero(self.informative)
        keys = np.packbits(self.absent[partial], axis=1)
        order = np.lexsort(keys.T)
        changes = np.flatnonzero((np.diff(keys[order], axis=0) != 0).any(1)) + 1
        # The slots that lack the same features.
        self.patterns = np.split(partial[order], changes) if len(partial) else []

    def log_likelihoods(self, means: Array, covariances: Array) -> Array:
        out = np.zeros((len(self.values), len(means)))
        if covariances.ndim == 2:
            for j, (mean, variance) in enumerate(zip(means, covariances, strict=True)):
                terms = (self.values - mean) ** 2 / variance + (np.log(variance) + LOG_TWO_PI)
                out[:, j] = terms.sum(1, where=~self.absent) / -2
            return out
        for slots in self.patterns:
            checkpoint()
            seen = ~self.absent[slots[0]]
            factors = gaussian.precision_factors(covariances[:, seen][:, :, seen])
            marginal = gaussian.gaussians(means[:, seen], factors)
            out[slots] = gaussian.log_densities(frozen(self.values[slots][:, seen]), marginal)
        return out

    def moments(self, means: Array, covariances: Array, posteriors: Array) -> Moments:
        """Expected moments, given each row's observed features. A blank row has no weight."""
        (k, d), full = means.shape, covariances.ndim == 3
        totals = np.zeros((k, 3 + full * d, d))
        weights = posteriors * self.informative[:, None]
        totals[:, 0, 0] = weights.sum(0)
        for j in range(0 if full else k):
            deviations = np.where(self.absent, 0, self.values - means[j])
            totals[j, 1] = weights[:, j] @ deviations
            totals[j, 2] = weights[:, j] @ np.where(self.absent, covariances[j], deviations**2)
        for slots in self.patterns if full else ():
            checkpoint()
            seen, own = ~self.absent[slots[0]], weights[slots].T
            known = covariances[:, seen]
            regression = np.linalg.solve(known[:, :, seen], known)
            residual = covariances - known.swapaxes(1, 2) @ regression
            deviations = (self.values[slots][:, seen] - means[:, None, seen]) @ regression
            weighted = deviations * own[:, :, None]
            totals[:, 1] += weighted.sum(1)
            totals[:, 3:] += weighted.swapaxes(1, 2) @ deviations
            totals[:, 3:] += own.sum(1)[:, None, None] * residual
        if full:
            totals[:, 2] = totals[:, 3:].diagonal(0, 1, 2)
        return gaussian.to_moments(totals, means)


class Normals:
    """Gaussian emissions. Statistics are taken about `centres`, by default the means."""

    def __init__(
        self,
        X: Array,
        gaps: Gaps | None,
        means: Array,
        covariances: Array,
        centres: Array | None = None,
    ) -> None:
        self.X, self.gaps, self.means, self.covariances = X, gaps, means, covariances
        self.centres = means if centres is None else centres
        self.model = gaussian.gaussians(means, gaussian.precision_factors(covariances))
        self.cost = 2 * gaussian.density_cost(self.model)
        if gaps:
            self.gap_scores = gaps.log_likelihoods(means, covariances)
            self.gap_posteriors = np.zeros(self.gap_scores.shape)

    def reader(self, n_steps: int) -> "_NormalReader":
        return _NormalReader(self, n_steps)

    def log_likelihoods(self, start: int, stop: int) -> Array:
        out = gaussian.log_densities(self.X[start:stop], self.model)
        if self.gaps:
            slots = self.gaps.slots[start:stop]
            out[slots >= 0] = self.gap_scores[slots[slots >= 0]]
        return out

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
        self.deviations.add(panels, posteriors)
