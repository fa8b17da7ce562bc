"""Greedy k-means++, drawing random numbers as scikit-learn does, so that seeds carry over."""

import operator

import numpy as np

from fastml._engines.centres import Frame, all_rows, as_centres
from fastml._engines.matrix import dense_rows, row_length
from fastml._kernels.centres import Centres
from fastml._kernels.kmeans_seeding import draw_rows, take_candidate, try_candidates
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks, reduce_blocks
from fastml._runtime.progress import Progress

_CHUNK = 256  # rows that share one running total; a multiple of every panel width


class _Seeding:
    """Each row's squared distance to its closest centre so far, padded to whole chunks."""

    def __init__(self, frame: Frame, weights: Array) -> None:
        self.frame, self.X, self.rows = frame, frame.X, all_rows(len(weights))
        self.weights = np.zeros(-(-len(weights) // _CHUNK) * _CHUNK)
        self.weights[: len(weights)] = weights
        self._heaviest = weights.argmax()
        self.closest = np.ones(len(self.weights))
        self.potential = self.weights.reshape(-1, _CHUNK).sum(1)

    def draw(self, uniforms: Array) -> Array:
        """Rows with probability in proportion to weight times squared distance."""
        # Where every row is a centre already, any row of positive weight will do.
        rows = np.full(len(uniforms), self._heaviest)
        draw_rows(self.weights, self.closest, self.potential.cumsum(), uniforms, rows)
        return rows

    def gains(self, candidates: Centres, nearer: Array) -> Array:
        frame, scorer = self.frame, self.frame.scorer(candidates)

        def gain(start: int, stop: int) -> Array:
            gains = np.zeros((len(nearer), frame.width))
            try_candidates(
                self.X, self.rows, candidates, scorer, *frame.scratch(scorer), self.weights,
                self.closest, nearer, gains, start, stop,
            )  # fmt: skip
            return gains

        return reduce_blocks(
            gain, operator.add, len(self.rows), frame.row_cost(6), frame.width
        ).sum(1)

    def take(self, candidates: Centres, chosen: int, nearer: Array, share: float) -> None:
        map_blocks(
            lambda start, stop: take_candidate(
                self.X, candidates, chosen, nearer, self.frame.width, self.weights, self.closest,
                self.potential, start, stop,
            ),
            len(self.potential),
            row_cost=_CHUNK * (1 + share * (10 + row_length(self.X))),
        )  # fmt: skip


def kmeans_plusplus(
    frame: Frame,
    weights: Array,
    n_clusters: int,
    random: np.random.RandomState,
    n_trials: int | None = None,
) -> Array:
    """The indices of the rows to start from."""
    X, seeding = frame.X, _Seeding(frame, weights)
    n_trials = n_trials or 2 + int(np.log(n_clusters))
    chosen = np.empty(n_clusters, np.intp)
    chosen[:1] = seeding.draw(random.random_sample(1))

    nearer = np.zeros((n_trials, len(seeding.weights) // frame.width), np.int64)
    whole, rest = divmod(len(weights), frame.width)
    nearer[0, :whole], nearer[0, whole : whole + 1] = (1 << frame.width) - 1, (1 << rest) - 1
    seeding.closest[: len(weights)] = np.inf
    seeding.take(as_centres(X, dense_rows(X, chosen[:1])), 0, nearer[0], 1)

    with Progress("k-means++", n_clusters - 1, "centre") as progress:
        for count in range(1, n_clusters):
            rows = seeding.draw(random.random_sample(n_trials))
            candidates = as_centres(X, dense_rows(X, rows))
            best = int(seeding.gains(candidates, nearer).argmax())
            seeding.take(candidates, best, nearer[best], 1 / count)
            chosen[count] = rows[best]
            progress.advance()
    return chosen
