"""Silhouettes from one block of distances at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from fastml._engines.distances import Distances, Metric
from fastml._engines.matrix import dense_rows, take_rows
from fastml._kernels.distances import GAP_ROWS
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress

Blocks = Callable[[int, int], Iterable[tuple[int, Array]]]


def _sorted_distances(X: Matrix, order: Array, metric: Metric | None) -> tuple[Blocks, float]:
    """A source of blocks of distances with rows and columns in `order`, and the cost of a row."""
    if metric is not None:
        distances = Distances(take_rows(X, order), metric, X.dtype)
        return lambda start, stop: distances.blocks(distances.Y, start, stop), distances.row_cost
    step = 1 + 2**17 // len(order)

    def given(start: int, stop: int) -> Iterable[tuple[int, Array]]:
        for first in range(start, stop, step):
            yield first, dense_rows(X, order[first : min(first + step, stop)]).take(order, axis=1)

    return given, 3 * len(order)


def silhouettes(X: Matrix, codes: Array, metric: Metric | None) -> Array:
    """Rousseeuw's (b - a) / max(a, b) for each row. Without a metric, X holds the distances."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, own_cluster = np.cumsum(sizes) - sizes, codes[order]
    blocks, cost = _sorted_distances(X, order, metric)
    inside, outside = np.empty(len(codes)), np.empty(len(codes))

    def measure(start: int, stop: int) -> None:
        for first, block in blocks(start, stop):
            rows = slice(first, first + len(block))
            means = np.add.reduceat(block, starts, axis=1) / sizes  # NumPy sums pairwise
            own = np.arange(len(block)), own_cluster[rows]
            inside[rows], means[own] = means[own], np.inf
            outside[rows] = means.min(1)
        progress.advance(stop - start)

    with Progress("Silhouette", len(codes), "row") as progress:
        map_blocks(measure, len(codes), cost, GAP_ROWS)
    fellows = sizes[own_cluster] - 1
    inside *= (fellows + 1) / np.maximum(fellows, 1)
    larger, result = np.maximum(inside, outside), np.empty(len(codes), X.dtype)
    defined = (fellows > 0) & (larger > 0)
    result[order] = np.divide(outside - inside, larger, out=np.zeros(len(codes)), where=defined)
    return result
