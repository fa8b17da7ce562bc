"""Nearest and within-radius searches. Every method returns the same neighbours, bit for bit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._engines import kd_tree
from fastml._engines.distance_metrics import Metric, to_arcs
from fastml._engines.distances import Distances
from fastml._engines.matrix import dense_rows, frozen, row_length, row_range
from fastml._engines.pairwise import as_csr
from fastml._engines.quantised import MOST_FEATURES, CodeBook, worth_projecting
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.distances import COSINE
from fastml._kernels.kd_tree import LEAF_LANES
from fastml._kernels.neighbors import (
    PAIR_BITS,
    Estimates,
    Found,
    offer_rows,
    recheck_rows,
    sort_heaps,
)
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress

NOBODY = 2**31 - 1  # the index in a place that no row has taken
_QUERY_STEP = 16  # whole tiles, and enough rows to share one pass over the training rows
_NO_PAIRS = np.empty(0, np.int64), np.empty(0), np.zeros(1, np.int64)


class Plan(NamedTuple):
    """How to search for one set of queries."""

    search: Callable[[Any, Found], None]
    cost: float  # of one query, in rough nanoseconds
    order: Array | None = None


class Within(NamedTuple):
    """Each query's rows within its radius, by rising index, laid out like CSR."""

    distances: Array
    indices: Array
    indptr: Array


def _prefers_tree(X: Matrix, p: float | None) -> bool:
    """A tree visits about 2**features leaves, and the 16-bit filter is the cheapest brute force."""
    margin = 6 if p in MOST_FEATURES else 3
    return p is not None and not isinstance(X, Csr) and X.shape[0] >> margin >> X.shape[1] > 0


def _as_records(array: Array) -> Array:
    """Each row as one item, which NumPy scatters several times faster."""
    return array.view(f"V{array.shape[1] * array.itemsize}")[:, 0]


