"""What a metric is to the engines: most are a Minkowski distance between mapped rows."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from fastml._engines.matrix import frozen
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import checkpoint

BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


class Metric(NamedTuple):
    """A Minkowski order p or COSINE; else SciPy's name for a metric, or a function of two rows."""

    p: float | None
    squared: bool = False
    embed: Callable[[Array], Array] | None = (
        None  # maps dense float64 rows before they are measured
    )
    arcs: bool = False  # whether Euclidean distances are chords that stand for their angles
    skips_nan: bool = False  # whether features that either row lacks are left out, and made up for
    other: str | Callable[..., float] = ""
    options: dict[str, Any] | None = None

    def embedded(self, X: Matrix) -> Any:
        if self.embed is None:
            return X
        if isinstance(X, Csr):
            raise ValueError("This metric is not valid for sparse input.")
        return frozen(self.embed(X.astype(np.float64, copy=False)))


def on_globe(X: Array) -> Array:
    """The unit vectors of latitudes and longitudes in radians."""
    (sin_latitude, sin_longitude), (cos_latitude, cos_longitude) = np.sin(X).T, np.cos(X).T
    return np.stack([cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude], 1)


def to_arcs(chords: Array) -> Array:
    """In place: the angles between unit vectors that are so far apart."""
    chords *= 0.5
    np.arcsin(np.minimum(chords, 1, out=chords), out=chords)
    chords *= 2
    return chords


def has_constant_row(X: Array) -> bool:
    return bool((X[:, :1] == X).all(1).any())


def less_row_means(X: Array) -> Array:
    """Rows whose cosine distance is the correlation distance of X's."""
    if has_constant_row(X):
        raise ValueError("The correlation with a constant row is NaN.")
    centred: Array = X - X.mean(1, keepdims=True)
    return centred


def stretched(origin: Array, factors: Array, X: Array) -> Array:
    """X about an origin, so that no offset is rounded, times a vector or a matrix."""
    result: Array = (X - origin) * factors if factors.ndim == 1 else (X - origin) @ factors
    return result


def _rows(X: Any) -> Sequence[Any]:
    if not isinstance(X, Csr):
        return list(X)
    shape = 1, X.shape[1]
    spans = pairwise(X.indptr.tolist())
    return [sp.csr_array((X.data[a:b], X.indices[a:b], [0, b - a]), shape) for a, b in spans]


def foreign_distances(X: Any, Y: Any, metric: Metric, out: Array) -> None:
    """Distances by SciPy or by a function. If X is Y, a function sees each pair once."""
    other, options = metric.other, metric.options or {}
    if not callable(other):
        pair = (X != 0, Y != 0) if other in BOOLEAN_METRICS else (X, Y)
        out[:] = cdist(*pair, other, **options)
        return
    others = _rows(Y)
    for i, row in enumerate(_rows(X)):
        checkpoint()
        first = i if X is Y else 0
        out[i, first:] = [other(row, y, **options) for y in others[first:]]
        if first:
            out[i, :first] = out[:first, i]
