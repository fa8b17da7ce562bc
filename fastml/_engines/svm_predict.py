"""Decision values of fitted SVMs. Each support vector meets each row once, for all its pairs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._engines.matrix import to_scipy
from fastml._engines.pairwise import tile_rows
from fastml._engines.svm_expansion import Expansion
from fastml._engines.svm_sources import Columns, DenseSource, KernelFunction, Source
from fastml._engines.svm_space import Points, Space
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.blas import serial_blas
from fastml._runtime.config import config_context
from fastml._runtime.pool import checkpoint, map_blocks

Finish = Callable[[Array], Array]
_VALUES_IN_CACHE = 2**19
_MOST_PRIMAL_FEATURES = 2**24  # beyond them, an index by feature would outweigh the model
_LITTLE_WORK = 10_000  # nanoseconds, on which neither BLAS starts threads nor float32 saves time
_SHORT_WORK = 10**7  # nanoseconds, in which one job for all steps beats even shares of each
_DEAR = 4  # nanoseconds for a kernel value
_CANDIDATES, _ROWS_WORTH_A_LAYOUT = 2, 24
_MANY_ROWS, _ROWS_IN_CACHE = 512, 2048


def _as_is(decisions: Array) -> Array:
    return decisions


def _times(weights: Array, values: Array) -> Array:
    return values @ weights


def _by_blocks(
    work: Callable[[int, int], Array], n_rows: int, at_once: int, row_cost: float, serial: bool
) -> Array:
    """`work` on at most `at_once` rows at a time, which bounds its temporary arrays."""

    def run(start: int, stop: int) -> list[Array]:
        results = []
        for first in range(start, stop, at_once):
            checkpoint()
            results.append(work(first, min(first + at_once, stop)))
        return results

    def run_alone(start: int, stop: int) -> list[Array]:
        with config_context(n_threads=1):
            return run(start, stop)

    if n_rows <= at_once and n_rows * row_cost < _LITTLE_WORK:
        return work(0, n_rows)
    with serial_blas:
        if n_rows <= at_once:
            return work(0, n_rows)
        if serial or (n_rows <= 3 * at_once and n_rows * row_cost > _SHORT_WORK):
            return np.concatenate(run(0, n_rows))
        blocks = map_blocks(run_alone, n_rows, row_cost, at_once)
    return np.concatenate([result for block in blocks for result in block])


class Predictor:
    """Decisions in float64; votes in float32 where its error cannot change the winner."""

    def __init__(
        self, expansion: Expansion, space: Space, support: Array, points: Points | None = None
    ) -> None:
        self.expansion, self._space, self._support, self._points = expansion, space, support, points
        self._layouts: dict[Source, tuple[Columns, Array]] = {}
        self._margins: Array | None = None  # how far float32 decisions can err

    @classmethod
    def on_vectors(
        cls, expansion: Expansion, vectors: Matrix, function: KernelFunction
    ) -> "Predictor":
        everyone, is_rbf = np.arange(vectors.shape[0]), function.name == "rbf"
        points = Points(vectors, everyone)
        space = points.space(function, centred=is_rbf)
        predictor = cls(expansion, space, everyone, points)
        if is_rbf and space.rounding is not None:  # other kernels' errors grow with the new row
            sizes = np.abs(expansion.coefficients.T)
            predictor._margins = expansion.combine(space.rounding[None], sizes)
        return predictor

    def _evaluate(self, source: Source, X: Any, rows: Array, finish: Finish) -> Array:
        summed = self._can_sum(source, X, len(rows))
        return (self._summed if summed else self._stored)(source, X, rows, finish)

    def _can_sum(self, source: Source, X: Any, n_rows: int) -> bool:
        dense = type(source) is DenseSource and not isinstance(X, Csr)
        return dense and self.expansion.n_classes == 2 and n_rows >= _MANY_ROWS

    def _summed(self, source: Any, X: Array, rows: Array, finish: Finish) -> Array:
        """New rows are the columns of the tile, so their sums never leave it."""
        (weights,), intercepts = self.expansion.coefficients, self.expansion.intercepts

        def work(start: int, stop: int) -> Array:
            sums = source.expand(self._support, weights, X, rows[start:stop])
            return finish(sums[:, None] + intercepts)

        at_once = source.padded(
            min(len(rows) // 2, max(len(rows) // 8, _MANY_ROWS), _ROWS_IN_CACHE)
        )
        return _by_blocks(work, len(rows), at_once, source.cost * len(weights), serial=False)

    def _stored(self, source: Source, X: Any, rows: Array, finish: Finish) -> Array:
        """Support vectors are the columns, laid out once; their values meet every pair."""
        if source not in self._layouts:
            weights = np.ascontiguousarray(self.expansion.coefficients.T, source.dtype)
            self._layouts[source] = source.columns(self._support), weights
        columns, weights = self._layouts[source]

        def reduce(values: Array) -> Array:
            return finish(self.expansion.combine(values, weights) + self.expansion.intercepts)

        return self._reduced(source, X, rows, columns, reduce)

    def _reduced(
        self, source: Source, X: Any, rows: Array, columns: Columns, reduce: Finish
    ) -> Array:
        length = source.padded(columns.size)

        def work(start: int, stop: int) -> Array:
            block, chosen, slots = X, rows[start:stop], np.arange(stop - start)
            if self._points is not None:
                block, chosen = self._points.adopt_rows(X, chosen)
            values = np.empty((len(chosen), length), source.dtype)
            source.fill(block, chosen, columns, values, slots)
            return reduce(values[:, : columns.size])

        # Wide support vectors do not fit in cache, so each pass over them serves more rows.
        widest = max(length, self.expansion.n_classes**2)
        room = _VALUES_IN_CACHE if source.cost > _DEAR else _VALUES_IN_CACHE // 4
        fitting = room // max(widest, len(getattr(source, "origin", ())))
        at_once = tile_rows(max(fitting, 192 if source.cost > _DEAR else 48))
        return _by_blocks(work, len(rows), at_once, source.cost * widest, not source.is_thread_safe)

    def _unbeaten(self, source: Source, X: Array, margins: Array) -> Array:
        """For each row the class that surely wins all its pairs, or -1 if none was found.

        One class's pairs need only a part of the support vectors. The first candidate has the
        nearest mean; if it loses a pair, the next is the class that beat it most clearly.
        """
        expansion, winners = self.expansion, np.full(len(X), -1)
        matrix = expansion.as_matrix()
        duels = [expansion.duels(group) for group in range(expansion.n_classes)]
        needed = [np.unique(matrix[pairs].indices).astype(np.intp) for pairs, _, _ in duels]
        if not 0 < min(map(len, needed)) <= np.mean(list(map(len, needed))) < matrix.shape[1] / 2:
            return winners
        candidates = self._nearest_mean(X)
        for _ in range(_CANDIDATES):
            for group, (pairs, opponents, signs) in enumerate(duels):
                rows = np.flatnonzero(candidates == group)
                if len(rows) < _ROWS_WORTH_A_LAYOUT:
                    continue
                weights = matrix[pairs][:, needed[group]].T.toarray().astype(source.dtype)
                columns = source.columns(needed[group])
                sums = self._reduced(source, X, rows, columns, partial(_times, weights))
                leads = signs * (sums + expansion.intercepts[pairs])
                winners[rows[(leads > margins[0, pairs]).all(axis=1)]] = group
                candidates[rows] = np.where(leads.min(1) < 0, opponents[leads.argmin(1)], -1)
        return winners

    def _nearest_mean(self, X: Array) -> Array:
        vectors = self._space.exact.X
        means = np.array(
            [vectors[span].sum(0) / max(len(vectors[span]), 1) for span in self.expansion.spans]
        )
        means, halves = means.T.astype(X.dtype), (means**2).sum(axis=1) / 2

        def nearest(start: int, stop: int) -> Array:
            with np.errstate(all="ignore"):  # it is only a guess
                return (X[start:stop] @ means - halves).argmax(axis=1)

        return _by_blocks(nearest, len(X), _MANY_ROWS, means.size / 8, serial=False)

    def decide(self, X: Any, n_rows: int, finish: Finish = _as_is) -> Array:
        """`finish` of the decisions, which is applied to a few rows at a time."""
        return self._evaluate(self._space.exact, X, np.arange(n_rows), finish)

    def winners(self, X: Any, n_rows: int) -> Array:
        expansion, fast, margins = self.expansion, self._space.fast, self._margins
        little = n_rows * len(self._support) * self._space.exact.cost < _LITTLE_WORK
        if little or fast is None or margins is None:
            return self.decide(X, n_rows, expansion.winners)
        dense = type(fast) is DenseSource and not isinstance(X, Csr)
        if dense and expansion.n_classes > 4 and fast.cost > _DEAR and n_rows >= _MANY_ROWS:
            winners = self._unbeaten(fast, X, margins)
        else:
            winners = np.full(n_rows, -1)
        for source, finish in (
            (fast, partial(expansion.sure_winners, margins=margins)),
            (self._space.exact, expansion.winners),
        ):
            if len(unsure := np.flatnonzero(winners < 0)):
                winners[unsure] = self._evaluate(source, X, unsure, finish)
        return winners


def predictor_for(
    expansion: Expansion, vectors: Matrix, function: KernelFunction, balanced: bool
) -> "Predictor | LinearPredictor":
    linear = function.name == "linear" and vectors.shape[1] <= _MOST_PRIMAL_FEATURES
    if linear or not vectors.shape[0]:
        return LinearPredictor(expansion, expansion.primal_weights(vectors, balanced))
    return Predictor.on_vectors(expansion, vectors, function)


class LinearPredictor:
    """The same methods as `Predictor`, from the primal weights."""

    def __init__(self, expansion: Expansion, weights: Any) -> None:
        self.expansion = expansion
        if sp.issparse(weights) and math.prod(weights.shape) <= 8 * weights.nnz + _VALUES_IN_CACHE:
            weights = weights.toarray()
        self._by_feature = weights.T.tocsr() if sp.issparse(weights) else weights.T.copy()

    def decide(self, X: Matrix, n_rows: int, finish: Finish = _as_is) -> Array:
        rows, (n_features, n_decisions) = to_scipy(X), self._by_feature.shape

        def work(start: int, stop: int) -> Array:
            products = (rows if stop - start == n_rows else rows[start:stop]) @ self._by_feature
            dense = products.toarray() if sp.issparse(products) else products
            return finish(dense + self.expansion.intercepts)

        stored = len(X.data) // n_rows if isinstance(X, Csr) else n_features
        at_once = _VALUES_IN_CACHE // max(n_decisions, stored) + 1
        return _by_blocks(work, n_rows, at_once, stored * (1 + n_decisions / 8), serial=False)

    def winners(self, X: Matrix, n_rows: int) -> Array:
        return self.decide(X, n_rows, self.expansion.winners)
