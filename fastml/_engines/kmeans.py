"""Lloyd's algorithm, touching only rows whose label may change and sums whose members did."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._engines.centres import (
    Frame,
    all_rows,
    as_centres,
    distances_to_own,
    pair_cost,
    worth_scoring,
)
from fastml._engines.cluster_means import Means
from fastml._kernels.centres import Centres, Scorer, assign_exactly
from fastml._kernels.kmeans import Bounds, assign, loosen, screen_elkan, screen_hamerly
from fastml._kernels.rows import Array, Csr
from fastml._runtime.pool import reduce_blocks
from fastml._runtime.progress import Progress
from fastml._runtime.simd import aligned_zeros, register_lanes

_WIDE_ENOUGH_FOR_ELKAN = 64
_ELKAN_MEMORY = 0.75  # as a share of X's


class Clustering(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    n_iter: int


def _add_up(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, a, b))


def farthest(distances: Array, count: int) -> Array:
    """The positions of at most `count` of the greatest positive entries; of equals, the first."""
    floor = np.partition(distances, -count)[-count] if count < len(distances) else 0
    far = np.flatnonzero((distances >= floor) & (distances > 0))
    return far[np.argsort(-distances[far], kind="stable")[:count]]


class Steps(Protocol):
    means: Means

    def relabel(self) -> int: ...
    def move_centres(self) -> float: ...
    def refill_empty_clusters(self) -> None: ...
    def inertia(self) -> float: ...


class _Labeller:
    """Finds nearest centres by measuring every pair, which is quickest on small data."""

    def __init__(self, frame: Frame, labels: Array, n_clusters: int) -> None:
        self.frame, self.labels = frame, labels
        self.row_cost = n_clusters * pair_cost(frame.X)

    def at(self, centres: Centres) -> Callable[[int, int], int]:
        """A function that relabels a block of rows, and returns how many it had to score."""

        def relabel(start: int, stop: int) -> int:
            assign_exactly(self.frame.X, centres, self.labels, start, stop)
            return stop - start

        return relabel

    def loosen(self, squared_moves: Array) -> None:
        """Note that the centres have moved."""

    def forget(self, rows: Array) -> None:
        """Note that these rows were relabelled by force."""


class _BoundedLabeller(_Labeller):
    """Scores only the rows that Hamerly's bounds, or Elkan's on wide data, leave in doubt."""

    def __init__(self, frame: Frame, labels: Array, n_clusters: int) -> None:
        self.frame, self.labels, self.row_cost = frame, labels, frame.row_cost(n_clusters)
        X, side = frame.X, register_lanes(np.float32)
        (n_rows, n_features), columns = X.shape, -(-n_clusters // side) * side
        self._elkan = (
            not isinstance(X, Csr)
            and n_features >= _WIDE_ENOUGH_FOR_ELKAN
            and 4 * columns <= _ELKAN_MEMORY * n_features * X.dtype.itemsize
        )
        lower = aligned_zeros((n_rows, columns if self._elkan else 0), np.float32)
        self._bounds = Bounds(np.empty(n_rows, np.float32), lower, np.zeros(columns, np.float32))
        self._doubtful = all_rows(n_rows)
        self._scorer: Scorer | None = None

    def at(self, centres: Centres) -> Callable[[int, int], int]:
        frame, labels, bounds, rows = self.frame, self.labels, self._bounds, self._doubtful
        X, bounded = frame.X, self._scorer is not None
        scorer = self._scorer = frame.renewed(self._scorer, centres)

        def relabel(start: int, stop: int) -> int:
            if not bounded:
                end = stop
            elif self._elkan:
                end = screen_elkan(X, centres, scorer, labels, bounds, rows, start, stop)
            else:
                end = screen_hamerly(labels, bounds, rows, start, stop)
            assign(X, rows, centres, scorer, *frame.scratch(scorer), labels, bounds, start, end)
            return end - start

        return relabel

    def loosen(self, squared_moves: Array) -> None:
        loosen(self._bounds, squared_moves, self.frame.scale * (1 + self.frame.error))

    def forget(self, rows: Array) -> None:
        self._bounds.margin[rows] = np.inf if self._elkan else -np.inf
        self._bounds.lower[rows] = 0


class Lloyd:
    """Centres, labels and the clusters' sums."""

    def __init__(
        self, frame: Frame, weights: Array, start: Array, on_sphere: bool, origin: Array
    ) -> None:
        X, n_rows, k = frame.X, len(weights), len(start)
        self.X, self.weights = X, weights
        self.points = np.array(start, X.dtype, order="C")
        self.centres, self.means = as_centres(X, self.points), Means(origin, k, on_sphere)
        self.labels, self._counted = np.zeros(n_rows, np.int32), np.full(n_rows, -1, np.int32)
        kind = _BoundedLabeller if worth_scoring(X, k) else _Labeller
        self._labeller = kind(frame, self.labels, k)
        self._scored_share, self._inertia_at_last_refill = 1.0, np.inf

    def relabel(self) -> int:
        """Give each row its nearest centre, update the sums, and count the rows that moved."""
        labels, means, label_block = self.labels, self.means, self._labeller.at(self.centres)
        rows = self.X, self.weights, self._counted, labels

        def relabel_block(start: int, stop: int) -> tuple[Any, ...]:
            scored = label_block(start, stop)
            # Now, while the rows that moved are in cache.
            return scored, *(means.changes(*rows, start, stop) if means.cheap_to_merge else ())

        cost = 1 + self._labeller.row_cost * max(self._scored_share, 0.1)
        scored, *changes = reduce_blocks(relabel_block, _add_up, len(labels), cost, 64)
        self._scored_share = scored / len(labels)
        if not changes:
            return means.transfer(*rows)
        means.totals += changes[1]
        return int(changes[0])

    def _restore_precision(self) -> None:
        if self.means.lost_precision():
            self.means.totals[:] = 0
            self.means.add(self.X, self.weights, self.labels)

    def _note_moves(self, moves: Array) -> None:
        self._labeller.loosen(moves)
        if isinstance(self.X, Csr):
            self.centres = as_centres(self.X, self.points)

    def move_centres(self) -> float:
        """Returns the sum of the squared moves."""
        self._restore_precision()
        self._note_moves(moves := self.means.move(self.points))
        return float(np.add.reduce(moves))

    def follow(self, points: Array) -> int:
        """`relabel` at centres that were found elsewhere, from the sums of other rows too."""
        if self._counted[0] >= 0 and np.array_equal(points, self.points):
            return 0
        moves = np.square(np.subtract(points, self.points, dtype=np.float64)).sum(axis=1)
        self.points[:] = points
        self._note_moves(moves)
        moved = self.relabel()
        self._restore_precision()
        return moved

    def inertia(self) -> float:
        return float(self.row_distances() @ self.weights)

    def row_distances(self) -> Array:
        return distances_to_own(self.X, self.centres, self.labels)

    def refill_empty_clusters(self) -> None:
        """Give each empty cluster one of the rows that are farthest from their centres."""
        empty = np.flatnonzero(self.means.members == 0)
        distances = self.row_distances() * (self.weights > 0)
        inertia = distances @ self.weights
        # With fewer distinct rows than clusters, only rounding is left to chase.
        if inertia < self._inertia_at_last_refill:
            self._inertia_at_last_refill = inertia
            far = farthest(distances, len(empty))
            self.labels[far] = empty[: len(far)]
            self._labeller.forget(far)
            self.means.transfer(self.X, self.weights, self._counted, self.labels)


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
    state = Lloyd(frame, weights, start, on_sphere, frame.origin)
    n_iter = iterate(state, max_iter, tol, report)
    return Clustering(state.points, state.labels, state.inertia(), n_iter)


def iterate(
    state: Steps, max_iter: int, tol: float, report: Callable[[int, float], None] | None
) -> int:
    """Stops when no label changes, or the squared moves sum to `tol` times the mean variance."""
    with Progress("k-means") as progress:
        moved = state.relabel()
        for iteration in range(1, max_iter + 1):
            if report:
                report(iteration - 1, state.inertia())
            if moved == 0:
                break
            if iteration == 1:
                tol *= state.means.mean_variance()
            if state.means.has_empty():
                state.refill_empty_clusters()
            move = state.move_centres()
            moved = state.relabel()
            progress.advance(relabelled=moved)
            if move <= tol:
                break
    return iteration