class Index:
    """The rows of X, with the layouts that searches have needed so far.

    Without a metric, each query is a row of given distances, and X only says how many.
    """

    def __init__(self, X: Matrix, metric: Metric | None, tree: bool | None = None) -> None:
        self.metric, self.X = metric, X
        # With an order, filters stand before `row_distance`; without, `Distances` decides.
        self.p = None if metric is None or metric.squared or metric.skips_nan else metric.p
        self._arcs = metric is not None and metric.arcs
        if metric is not None:
            self.X = self._conformed(X)
            self.X = self.X if isinstance(X, Csr) else self._unit(self.X)
        self.use_tree = _prefers_tree(self.X, self.p) if tree is None else tree
        self._layouts: dict[Any, Any] = {}

    def _conformed(self, rows: Matrix) -> Matrix:
        """What can be done to all rows at once. Dense ones get their length of one in blocks."""
        if self.metric is not None and self.p is not None:
            rows = self.metric.embedded(rows)
        return self._unit(as_csr(rows)) if self.metric and isinstance(self.X, Csr) else rows

    def _unit(self, X: Matrix) -> Matrix:
        return unit_rows(X, np.float64)[0] if self.p == COSINE else X

    def _layout(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._layouts:
            self._layouts[key] = build()
        return self._layouts[key]

    def _plan(self, queries: Matrix) -> Plan:
        X, p = self.X, self.p
        if self.metric is None:
            return Plan(lambda rows, found: offer_rows(rows, 0, found), 50 + row_length(queries))
        if self.use_tree and p is not None and not isinstance(X, Csr):
            tree = self._layout("tree", partial(kd_tree.build, X, LEAF_LANES))
            order = None
            if not isinstance(queries, Csr) and p != COSINE:
                order = kd_tree.leaf_order(tree, queries)
            cost = 500 + min(16 << min(X.shape[1], 32), X.size)
            return Plan(lambda rows, found: kd_tree.search(tree, rows, p, found), cost, order)
        if p is not None and not isinstance(X, Csr) and X.shape[1] <= MOST_FEATURES.get(p, 0):
            project = True in self._layouts or (p != 1 and worth_projecting(X, queries.shape[0]))
            book = self._layout(project, partial(CodeBook, X, p, project))
            return Plan(book.search, book.query_cost)
        dtype = np.result_type(X.dtype, np.float64 if p is None else queries.dtype)
        # The rows of a cosine metric have length one by now.
        estimated = self.metric if p is None else Metric(2.0 if p == COSINE else p)
        blocks = self._layout(dtype.name, partial(Distances, X, estimated, dtype))
        return Plan(partial(self._search_blocks, blocks), blocks.row_cost)

    def _search_blocks(self, distances: Distances, queries: Matrix, found: Found) -> None:
        p, minima = self.p, np.empty(self.X.shape[0], distances.dtype)
        for first, block in distances.blocks(distances.conform(queries), 0, queries.shape[0]):
            if p is not None:
                flat: Any = block.base
                estimates = Estimates(flat, minima, 1 + distances.relative_error, 0.0, False)
                recheck_rows(estimates, queries, first, first + len(block), self.X, p, found)
                continue
            if (undefined := np.isnan(block)).any():
                if not distances.metric.skips_nan:
                    raise ValueError("The metric gave NaN, so neighbours are not defined.")
                block[undefined] = np.inf  # rows with no feature in common come last
            offer_rows(frozen(block), first, found)

    def _queries(self, queries: Matrix, rows: Any) -> Matrix:
        """Some queries as the kernels take them: in float64, and stored like X."""
        if self.metric is None or isinstance(self.X, Csr):
            return row_range(queries, rows.start, rows.stop)
        if isinstance(queries, Csr):
            part = dense_rows(queries, rows)
        else:
            part = queries[rows] if isinstance(rows, slice) else queries.take(rows, axis=0)
        return self._unit(frozen(part, np.float64))

    def _map(self, work: Callable[[Any, Any], Any], queries: Matrix, k: int) -> list[Any]:
        """``work(rows, search)`` for blocks of queries, where ``search(found)`` looks for them."""
        queries = self._conformed(queries)
        plan, n = self._plan(queries), queries.shape[0]

        def block(start: int, stop: int) -> Any:
            rows = slice(start, stop) if plan.order is None else plan.order[start:stop]
            result = work(rows, partial(plan.search, self._queries(queries, rows)))
            progress.advance(stop - start)
            return result

        with Progress("Neighbours", n, "row") as progress:
            cost = plan.cost + 100 * k + (0 if isinstance(self.X, Csr) else 2 * queries.shape[1])
            return map_blocks(block, n, cost, _QUERY_STEP)

    def nearest(self, queries: Matrix, k: int) -> tuple[Array, Array]:
        """Distances and indices of the k nearest rows, equals by index.

        So the first columns of the result are the result for any smaller k.
        """
        shape = queries.shape[0], k
        distances, indices = np.empty(shape), np.empty(shape, np.intp)

        def work(rows: Any, search: Callable[[Found], None]) -> None:
            size = (rows.stop - rows.start if isinstance(rows, slice) else len(rows)), k
            found = Found(np.full(size, np.inf), np.full(size, NOBODY, np.intp), *_NO_PAIRS)
            search(found)
            sort_heaps(found)
            _as_records(distances)[rows] = _as_records(found.distances)
            _as_records(indices)[rows] = _as_records(found.indices)

        self._map(work, queries, k)
        return to_arcs(distances) if self._arcs else distances, indices

    def within(self, queries: Matrix, radii: Array) -> Within:
        """The rows at most one radius from each query."""
        numbers, room = np.arange(len(radii)), [32.0]
        reaches = 2 * np.sin(np.minimum(radii, np.pi) / 2) * (1 + 1e-12) if self._arcs else radii

        def work(rows: Any, search: Callable[[Found], None]) -> tuple[Array, ...]:
            limits, count = np.array(reaches[rows], np.float64)[:, None], np.zeros(1, np.int64)
            size = int(room[0] * len(limits)) + 1024
            while True:
                lists = np.empty(size, np.int64), np.empty(size)
                search(Found(limits, np.empty((0, 1), np.intp), *lists, count))
                needed, count[0] = int(count[0]), 0
                room[0] = 2 * needed / len(limits)  # a guess for later blocks
                if needed <= size:
                    break
                size = needed
            pairs, distances = lists[0][:needed], lists[1][:needed]
            if self._arcs:
                inside = to_arcs(distances) <= radii[rows][pairs >> PAIR_BITS]
                pairs, distances = pairs[inside], distances[inside]
            by_pair = np.argsort(pairs)
            pairs = pairs[by_pair]
            counts = np.bincount(pairs >> PAIR_BITS, minlength=len(limits))
            return numbers[rows], counts, pairs & NOBODY, distances[by_pair]

        parts = self._map(work, queries, 16)
        indptr = np.zeros(len(radii) + 1, np.intp)
        for rows, counts, _, _ in parts:
            indptr[rows + 1] = counts
        np.cumsum(indptr, out=indptr)
        result = Within(np.empty(indptr[-1]), np.empty(indptr[-1], np.intp), indptr)
        for rows, counts, indices, distances in parts:
            places = np.repeat(indptr[rows] - counts.cumsum() + counts, counts)
            places += np.arange(len(places))
            result.indices[places], result.distances[places] = indices, distances
        return result


def without_self(distances: Array, indices: Array) -> tuple[Array, Array]:
    """Drop query i's own row i, or else its last neighbour, from a search among the same rows."""
    others = indices != np.arange(len(indices))[:, None]
    others[others.all(1), -1] = False
    return distances[others].reshape(len(indices), -1), indices[others].reshape(len(indices), -1)
