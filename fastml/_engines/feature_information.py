"""The mutual information of each column with a class, in nats."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import digamma, xlogy

from fastml._engines.moments import rows_by_class
from fastml._kernels.feature_information import count_closer
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks

_JITTER = 1e-10  # of a column's spread; it breaks ties, which the estimate cannot take


def _of_discrete_block(X: Any, codes: Array, class_sizes: Array) -> Array:
    (n, d), k = X.shape, len(class_sizes)
    X = X.tocoo()
    X.eliminate_zeros()
    levels, level = np.unique(X.data, return_inverse=True)
    column, label, width = X.col.astype(np.int64), codes[X.row], max(len(levels), 1)
    values, value, value_sizes = np.unique(
        column * width + level, return_inverse=True, return_counts=True
    )
    cells, cell_sizes = np.unique(value * k + label, return_counts=True)
    zeros = class_sizes - np.bincount(column * k + label, minlength=d * k).reshape(d, k)
    joint = xlogy(zeros, zeros).sum(1)
    joint += np.bincount(values[cells // k] // width, xlogy(cell_sizes, cell_sizes), d)
    marginal = xlogy(zeros.sum(1), zeros.sum(1))
    marginal += np.bincount(values // width, xlogy(value_sizes, value_sizes), d)
    return np.maximum(joint - marginal - xlogy(class_sizes, class_sizes / n).sum(), 0) / n


def of_discrete(X: Any, codes: Array) -> Array:
    """From the counts of values. Zeros are never visited, so sparse columns cost what they hold."""
    class_sizes = np.bincount(codes)
    X = X.tocsc() if sp.issparse(X) else X

    def block(start: int, stop: int) -> Array:
        return _of_discrete_block(sp.coo_array(X[:, start:stop]), codes, class_sizes)

    cost = 100 * X.size / X.shape[1] + 50 * len(class_sizes)
    return np.concatenate(map_blocks(block, X.shape[1], cost))


def of_continuous(X: Array, codes: Array, n_neighbors: int, random: np.random.RandomState) -> Array:
    """From distances to neighbours in the same class. A class of one row has none, and is out."""
    noise, sizes = random.standard_normal(X.shape), np.bincount(codes)
    rows = np.flatnonzero(sizes[codes] > 1)
    if not len(rows):
        return np.zeros(X.shape[1])
    codes, ks = codes[rows], np.minimum(n_neighbors, sizes - 1)
    psi = digamma(np.arange(1, len(rows) + 1))
    constant = psi[-1] + np.mean(psi[ks[codes] - 1] - psi[sizes[codes] - 1])

    def of_column(column: int) -> float:
        line = X[rows, column].astype(np.float64)
        line -= np.median(line)  # or an offset would swallow the jitter
        line /= np.abs(line).max() or 1
        line += _JITTER * (line.std() or 1) * noise[rows, column]
        order, counts = line.argsort(), np.empty(len(rows), np.intp)
        line = line[order]
        for members, k in zip(rows_by_class(codes[order], len(sizes)), ks, strict=True):
            count_closer(line, members, int(k), counts)
        return max(float(constant - psi[counts - 1].mean()), 0.0)

    blocks = map_blocks(lambda a, b: list(map(of_column, range(a, b))), X.shape[1], 100 * len(rows))
    return np.concatenate(blocks)
