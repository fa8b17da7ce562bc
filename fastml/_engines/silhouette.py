"""Silhouettes from one block of distances at a time, with the rows sorted by cluster."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from fastml._engines.distance_metrics import Metric
from fastml._engines.distances import Distances
from fastml._engines.matrix import dense_rows, take_rows
from fastml._engines.pairwise import COLUMN_STEP
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.pool import map_blocks, reduce_blocks
from fastml._runtime.progress import Progress

_FEW_CLUSTERS = 32  # or the number of features: each row may then hold a sum for every cluster


def _sums_by_symmetry(distances: Distances, clusters: Array, progress: Progress) -> Array:
    """Each cluster's (axis 0) total distance to each row, from the upper triangle alone."""
    n, k = len(clusters), clusters[-1] + 1

    def add(start: int, stop: int) -> Array:
        sums = np.zeros((k, n))
        starts = np.flatnonzero(np.diff(clusters[start:], prepend=-1))
        for first, block in distances.from_row(start).blocks(distances.Y, start, stop):
            rows = slice(first, first + len(block))
            sums[clusters[start] :, rows] = np.add.reduceat(block, starts, axis=1).T
            for cluster in range(clusters[first], clusters[rows][-1] + 1):
                members = slice(*clusters[rows].searchsorted([cluster, cluster + 1]))
                sums[cluster, stop:] += block[members, stop - start :].sum(0)
        progress.advance(stop - start)
        return sums

    step = math.lcm(distances.row_step, COLUMN_STEP)
    return reduce_blocks(add, operator.iadd, n, distances.row_cost / 2, step)


def silhouettes(X: Matrix, codes: Array, metric: Metric | None) -> Array:
    """Rousseeuw's (b - a) / max(a, b) for each row. Without a metric, X holds the distances."""
    order, sizes, n = np.argsort(codes, kind="stable"), np.bincount(codes), len(codes)
    starts, clusters = np.cumsum(sizes) - sizes, codes[order]
    inside, outside = np.empty(n), np.empty(n)

    def record(first: int, sums: Array) -> None:
        rows, means = slice(first, first + len(sums)), sums / sizes
        own = np.arange(len(sums)), clusters[rows]
        inside[rows], means[own] = sums[own], np.inf
        outside[rows] = means.min(1)

    def given(start: int, stop: int) -> Iterable[tuple[int, Array]]:
        for first in range(start, stop, step := 1 + 2**17 // n):
            yield first, dense_rows(X, order[first : min(first + step, stop)]).take(order, axis=1)

    def row_by_row(
        blocks: Callable[..., Iterable[tuple[int, Array]]], cost: float, step: int
    ) -> None:
        def measure(start: int, stop: int) -> None:
            for first, block in blocks(start, stop):
                record(first, np.add.reduceat(block, starts, axis=1))  # NumPy sums pairwise
            progress.advance(stop - start)

        map_blocks(measure, n, cost, step)

    with Progress("Silhouette", n, "row") as progress:
        if metric is None:
            row_by_row(given, 3 * n, 1)
        else:
            distances = Distances(take_rows(X, order), metric, X.dtype)
            if metric.p and not distances.sparse and len(sizes) <= max(_FEW_CLUSTERS, X.shape[1]):
                record(0, _sums_by_symmetry(distances, clusters, progress).T)
            else:
                blocks = partial(distances.blocks, distances.Y)
                row_by_row(blocks, distances.row_cost, distances.row_step)
        if metric is not None and distances.zero_rows is not None:
            inside[distances.zero_rows] -= 1  # its cosine distance to itself
    fellows = sizes[clusters] - 1
    inside /= np.maximum(fellows, 1)
    larger, result = np.maximum(inside, outside), np.empty(n, X.dtype)
    defined = (fellows > 0) & (larger > 0)
    result[order] = np.divide(outside - inside, larger, out=np.zeros(n), where=defined)
    return result
