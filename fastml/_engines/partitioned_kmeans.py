"""k-means on blocks: k-means|| (Bahmani and others) for the start, and Lloyd's own loop."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from fastml._engines.centres import Frame, as_centres, nearest
from fastml._engines.cluster_means import Means
from fastml._engines.kmeans import Lloyd, farthest, iterate, lloyd
from fastml._engines.kmeans_seeding import kmeans_plusplus
from fastml._engines.matrix import dense_rows, frozen
from fastml._engines.partitions import Block, Partitioned, merge_each
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress

_ROUNDS, _OVERSAMPLING = 5, 2


class _Rows(NamedTuple):
    frame: Frame
    weights: Array
    directionless: float  # the weight of the rows that the cosine metric leaves out


def _rows(block: Block, on_sphere: bool) -> _Rows:
    def build() -> _Rows:
        weights = block.weights_or_ones()
        if not on_sphere:
            return _Rows(Frame(block.X), weights, 0.0)
        X, lengths = unit_rows(block.X)
        return _Rows(Frame(X), frozen(weights * (lengths > 0)), float(weights[lengths == 0].sum()))

    return block.remember("rows", on_sphere, build)


class _Survey(NamedTuple):
    n_rows: int  # that have weight
    directionless: float
    heaviest: float  # the weight of the block that the origin is from
    origin: Array


def _survey(block: Block, on_sphere: bool) -> _Survey:
    frame, weights, directionless = _rows(block, on_sphere)
    return _Survey(int(np.count_nonzero(weights)), directionless, weights.sum(), frame.origin)


def _merge_surveys(a: _Survey, b: _Survey) -> _Survey:
    heavier = a if a.heaviest >= b.heaviest else b
    return _Survey(a.n_rows + b.n_rows, a.directionless + b.directionless, *heavier[2:])


class _Picks(NamedTuple):
    """A few rows, by falling score."""

    scores: Array
    points: Array
    weights: Array
    labels: Array


def _pick(rows: _Rows, scores: Array, labels: Array, count: int) -> _Picks:
    best = farthest(scores, count)
    return _Picks(scores[best], dense_rows(rows.frame.X, best), rows.weights[best], labels[best])


def _merge_picks(count: int, a: _Picks, b: _Picks) -> _Picks:
    both = [np.concatenate(pair) for pair in zip(a, b, strict=True)]
    best = farthest(both[0], count)
    return _Picks(*(field[best] for field in both))


class _Closest:
    """Each row's closest candidate, kept up to date as the list of candidates grows."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._seen = frame, 0
        self.labels = np.zeros(frame.X.shape[0], np.int32)
        self.squared = np.ones(frame.X.shape[0])

    def extend(self, candidates: Array) -> "_Closest":
        if len(candidates) > self._seen:
            X = self._frame.X
            centres = as_centres(X, candidates[self._seen :])
            labels = nearest(X, centres, self._frame, squared := np.empty(X.shape[0]))[0]
            nearer = squared < self.squared if self._seen else True
            np.copyto(self.labels, labels + self._seen, where=nearer)
            np.copyto(self.squared, squared, where=nearer)
            self._seen = len(candidates)
        return self


def _closest(block: Block, rows: _Rows, seed: int, candidates: Array) -> _Closest:
    return block.remember("k-means", seed, lambda: _Closest(rows.frame)).extend(candidates)


def _draw(block: Block, on_sphere: bool, seed: int, candidates: Array, count: int) -> _Picks:
    """A race of exponential clocks: its winners over all blocks are a weighted sample."""
    rows = _rows(block, on_sphere)
    closest = _closest(block, rows, seed, candidates)
    random = np.random.default_rng([seed, block.index, len(candidates)])
    scores = rows.weights * closest.squared / random.standard_exponential(len(rows.weights))
    return _pick(rows, scores, closest.labels, count)


def _weigh_candidates(block: Block, on_sphere: bool, seed: int, candidates: Array) -> Array:
    rows = _rows(block, on_sphere)
    labels = _closest(block, rows, seed, candidates).labels
    return np.bincount(labels, rows.weights, len(candidates))


class _Step(NamedTuple):
    """What a block needs to label its rows."""

    run: int
    on_sphere: bool
    origin: Array
    points: Array


def _labelled(block: Block, step: _Step) -> tuple[Lloyd, int]:
    """The block's labels at these centres, and how many changed. Old bounds only save time."""
    frame, weights, _ = _rows(block, step.on_sphere)
    state = block.remember(
        "k-means", ("run", step.run),
        lambda: Lloyd(frame, weights, step.points, step.on_sphere, step.origin),
    )  # fmt: skip
    return state, state.follow(step.points)


