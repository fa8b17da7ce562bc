"""The clusters' weighted sums, kept up to date as rows come and go."""

import operator
from functools import partial

import numpy as np

from fastml._engines.matrix import frozen, row_length
from fastml._kernels.cluster_means import (
    EXTRA_COLUMNS,
    MEMBERS,
    SQUARES,
    WEIGHT,
    audit,
    move_centres,
    transfer_rows,
)
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.config import thread_count
from fastml._runtime.pool import map_blocks, reduce_blocks

_CHEAP_TO_MERGE = 1 << 14  # cells of the table


class Means:
    def __init__(self, origin: Array, n_clusters: int, on_sphere: bool = False) -> None:
        self.origin, self.on_sphere = frozen(origin, np.float64), on_sphere
        self.totals = np.zeros((n_clusters, len(origin) + EXTRA_COLUMNS))
        self.sums, self.weight = self.totals[:, : len(origin)], self.totals[:, WEIGHT]
        self.members = self.totals[:, MEMBERS]
        self.cheap_to_merge = self.totals.size <= _CHEAP_TO_MERGE

    def changes(
        self, X: Matrix, weights: Array, counted: Array, labels: Array, start: int, stop: int
    ) -> tuple[int, Array]:
        """Count some rows under their `labels`. Returns how many move, and what the totals gain."""
        table, k = np.zeros(self.totals.shape), len(self.totals)
        return transfer_rows(
            X, weights, self.origin, counted, labels, table, start, stop, 0, k
        ), table

    def transfer(self, X: Matrix, weights: Array, counted: Array, labels: Array) -> int:
        """Apply the `changes` of all rows, and return how many move."""
        n_rows, k, origin = len(labels), len(self.totals), self.origin
        moved = int(np.count_nonzero(labels != counted))
        cost = n_rows / 2 + moved * (20 + row_length(X))

        def gains(start: int, stop: int) -> Array:
            return self.changes(X, weights, counted, labels, start, stop)[1]

        def update_clusters(first: int, stop: int) -> None:
            transfer_rows(X, weights, origin, counted, labels, self.totals, 0, n_rows, first, stop)

        if self.cheap_to_merge:
            self.totals += reduce_blocks(gains, operator.iadd, n_rows, cost / n_rows)
        else:
            # Every task scans all labels, so only a long job gets more tasks than threads.
            map_blocks(update_clusters, k, cost / k, -(-k // thread_count()) if cost < 1e9 else 1)
            counted[:] = labels
        return moved

    def add(self, X: Matrix, weights: Array, labels: Array) -> None:
        self.transfer(X, weights, np.full(len(labels), -1, np.int32), labels)

    def has_empty(self) -> bool:
        return audit(self.totals)[0]

    def lost_precision(self) -> bool:
        return audit(self.totals)[1]

    def move(self, points: Array) -> Array:
        """Move centres to their means, in place, and return the squared moves."""
        moves = np.empty(len(points))
        move_some = partial(move_centres, self.totals, self.origin, self.on_sphere, points, moves)
        map_blocks(move_some, len(points), points.shape[1])
        return moves

    def mean_variance(self) -> float:
        overall = self.totals.sum(0)
        mean = overall[: len(self.origin)] / overall[WEIGHT]
        return max(float(overall[SQUARES] / overall[WEIGHT] - mean @ mean) / len(mean), 0.0)
