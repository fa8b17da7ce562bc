"""Columns on one scale, for data on which one learning rate cannot suit them all.

Columns are only ever shrunk, so the penalty of a scaled model bounds that of its unscaled twin: a
descent that ends lower on the scaled copy has also ended lower on the user's objective.
"""

from typing import NamedTuple, Self

import numpy as np

from fastml._engines.matrix import frozen, take_rows
from fastml._engines.origins import sampled_spread, shift_sparse
from fastml._engines.sgd_order import Samples
from fastml._engines.sgd_outputs import Iterate
from fastml._kernels.rows import Array, Csr, values

_SAMPLE = 256  # rows
_UNSCALED = 4.0  # the root mean square of the stored values
_LARGE_COLUMN = 10.0  # the same, of one column


def _sampled_values(data: Samples) -> tuple[Array, int]:
    rows = data.rows[:: len(data.rows) // _SAMPLE | 1]
    return values(take_rows(data.X, rows)).astype(np.float64, copy=False), len(rows)


def unscaled_length(data: Samples) -> float:
    """The mean squared length of a sample of rows; 0 if their values are of ordinary size.

    On those, the schedule soon outgrows the excess of a step with a bounded gradient.
    """
    sample, n_rows = _sampled_values(data)
    squares = float(np.vdot(sample, sample))
    return squares / n_rows if squares > _UNSCALED**2 * sample.size else 0.0


class Scaling(NamedTuple):
    """``(X - origin) / scale``."""

    origin: Array
    scale: Array

    @classmethod
    def needed_by(cls, data: Samples, intercept: bool, alpha: float) -> Self | None:
        """None unless some column is large. X is known to be finite."""
        if np.abs(_sampled_values(data)[0]).max(initial=0) <= _LARGE_COLUMN:
            return None
        weights = data.weights if len(data.weights) else np.ones(len(data.targets))
        mean, deviation = sampled_spread(data.X, weights)
        if np.hypot(mean, deviation).max() <= _LARGE_COLUMN:
            return None
        # Only a sparse column that is nearly full is centred, since that fills it in.
        centred = intercept & (np.abs(mean) > 3 * isinstance(data.X, Csr) * deviation)
        origin = np.where(centred, mean, 0).astype(data.X.dtype)
        # Shrinking a column raises its penalty; a strong one lets the descent bear longer columns.
        size = np.hypot(mean - origin, deviation) / np.clip(10 * alpha**0.5, 1, _LARGE_COLUMN)
        return cls(origin, np.maximum(size, 1).astype(origin.dtype))

    def of_samples(self, data: Samples) -> Samples:
        X = data.X
        if isinstance(X, Csr):
            X = shift_sparse(X, self.origin)
            return data._replace(X=X._replace(data=frozen(X.data / self.scale[X.indices])))
        copy = X - self.origin
        copy /= self.scale
        return data._replace(X=frozen(copy))

    def of_start(self, start: Iterate) -> Iterate:
        intercept = start.intercept + start.coef.astype(np.float64) @ self.origin
        return Iterate(start.coef * self.scale, intercept)

    def undone(self, found: Iterate) -> Iterate:
        coef = found.model[0] / self.scale
        # After the rounding, which a large origin would otherwise magnify.
        intercept = found.model[1] - coef.astype(np.float64) @ self.origin
        return Iterate(coef, intercept.astype(coef.dtype))
