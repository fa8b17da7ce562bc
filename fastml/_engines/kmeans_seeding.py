"""Greedy k-means++, drawing random numbers as scikit-learn does, so that seeds carry over."""

import operator

import numpy as np

from fastml._engines.centres import Frame, all_rows, as_centres, pair_cost, squared_distances
from fastml._engines.matrix import dense_rows, row_length
from fastml._kernels.centres import Centres
from fastml._kernels.kmeans_seeding import draw_rows, take_candidate, try_candidates
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.pool import map_blocks, reduce_blocks
from fastml._runtime.progress import Progress

_CHUNK = 256  # rows that share one running total; a multiple of every panel width
_WORTH_A_FILTER = 480_000  # nanoseconds to measure one round's candidates exactly


class _Seeding:
    """Each row's squared distance to its closest centre so far. All pairs are measured."""

    def __init__(self, X: Matrix, weights: Array) -> None:
        self.X, self.weights, self._heaviest = X, np.array(weights), weights.argmax()
        self.closest, self.potential = np.ones(len(weights)), weights.sum(keepdims=True)

    def draw(self, uniforms: Array) -> Array:
        """Rows with probability in proportion to weight times squared distance."""
        # Where every row is a centre already, any row of positive weight will do.
        rows = np.full(len(uniforms), self._heaviest)
        draw_rows(self.weights, self.closest, self.potential.cumsum(), uniforms, rows)
        return rows

    def take_best(self, candidates: Centres, n_taken: int) -> int:
        """Add the candidate that lowers the potential most, and return its position."""
        squared = squared_distances(self.X, candidates)
        if n_taken:
            np.minimum(squared, self.closest, out=squared)
        potentials = np.vecdot(squared, self.weights)
        best = int(potentials.argmin())
        self.closest, self.potential = squared[best], potentials[best : best + 1]
        return best


class _FilteredSeeding(_Seeding):
    """Scores judge the candidates, and only rows that the best may win are measured."""

    def __init__(self, frame: Frame, weights: Array) -> None:
        super().__init__(frame.X, np.concatenate([weights, np.zeros(-len(weights) % _CHUNK)]))
        self.frame, self.rows = frame, all_rows(len(weights))
        self.closest[len(weights) :], self._panels = 0, frame.room_for_panels()
        self.potential = self.weights.reshape(-1, _CHUNK).sum(1)

    def take_best(self, candidates: Centres, n_taken: int) -> int:
        width, best = self.frame.width, 0
        nearer = np.zeros((len(candidates.points), len(self.weights) // width), np.int64)
        if n_taken:
            best = int(
                self._gains(candidates, nearer, n_taken > 1 and len(self._panels) > 0).argmax()
            )
        else:
            whole, rest = divmod(len(self.rows), width)
            nearer[0, :whole], nearer[0, whole : whole + 1] = (1 << width) - 1, (1 << rest) - 1
            self.closest[: len(self.rows)] = np.inf
        map_blocks(
            lambda start, stop: take_candidate(
                self.X, candidates, best, nearer[best], width, self.weights, self.closest,
                self.potential, start, stop,
            ),
            len(self.potential),
            row_cost=_CHUNK * (1 + (10 + row_length(self.X)) / max(n_taken, 1)),
        )  # fmt: skip
        return best

    def _gains(self, candidates: Centres, nearer: Array, packed: bool) -> Array:
        frame, scorer = self.frame, self.frame.scorer(candidates, self._panels, packed)
        cost = frame.row_cost(6) / (2 if packed else 1)

        def gain(start: int, stop: int) -> Array:
            gains = np.zeros((len(nearer), frame.width))
            try_candidates(
                self.X, self.rows, candidates, scorer, *frame.scratch(scorer), self.weights,
                self.closest, nearer, gains, start, stop,
            )  # fmt: skip
            return gains

        return reduce_blocks(gain, operator.add, len(self.rows), cost, frame.width).sum(1)


def kmeans_plusplus(
    frame: Frame,
    weights: Array,
    n_clusters: int,
    random: np.random.RandomState,
    n_trials: int | None = None,
) -> Array:
    """The indices of the rows to start from."""
    X, chosen = frame.X, np.empty(n_clusters, np.intp)
    n_trials = n_trials or 2 + int(np.log(n_clusters))
    scored = n_trials * len(weights) * pair_cost(X) > _WORTH_A_FILTER
    seeding = _FilteredSeeding(frame, weights) if scored else _Seeding(X, weights)
    with Progress("k-means++", n_clusters, "centre") as progress:
        for count in range(n_clusters):
            rows = seeding.draw(random.random_sample(n_trials if count else 1))
            chosen[count] = rows[seeding.take_best(as_centres(X, dense_rows(X, rows)), count)]
            progress.advance()
    return chosen
