"""Gaussian observations with missing features."""

import numpy as np

from fastml._engines import gaussian
from fastml._engines.gaussian import LOG_TWO_PI
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint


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
