"""The order in which SGD visits rows.

Memory delivers scattered short rows at less than half the speed of consecutive ones. Where
neighbouring rows are no more alike than strangers, as after a random split, a run of them is itself
a random sample, so whole runs are shuffled. Sorted, grouped or drifting rows are shuffled singly,
also where only the relation of y to X changes from place to place.
"""

from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen, row_length, take_rows
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._kernels.sgd_rows import shuffle_rows

_RUN = 64
_RUNS_TESTED = 96
_FEWEST_ROWS, _FEWEST_VISITS, _LONGEST_ROW = 30_000, 200_000, 256  # for runs to pay for their test
_SPARSE_BUCKETS = 32


class Samples(NamedTuple):
    X: Matrix
    targets: Array  # float64 values, or class numbers
    weights: Array  # float64; empty where all are 1
    rows: Array  # int32: those in use


def _columns(X: Matrix) -> Array:
    """Dense columns as they are; sparse ones summed into a few."""
    if not isinstance(X, Csr):
        return X
    first = np.repeat(np.arange(X.shape[0]) * _SPARSE_BUCKETS, np.diff(X.indptr))
    sums = np.bincount(first + X.indices % _SPARSE_BUCKETS, X.data, X.shape[0] * _SPARSE_BUCKETS)
    return sums.reshape(-1, _SPARSE_BUCKETS)


def _runs_look_random(table: Array) -> bool:
    """Whether each column's mean over a run varies about as little as that of a random sample.

    The ratio of the two variances is the design effect of cluster sampling: 1 ± 0.15 for 96 runs of
    rows in random order, and up to the length of a run for sorted ones.
    """
    runs = (table - table[0]).reshape(len(table) // _RUN, _RUN, -1)
    means = np.einsum("rij->rj", runs) / _RUN
    spread = np.einsum("rij,rij->j", runs, runs) / len(table) - means.mean(axis=0) ** 2
    effects = _RUN * means.var(axis=0)[spread > 0] / spread[spread > 0]
    return not len(effects) or bool(effects.max() < 3 and effects.mean() < 1.5)


def run_length(data: Samples, n_epochs: int) -> int:
    """How many consecutive rows may stay together in a shuffle."""
    X, targets, weights, rows = data
    if len(rows) < max(_FEWEST_ROWS, _FEWEST_VISITS / n_epochs) or row_length(X) > _LONGEST_ROW:
        return 1
    starts = np.linspace(0, len(rows) - _RUN, _RUNS_TESTED, dtype=np.intp)
    tested = rows[(starts[:, None] + np.arange(_RUN)).ravel()]
    odd = len(rows) % _RUN
    in_runs = slice(odd, None) if len(rows) == len(targets) else rows[odd:]
    with np.errstate(all="ignore"):  # X has not been checked yet
        # These are read in full, since a sample would miss a burst of a rare class.
        if not all(_runs_look_random(each[in_runs]) for each in (targets, weights) if len(each)):
            return 1
        columns, y = _columns(take_rows(X, tested)), targets[tested]
        gradients = columns - columns.mean(axis=0, dtype=np.float64)
        gradients *= (y - y.mean())[:, None]
        return _RUN if _runs_look_random(columns) and _runs_look_random(gradients) else 1


def epoch_order(rows: Array, seed: int | None, t: float, run: int = 1) -> Array:
    """The rows in the order of the epoch that starts at step t; with no seed, as they are."""
    if seed is None:
        return rows
    if run > 1:
        odd = len(rows) % run
        runs = rows[odd:].reshape(-1, run)
        chosen = epoch_order(frozen(np.arange(len(runs)), np.int32), seed, t)
        return frozen(np.concatenate([rows[:odd], runs.take(chosen, axis=0).ravel()]))
    order = np.empty_like(rows)
    shuffle_rows(rows, seed << 31 ^ int(t) % 2**62, order)
    order.flags.writeable = False
    return order
