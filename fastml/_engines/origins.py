"""Columns that lie far from zero, found and shifted before products lose their digits."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml._engines.matrix import from_scipy, frozen, row_length, take_rows, to_scipy
from fastml._kernels.rows import Array, Csr, Matrix

_SAMPLE_VALUES, _FEWEST_SAMPLE_ROWS = 2**16, 256


class NotFiniteError(ValueError):
    """A sum over X is not finite. The caller looks for NaN or infinity, to say where."""

    def __init__(self) -> None:
        super().__init__("The input holds values so large that their squares overflow; rescale it.")


class Spread(NamedTuple):
    """Rough means and standard deviations of columns."""

    mean: Array
    deviation: Array


@np.errstate(invalid="ignore", over="ignore")
def sampled_spread(X: Matrix, weights: Array) -> Spread:
    """From evenly spaced rows that have weight. A constant column's mean is exact."""
    count = max(_FEWEST_SAMPLE_ROWS, int(_SAMPLE_VALUES / (1 + row_length(X))))
    rows = np.arange(0, len(weights), len(weights) // count | 1)
    if not weights[rows].all():
        rows = np.flatnonzero(weights)
        rows = rows[:: len(rows) // count | 1]
    sample = X if len(rows) == len(weights) else take_rows(X, rows)
    if isinstance(sample, Csr):
        width, columns = X.shape[1], sample.indices.astype(np.intp)
        first, gaps = np.zeros(width), sample.data.astype(np.float64, copy=False)
        if (full := np.bincount(columns, minlength=width) == len(rows)).any():
            first[columns] = gaps
            first[~full] = 0
            gaps = gaps - first[columns]
        sums, squares = (np.bincount(columns, terms, width) for terms in (gaps, gaps * gaps))
    else:
        first = sample[0].astype(np.float64)
        gaps = sample - first
        sums, squares = gaps.sum(axis=0), np.einsum("ij,ij->j", gaps, gaps)
    if not np.isfinite(squares).all():
        raise NotFiniteError
    offset = sums / len(rows)
    return Spread(first + offset, np.sqrt(np.maximum(squares / len(rows) - offset * offset, 0)))


def shift_sparse(X: Csr, origin: Array) -> Csr:
    """``X - origin``, which fills in the columns whose origin is not 0."""
    if not origin.any():
        return X
    shifts = sp.csr_array(np.ones((X.shape[0], 1), X.dtype)) @ sp.csr_array(origin[None])
    shifts.sort_indices()
    return from_scipy(to_scipy(X) - shifts)


def shift_far_columns(X: Matrix, spread: Spread, deviations: float) -> tuple[Matrix, Array]:
    """X less an origin, which is 0 but in columns whose mean lies so many deviations from 0.

    X is copied only if it has such a column. In a sparse X, that is one with few zeros.
    """
    far = np.abs(spread.mean) > deviations * spread.deviation
    origin = np.where(far, spread.mean, 0).astype(X.dtype)
    if isinstance(X, Csr):
        X = shift_sparse(X, origin)
    elif far.any():
        X = frozen(X - origin)
    return X, origin.astype(np.float64)


def shift_full_columns(X: Csr, mean: Array) -> tuple[Csr, Array]:
    """Centre the columns that have no zeros, the only ones that can be far from zero."""
    first = X.indices[: X.indptr[1]]
    nearby = np.abs(X.data[: len(first)] - mean[first]) < 1e-2 * np.abs(mean[first])
    if not nearby.any():
        return X, mean
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    shift = np.where(full, mean, 0.0)
    return X._replace(data=frozen(X.data - shift[X.indices])), mean - shift
