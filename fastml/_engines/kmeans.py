"""Lloyd's algorithm, touching only rows whose label may change and sums whose members did."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._engines.centres import Frame, all_rows, as_centres, distances_to_own
from fastml._engines.matrix import frozen, row_length
from fastml._kernels.kmeans import (
    Bounds,
    Totals,
    add_rows,
    assign,
    move_centres,
    screen_elkan,
    screen_hamerly,
)
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.config import thread_count
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress
from fastml._runtime.simd import aligned_zeros, register_lanes

_WIDE_ENOUGH_FOR_ELKAN = 64
_CANCELLED = 1e-8  # a total this far below its peak is mostly the rounding of rows that left


class Clustering(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    n_iter: int


class Means:
    """The clusters' weighted sums, kept up to date as rows come and go."""

    def __init__(self, frame: Frame, n_clusters: int, on_sphere: bool) -> None:
        self.on_sphere = on_sphere
        self.totals = Totals(
            np.zeros((n_clusters, frame.X.shape[1])),
            np.zeros(n_clusters),
            np.zeros(n_clusters),
            np.zeros(n_clusters, np.int64),
            frozen(frame.origin, np.float64),
        )

    def add(self, X: Matrix, weights: Array, rows: Array, labels: Array, sign: int = 1) -> None:
        k = len(self.totals.weight)
        cost = len(rows) * (10 + row_length(X))
        # Every task scans all the rows, so a cheap job gets no more tasks than threads.
        map_blocks(
            lambda start, stop: add_rows(X, weights, rows, labels, sign, self.totals, start, stop),
            k,
            row_cost=cost / k,
            step=-(-k // thread_count()) if 1e5 < cost < 1e9 else 1,
        )

    def clear(self, clusters: Array | slice) -> None:
        for array in self.totals[:-1]:
            array[clusters] = 0

    def move(self, points: Array) -> Array:
        """Move centres to their means, in place, and return the squared moves."""
        moves = np.empty(len(points))
        map_blocks(
            lambda start, stop: move_centres(
                self.totals, self.on_sphere, points, moves, start, stop
            ),
            len(points),
            row_cost=points.shape[1],
        )
        return moves

    def mean_variance(self) -> float:
        weight = self.totals.weight.sum()
        mean = self.totals.sums.sum(0) / weight
        return max(float(self.totals.squares.sum() / weight - mean @ mean) / len(mean), 0.0)


class _Labels:
    """Every row's nearest centre, with bounds that let most rows keep it unexamined."""

    def __init__(self, frame: Frame, k: int) -> None:
        X, side = frame.X, register_lanes(np.float32)
        n_rows, n_features = X.shape
        columns = -(-k // side) * side
        # A bound for every centre pays on wide rows, and is allowed half of X's memory.
        self.elkan = (
            not isinstance(X, Csr)
            and n_features >= _WIDE_ENOUGH_FOR_ELKAN
            and 8 * columns <= n_features * X.dtype.itemsize
        )
        lower = aligned_zeros((n_rows, columns if self.elkan else 0), np.float32)
        self.bounds = Bounds(np.empty(n_rows), lower, np.zeros(columns, np.float32))
        self.frame, self.doubtful = frame, all_rows(n_rows)
        self.current, self.counted = np.zeros(n_rows, np.int32), np.full(n_rows, -1, np.int32)
        self._share, self._bounded = 1.0, False

    def update(self, points: Array) -> Array:
        """Relabel, and return the rows whose label is no longer the one in `counted`."""
        frame, X, labels, bounds = self.frame, self.frame.X, self.current, self.bounds
        centres, rows = as_centres(X, points), self.doubtful
        scorer = frame.scorer(centres)

        def relabel(start: int, stop: int) -> tuple[Array, int]:
            if not self._bounded:
                end = stop
            elif self.elkan:
                end = screen_elkan(X, centres, scorer, labels, bounds, rows, start, stop)
            else:
                end = screen_hamerly(labels, bounds, rows, start, stop)
            assign(X, rows, centres, scorer, *frame.scratch(scorer), labels, bounds, start, end)
            return (labels[start:stop] != self.counted[start:stop]).nonzero()[
                0
            ] + start, end - start

        cost = 2 + frame.row_cost(len(points)) * max(self._share, 0.1)
        changed, scored = zip(*map_blocks(relabel, len(labels), cost, frame.width), strict=True)
        self._share, self._bounded = sum(scored) / len(labels), True
        return np.concatenate(changed, dtype=np.int32, casting="unsafe")

    def loosen(self, squared_moves: Array) -> None:
        moves = np.sqrt(squared_moves) * (self.frame.scale * (1 + self.frame.error))
        if not self.elkan and len(moves) > 1:
            second, first = moves.argsort()[-2:]
            longest_other = np.full(len(moves), moves[first])
            longest_other[first] = moves[second]
            moves += longest_other
        travel = self.bounds.travel[: len(moves)]
        travel[:] = np.minimum(travel + moves, 1e38)
        np.nextafter(travel, np.inf, out=travel, where=moves > 0)

    def reassign(self, rows: Array, labels: Array) -> None:
        """Set labels by decree; the rows' bounds no longer hold."""
        self.current[rows] = labels
        self.bounds.margin[rows] = np.inf if self.elkan else -np.inf
        self.bounds.lower[rows] = 0


class _Lloyd:
    def __init__(self, frame: Frame, weights: Array, start: Array, on_sphere: bool) -> None:
        self.X, self.weights, self.points = (
            frame.X,
            weights,
            np.array(start, frame.X.dtype, order="C"),
        )
        self.labels, self.means = _Labels(frame, len(start)), Means(frame, len(start), on_sphere)
        self._peaks = np.zeros((2, len(start)))
        self._inertia_at_last_refill = np.inf

    def row_distances(self) -> Array:
        return distances_to_own(self.X, as_centres(self.X, self.points), self.labels.current)

    def transfer(self, rows: Array) -> None:
        """Bring the sums in line with the new labels of `rows`."""
        labels, means, totals = self.labels, self.means, self.means.totals
        if len(rows) > len(self.weights) // 2:
            self._recount()
            return
        means.add(self.X, self.weights, rows, labels.counted, -1)
        means.add(self.X, self.weights, rows, labels.current)
        labels.counted[rows] = labels.current[rows]
        sizes = np.array([totals.weight, totals.squares])
        np.maximum(self._peaks, sizes, out=self._peaks)
        if (sizes < _CANCELLED * self._peaks).any():
            self._recount()

    def _recount(self) -> None:
        self.means.clear(slice(None))
        self.means.add(self.X, self.weights, all_rows(len(self.weights)), self.labels.current)
        self.labels.counted[:] = self.labels.current
        self._peaks[:] = self.means.totals.weight, self.means.totals.squares

    def refill_empty_clusters(self) -> None:
        """Give each empty cluster one of the rows that are farthest from their centres."""
        empty = np.flatnonzero(self.means.totals.members == 0)
        distances = self.row_distances() * (self.weights > 0)
        inertia = distances @ self.weights
        # With fewer distinct rows than clusters, only rounding is left to chase.
        if inertia < self._inertia_at_last_refill:
            self._inertia_at_last_refill = inertia
            floor = np.partition(distances, -len(empty))[-len(empty)]
            far = np.flatnonzero((distances >= floor) & (distances > 0))
            far = far[np.argsort(-distances[far], kind="stable")[: len(empty)]].astype(np.int32)
            self.labels.reassign(far, empty[: len(far)])
            self.transfer(far)


def lloyd(
    frame: Frame,
    weights: Array,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    on_sphere: bool,
    report: Callable[[int, float], None] | None = None,
) -> Clustering:
    """Stops when no label changes, or the squared moves sum to `tol` times the mean variance."""
    state = _Lloyd(frame, weights, start, on_sphere)
    labels, means = state.labels, state.means
    with Progress("k-means") as progress:
        changed = labels.update(state.points)
        for iteration in range(1, max_iter + 1):
            if report:
                report(iteration - 1, float(state.row_distances() @ weights))
            if not weights[changed].any():
                break
            state.transfer(changed)
            if iteration == 1:
                tol *= means.mean_variance()
            if not means.totals.members.all():
                state.refill_empty_clusters()
            moves = means.move(state.points)
            labels.loosen(moves)
            changed = labels.update(state.points)
            progress.advance(relabelled=len(changed))
            if moves.sum() <= tol:
                break
    inertia = float(state.row_distances() @ weights)
    return Clustering(state.points, labels.current, inertia, iteration)
