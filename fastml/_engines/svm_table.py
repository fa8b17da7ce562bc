"""A whole float32 kernel matrix, for many problems on one group of narrow dense rows."""

from collections.abc import Sequence

import numpy as np

from fastml._engines.svm_gram import Gram, View
from fastml._engines.svm_sources import DenseSource, Source, add_rows
from fastml._kernels.rows import Array

_MOST_BYTES = 2**27  # longer rows gain more by shrinking


class _TableView(View):
    """Whole rows are read, but a block is still computed, which is faster than gathering it."""

    def __init__(self, source: Source, rows: Array, table: Array) -> None:
        super().__init__(source, rows)
        self._table = table

    def gains_by_narrowing(self) -> bool:
        return False

    def add(self, positions: Array, weights: Array, sums: Array) -> None:
        add_rows(self._table, positions, weights, sums)


class _TabledGram(Gram):
    def __init__(self, gram: Gram, source: Source) -> None:
        super().__init__(gram.space, gram.groups, 0)
        (rows,) = gram.groups
        self._table = np.empty((len(rows), source.padded(len(rows))), source.dtype)
        source.fill(source.X, rows, source.columns(rows), self._table, np.arange(len(rows)))

    def view(self, groups: Sequence[int], exact: bool) -> View:
        view = super().view(groups, exact)
        return view if exact else _TableView(view.source, view.rows, self._table)


def tabled(gram: Gram, most_bytes: int) -> Gram | None:
    """None for a matrix that is too large, or whose values are cached or nearly free."""
    source, n = gram.space.fast, len(gram.groups[0])
    if type(source) is not DenseSource or source.is_linear or source.cached_from < np.inf:
        return None
    fits = len(gram.groups) == 1 and 4 * n * source.padded(n) <= min(most_bytes, _MOST_BYTES)
    return _TabledGram(gram, source) if fits and gram.has_float32((0,)) else None