def _totals(block: Block, step: _Step) -> tuple[Array, int]:
    state, moved = _labelled(block, step)
    return state.means.totals.copy(), moved


def _inertia(block: Block, step: _Step) -> float:
    return _labelled(block, step)[0].inertia()


def _outliers(block: Block, step: _Step, count: int) -> tuple[float, _Picks]:
    state, rows = _labelled(block, step)[0], _rows(block, step.on_sphere)
    distances = state.row_distances() * (rows.weights > 0)
    return distances @ rows.weights, _pick(rows, distances, state.labels, count)


class _PartitionedLloyd:
    def __init__(self, data: Partitioned, step: _Step) -> None:
        self._data, self._step, self.points = data, step, step.points.copy()
        self.means = Means(step.origin, len(self.points), step.on_sphere)
        self._inertia_at_last_refill = np.inf

    def _now(self) -> _Step:
        return self._step._replace(points=self.points.copy())

    def relabel(self) -> int:
        totals, moved = self._data.fold(_totals, partial(merge_each, (add, add)), self._now())
        # A block that is loaded anew counts all its rows as moved, but gives the same sums.
        unchanged = np.array_equal(totals, self.means.totals)
        self.means.totals[:] = totals
        return 0 if unchanged else moved

    def inertia(self) -> float:
        return self._data.fold(_inertia, add, self._now())

    def move_centres(self) -> float:
        return float(self.means.move(self.points).sum())

    def refill_empty_clusters(self) -> None:
        empty = np.flatnonzero(self.means.members == 0).astype(np.int32)
        merge = partial(merge_each, (add, partial(_merge_picks, len(empty))))
        inertia, far = self._data.fold(_outliers, merge, self._now(), len(empty))
        if inertia < self._inertia_at_last_refill and (count := len(far.labels)):
            self._inertia_at_last_refill = inertia
            rows, weights = frozen(far.points), frozen(far.weights)
            self.means.transfer(rows, weights, far.labels.copy(), empty[:count])


class Result(NamedTuple):
    centres: Array
    n_used: int  # clusters that have rows
    inertia: float
    n_iter: int


class PartitionedKMeans:
    def __init__(self, data: Partitioned, on_sphere: bool = False) -> None:
        self._data, self._on_sphere, self._runs = data, on_sphere, 0
        survey = data.fold(_survey, _merge_surveys, on_sphere)
        self.n_rows, self.directionless, _, self._origin = survey

    def _more(self, seed: int, candidates: Array, count: int) -> Array:
        """`candidates`, and rows drawn in proportion to weight times squared distance from them."""
        merge = partial(_merge_picks, count)
        drawn = self._data.fold(_draw, merge, self._on_sphere, seed, candidates, count)
        return np.concatenate([candidates, drawn.points])

    def _none(self) -> Array:
        return np.empty((0, self._data.n_features), self._data.dtype)

    def random_rows(self, count: int, random: np.random.RandomState) -> Array:
        return self._more(random.randint(2**31), self._none(), count)

    def spread_rows(self, count: int, random: np.random.RandomState, polish: bool = True) -> Array:
        """k-means||: a few rounds of many candidates, which are then weighed and clustered."""
        seed = random.randint(2**31)
        candidates = self._more(seed, self._none(), 1)
        with Progress("k-means||", _ROUNDS, "round") as progress:
            for _ in range(_ROUNDS):
                candidates = self._more(seed, candidates, _OVERSAMPLING * count)
                progress.advance()
        weights = frozen(self._data.fold(_weigh_candidates, add, self._on_sphere, seed, candidates))
        frame = Frame(frozen(candidates))
        start = candidates[kmeans_plusplus(frame, weights, count, random)]
        if not polish or len(candidates) <= count:
            return start
        return lloyd(frame, weights, start, max_iter=30, tol=0, on_sphere=self._on_sphere).centres

    def lloyd(
        self, start: Array, *, max_iter: int, tol: float,
        report: Callable[[int, float], None] | None = None,
    ) -> Result:  # fmt: skip
        self._runs += 1
        points = np.array(start, self._data.dtype, order="C")
        state = _PartitionedLloyd(
            self._data, _Step(self._runs, self._on_sphere, self._origin, points)
        )
        n_iter = iterate(state, max_iter, tol, report)
        used = int(np.count_nonzero(state.means.members))
        return Result(state.points, used, state.inertia(), n_iter)
