"""Decision values of fitted SVMs. Each support vector meets each row once, for all its pairs."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._engines.matrix import to_scipy
from fastml._engines.pairwise import tile_rows
from fastml._engines.svm_sources import Columns, FunctionSource, KernelFunction, Source
from fastml._engines.svm_space import Points, Space
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.blas import serial_blas
from fastml._runtime.config import config_context
from fastml._runtime.pool import checkpoint, map_blocks

Finish = Callable[[Array], Array]
_VALUES_IN_CACHE = 2**19


def _as_is(decisions: Array) -> Array:
    return decisions


class Expansion:
    """Coefficients of support vectors in LIBSVM's layout, for one machine or for one-vs-one.

    With one row of coefficients there is one decision. With more, `counts` divides the support
    vectors into classes, and there is one decision for each pair of them.
    """

    def __init__(self, coefficients: Array, counts: Array, intercepts: Array) -> None:
        self.coefficients, self.intercepts = coefficients, intercepts
        self.n_classes = len(coefficients) + 1
        self.first, self.second = np.triu_indices(self.n_classes, 1)
        ends = np.cumsum(counts).tolist()
        self._spans = [slice(*span) for span in pairwise([0, *ends])]

    def combine(self, values: Array, weights: Array) -> Array:
        """``values @ weights`` for each pair of classes; `weights` is like ``coefficients.T``."""
        if self.n_classes == 2:
            return (values @ weights).astype(np.float64, copy=False)
        parts = np.empty((len(values), self.n_classes, self.n_classes - 1), values.dtype)
        for group, span in enumerate(self._spans):
            np.matmul(values[:, span], weights[span], out=parts[:, group])
        return np.add(
            parts[:, self.first, self.second - 1], parts[:, self.second, self.first], dtype=float
        )

    def as_matrix(self) -> Any:
        """The coefficients as a sparse matrix with one row for each decision."""
        if self.n_classes == 2:
            return sp.csr_array(self.coefficients)
        pair = np.zeros((self.n_classes, self.n_classes - 1), np.intp)
        pair[self.first, self.second - 1] = pair[self.second, self.first] = range(len(self.first))
        owner = np.repeat(range(self.n_classes), [span.stop - span.start for span in self._spans])
        other, vector = np.nonzero(self.coefficients)
        entries = self.coefficients[other, vector], (pair[owner[vector], other], vector)
        return sp.csr_array(entries, (len(self.first), len(owner)))

    def tally(self, for_first: Array, for_second: Array) -> Array:
        """For each row and class, the sum of what its pairs award it."""
        size = len(for_first) * self.n_classes
        starts = np.arange(0, size, self.n_classes)[:, None]
        sums = np.bincount((starts + self.first).ravel(), for_first.ravel(), size)
        sums += np.bincount((starts + self.second).ravel(), for_second.ravel(), size)
        return sums.reshape(-1, self.n_classes)

    def winners(self, decisions: Array) -> Array:
        """The class with the most votes; of equals, the first."""
        wins = decisions > 0
        if self.n_classes == 2:
            return (~wins[:, 0]).astype(np.intp)
        return self.tally(wins, ~wins).argmax(axis=1)

    def sure_winners(self, decisions: Array, margins: Array) -> Array:
        """`winners`, but -1 where errors as large as `margins` could change the winner."""
        winners = self.winners(decisions)
        close = np.flatnonzero(~(np.abs(decisions) > margins).all(axis=1))
        if len(close):
            won, lost = decisions[close] > margins, decisions[close] < -margins
            seniority = np.arange(self.n_classes) / self.n_classes
            least, most = self.tally(won, lost) - seniority, self.tally(~lost, ~won) - seniority
            leaders = np.arange(len(close)), winners[close]
            most[leaders] = -np.inf
            winners[close[least[leaders] <= most.max(axis=1)]] = -1
        return winners

    def one_vs_rest(self, decisions: Array) -> Array:
        """Votes, plus summed decisions squeezed into (-1/3, 1/3) to break ties."""
        confidence = self.tally(decisions, -decisions)
        votes = self.tally(decisions >= 0, decisions < 0)
        return votes + confidence / (3 * (np.abs(confidence) + 1))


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

    with serial_blas:
        if n_rows <= at_once:
            return work(0, n_rows)
        if serial or n_rows < 4 * at_once:
            return np.concatenate(run(0, n_rows))
        blocks = map_blocks(run_alone, n_rows, row_cost, at_once)
    return np.concatenate([result for block in blocks for result in block])


class Predictor:
    """Decisions in float64. Only the choice of a class is made in float32, where it is certain."""

    def __init__(
        self, expansion: Expansion, space: Space, support: Array, points: Points | None = None
    ) -> None:
        self.expansion, self._space, self._support, self._points = expansion, space, support, points
        self._layouts: dict[Source, tuple[Columns, Array]] = {}
        self._margins: Array | None = None

    @classmethod
    def on_vectors(
        cls, expansion: Expansion, vectors: Matrix, function: KernelFunction
    ) -> "Predictor":
        everyone, is_rbf = np.arange(vectors.shape[0]), function.name == "rbf"
        points = Points(vectors, everyone)
        space = points.space(function, centred=is_rbf)
        predictor = cls(expansion, space, everyone, points)
        if is_rbf and space.fast is not None and space.squares is not None:
            # Rounding in the exponent, which grows with the norms, and then in the sum.
            slack = 8 + space.squares * (2 + np.sqrt(vectors.shape[1]) / 4)
            sizes = np.abs(expansion.coefficients.T)
            predictor._margins = expansion.combine(slack[None], sizes) * np.finfo(np.float32).eps
        return predictor

    def _evaluate(self, source: Source, X: Any, rows: Array, finish: Finish) -> Array:
        if source not in self._layouts:
            weights = np.ascontiguousarray(self.expansion.coefficients.T, source.dtype)
            self._layouts[source] = source.columns(self._support), weights
        columns, weights = self._layouts[source]
        length = source.padded(columns.size)

        def work(start: int, stop: int) -> Array:
            block, chosen, slots = X, rows[start:stop], np.arange(stop - start)
            if self._points is not None:
                block, chosen = self._points.adopt_rows(X, chosen)
            values = np.empty((len(chosen), length), source.dtype)
            source.fill(block, chosen, columns, values, slots)
            decisions = self.expansion.combine(values[:, : columns.size], weights)
            return finish(decisions + self.expansion.intercepts)

        # Wide support vectors do not fit in cache, so each pass over them serves more rows.
        widest = max(length, self.expansion.n_classes**2)
        at_once = tile_rows(max(_VALUES_IN_CACHE // widest, 192 if source.cost > 4 else 48))
        serial = isinstance(source, FunctionSource)
        return _by_blocks(work, len(rows), at_once, source.cost * widest, serial)

    def decide(self, X: Any, n_rows: int, finish: Finish = _as_is) -> Array:
        """`finish` of the decisions, which is applied to a few rows at a time."""
        return self._evaluate(self._space.exact, X, np.arange(n_rows), finish)

    def winners(self, X: Any, n_rows: int) -> Array:
        expansion, fast, margins = self.expansion, self._space.fast, self._margins
        if fast is None or margins is None:
            return self.decide(X, n_rows, expansion.winners)
        winners = self._evaluate(
            fast, X, np.arange(n_rows), lambda rough: expansion.sure_winners(rough, margins)
        )
        if winners.min() < 0:
            unsure = np.flatnonzero(winners < 0)
            winners[unsure] = self._evaluate(self._space.exact, X, unsure, expansion.winners)
        return winners


def primal_weights(expansion: Expansion, vectors: Matrix, balanced: bool) -> Any:
    """The weights of linear machines, one row each; sparse if `vectors` is.

    `balanced` coefficients sum to zero in each machine, so that an offset may be removed first.
    """
    if isinstance(vectors, Csr):
        return expansion.as_matrix() @ to_scipy(vectors).astype(np.float64)
    return expansion.as_matrix() @ (vectors - vectors[:1].astype(np.float64) * balanced)


class LinearPredictor:
    """The same methods as `Predictor`, from the primal weights."""

    def __init__(self, expansion: Expansion, weights: Any) -> None:
        self.expansion, self._weights = expansion, weights

    @cached_property
    def _by_feature(self) -> Any:
        transposed = self._weights.T
        return transposed.tocsr() if sp.issparse(transposed) else np.ascontiguousarray(transposed)

    def decide(self, X: Matrix, n_rows: int, finish: Finish = _as_is) -> Array:
        rows, (n_decisions, n_features) = to_scipy(X), self._weights.shape

        def work(start: int, stop: int) -> Array:
            products = (rows if stop - start == n_rows else rows[start:stop]) @ self._by_feature
            dense = products.toarray() if sp.issparse(products) else products
            return finish(dense + self.expansion.intercepts)

        stored = len(X.data) // n_rows if isinstance(X, Csr) else n_features
        at_once = _VALUES_IN_CACHE // max(n_decisions, stored) + 1
        return _by_blocks(work, n_rows, at_once, stored * (1 + n_decisions / 8), serial=False)

    def winners(self, X: Matrix, n_rows: int) -> Array:
        return self.decide(X, n_rows, self.expansion.winners)
