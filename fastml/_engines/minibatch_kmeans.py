"""Sculley's mini-batch k-means: each centre is the running mean of the rows it has been given."""

from collections.abc import Callable

import numpy as np

from fastml._engines.centres import Frame, as_centres, nearest
from fastml._engines.cluster_means import Means
from fastml._engines.matrix import dense_rows, frozen, take_rows
from fastml._engines.tables import cumulative, draw_cumulative
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.progress import Progress


class RunningCentres:
    """Centres, the weight that each has seen, and the rows since rare ones were last replaced."""

    def __init__(
        self, frame: Frame, points: Array, counts: Array, since_replacement: int, on_sphere: bool
    ) -> None:
        self.points = np.array(points, frame.X.dtype, order="C")
        self.since_replacement = since_replacement
        self._frame, self._means = frame, Means(frame.origin, len(points), on_sphere)
        self._restart(slice(None), counts)

    @property
    def counts(self) -> Array:
        return self._means.weight

    def _restart(self, clusters: Array | slice, counts: Array) -> None:
        means = self._means
        means.weight[clusters], means.members[clusters] = counts, counts > 0
        means.sums[clusters] = (self.points[clusters] - means.origin) * counts[:, None]

    def step(
        self, batch: Matrix, weights: Array, random: np.random.RandomState, rare: float
    ) -> tuple[float, float]:
        """Learn from a batch. Returns its inertia before, and the centres' total squared move."""
        self.since_replacement += len(weights)
        due = not self.counts.all() or self.since_replacement >= 10 * len(self.points)
        centres = as_centres(batch, self.points)
        labels = nearest(batch, centres, self._frame, squared := np.empty(len(weights)))[0]
        inertia = float(squared @ weights)
        self._means.add(batch, weights, labels)
        move = float(self._means.move(self.points).sum())
        if due:
            self.since_replacement = 0
            move += self._replace_rare(batch, np.flatnonzero(weights), random, rare)
        return inertia, move

    def _replace_rare(
        self, batch: Matrix, rows: Array, random: np.random.RandomState, rare: float
    ) -> float:
        """Move centres that have seen under `rare` times the largest weight to random rows."""
        replaced = self.counts < rare * self.counts.max()
        if not replaced.any():
            return 0.0
        replaced[
            np.argsort(self.counts, kind="stable")[min(len(rows) // 2, len(replaced) - 1) :]
        ] = False
        new = dense_rows(batch, rows[random.choice(len(rows), replaced.sum(), replace=False)])
        move = float(np.square(new - self.points[replaced], dtype=float).sum())
        self.points[replaced] = new
        # A fair count, or the newcomers would be replaced again at once.
        self._restart(replaced, np.full(len(new), self.counts[~replaced].min()))
        return move


def _batch_sampler(weights: Array, random: np.random.RandomState) -> Callable[[int], Array]:
    """Draws with probability in proportion to weight; the running sum is built once."""
    if weights.min() == weights.max():
        return lambda size: (random.random_sample(size) * len(weights)).astype(np.intp)
    sums = cumulative(weights)
    return lambda size: draw_cumulative(sums, random.random_sample(size))


def run_minibatches(
    X: Matrix,
    weights: Array,
    centres: RunningCentres,
    random: np.random.RandomState,
    *,
    batch_size: int,
    max_iter: int,
    least_move: float,
    patience: int | None,
    rare: float,
    report: Callable[[int, float], None] | None = None,
) -> tuple[int, float]:
    """Returns the number of steps, and the smoothed mean inertia of a row."""
    n_rows, draw, ones = (
        np.count_nonzero(weights),
        _batch_sampler(weights, random),
        frozen(np.ones(batch_size)),
    )
    n_steps, smoothing = int(max_iter * n_rows // batch_size), min(2 * batch_size / (n_rows + 1), 1)
    smoothed, lowest, stalled = 0.0, np.inf, 0
    with Progress("mini-batch k-means", unit="batch") as progress:
        for step in range(1, n_steps + 1):
            inertia, move = centres.step(take_rows(X, draw(batch_size)), ones, random, rare)
            # The first batch measures the start and not the fit, so the average forgets it.
            smoothed += (inertia / batch_size - smoothed) * (1 if step <= 2 else smoothing)
            progress.advance(inertia=smoothed)
            if report:
                report(step, smoothed)
            if step > 1:
                stalled = 0 if smoothed < lowest else stalled + 1
                lowest = min(lowest, smoothed)
                if 0 < least_move >= move or (patience is not None and stalled >= patience):
                    break
    return step, smoothed
