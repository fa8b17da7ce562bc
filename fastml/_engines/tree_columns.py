"""Encoding X once for any number of trees: each column becomes ranks of 8, 16 or 32 bits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.matrix import frozen, row_major, to_scipy
from fastml._ext import tree_ranks
from fastml._ext.tree_growth import Columns
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import checkpoint, map_blocks

_COLUMNS_AT_ONCE = 8  # a cache line of a row
_CELLS_AT_ONCE = 32_768  # short columns are handled together, to spare calls
_LISTED_SHARE = 1 / 8  # so that a list of rows and ranks is no larger than the 8-bit column
_WORTH_A_LIST = 1000  # rows
_FEW_COLUMNS = 2**16


class EncodedColumns(NamedTuple):
    columns: Columns
    n_rows: int
    n_features: int
    subset_bytes: int  # of a set of category codes
    kept: Array | None = None  # the feature of each column, where empty ones were left out


class _Shelf:
    """One allocation for all columns, which gets huge pages. What is not taken is never touched."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self._space = np.empty(n_columns * (4 * n_rows + 8), np.uint8)
        self._used, self._lock = 0, threading.Lock()

    def keep(self, ranks: Array, dtype: type) -> Array:
        size = ranks.size * np.dtype(dtype).itemsize
        with self._lock:
            start, self._used = self._used, self._used + (size + 7) // 8 * 8
        kept: Array = self._space[start : start + size].view(dtype).reshape(ranks.shape)
        kept[:] = ranks
        return kept


def _list_unusual(columns: Columns, j: int, ranks: Array) -> None:
    """List the rows of a column that is mostly one value, as a one-hot column is."""
    glimpse = ranks[:: len(ranks) // 63]
    usual = int(np.sort(glimpse)[len(glimpse) // 2])
    unusual = ranks != usual
    if np.count_nonzero(unusual) <= _LISTED_SHARE * len(ranks):
        rows = np.flatnonzero(unusual)
        columns.set_list(j, usual, rows.astype(np.int32), ranks[rows].astype(np.int32))


def visit_columns(
    X: Array, rows: Array | None, visit: Callable[[Array, Array], None], wanted: Array | None = None
) -> None:
    """Call `visit`, on the pool, with the numbers and the keys of a few `wanted` columns at a time.

    Keys are uint64 that sort as the values do, with NaN last. `rows` is int64, or None for all.
    """
    n_rows, n_features = len(X if rows is None else rows), X.shape[1]
    together = max(_CELLS_AT_ONCE // n_rows, 1)

    def visit_block(start: int, stop: int) -> None:
        space = np.empty((min(max(together, _COLUMNS_AT_ONCE), stop - start), n_rows), np.uint64)
        for first in range(start, stop, len(space)):
            block, features = space[: stop - first], np.arange(first, min(first + len(space), stop))
            if wanted is None or wanted[features].any():
                tree_ranks.read_columns(X, rows, first, block)
            if wanted is not None:
                block, features = block[wanted[features]], features[wanted[features]]
            for at in range(0, len(block), together):
                checkpoint()
                visit(features[at : at + together], block[at : at + together])

    step = _COLUMNS_AT_ONCE if n_features > 32 or together >= _COLUMNS_AT_ONCE else 1
    map_blocks(visit_block, n_features, 10 * n_rows, step)


def keys_of(values: Array) -> Array:
    keys = np.empty((1, values.size), np.uint64)
    tree_ranks.read_columns(values.reshape(-1, 1), None, 0, keys)
    return keys.reshape(values.shape)


def _rank_dense(columns: Columns, X: Array, categorical: Array, only_categorical: bool) -> None:
    n_rows, n_features = X.shape
    shelf = _Shelf(n_rows, int(categorical.sum()) if only_categorical else n_features)

    def keep(features: Array, ranks: Array, levels: Array, gaps: Array) -> None:
        most = levels.max()
        ranks = shelf.keep(
            ranks, np.uint8 if most <= 256 else np.uint16 if most <= 2**16 else np.int32
        )
        kinds = categorical[features]
        columns.set_ranks(features.tolist(), ranks, levels.tolist(), gaps.tolist(), kinds.tolist())
        if n_rows >= _WORTH_A_LIST:
            # A usual value leaves the others few rows, and so few levels.
            plain = ~(gaps | kinds) & (levels <= _LISTED_SHARE * n_rows + 1)
            for at in np.flatnonzero(plain):
                _list_unusual(columns, features[at], ranks[at])

    def rank(features: Array, keys: Array) -> None:
        narrow, wide, levels, gaps = tree_ranks.rank_columns(keys)
        few = levels <= 256
        if len(wide) < len(keys):
            keep(features[few], narrow[few], levels[few], gaps[few])
        if len(wide):
            keep(features[~few], wide, levels[~few], gaps[~few])

    visit_columns(X, None, rank, categorical if only_categorical else None)


def _rank_sparse(columns: Columns, X: Csr) -> None:
    if len(X.data) >= 2**31 - 1:
        raise ValueError(f"X stores {len(X.data)} values; the limit for trees is {2**31 - 2}.")
    by_column = to_scipy(X).tocsc()
    by_column.eliminate_zeros()
    with_zero = np.append(by_column.data, X.dtype.type(0))
    narrow, wide, (levels,), _ = tree_ranks.rank_columns(keys_of(with_zero)[None])
    ranks = wide[0] if len(wide) else narrow[0].astype(np.int32)
    rows, starts = frozen(by_column.indices, np.int32), frozen(by_column.indptr, np.int64)
    columns.set_sparse(with_zero, rows, starts, ranks, int(ranks[-1]), levels)


class LastEncoding:
    """Lets one fit after another on equal data use the first one's encoding."""

    def __init__(self) -> None:
        self._last: tuple[list[Any], EncodedColumns] | None = None

    @contextmanager
    def reused(self) -> Iterator[None]:
        token = _remembered.set(self)
        try:
            yield
        finally:
            _remembered.reset(token)

    def of(self, X: Matrix, n_categories: Array | None, random: bool) -> EncodedColumns:
        stored, *layout = X if isinstance(X, Csr) else (X,)
        bits = stored.view(f"u{stored.itemsize}")  # so that NaN equals NaN
        key: list[Any] = [stored.dtype.char, random, n_categories, *layout, bits]
        if self._last is None or not all(map(np.array_equal, self._last[0], key)):
            self._last = key, _encode(X, n_categories, random)
        return self._last[1]


_remembered: ContextVar[LastEncoding | None] = ContextVar("remembered", default=None)


def encode_columns(X: Matrix, n_categories: Array | None, random: bool) -> EncodedColumns:
    """Encode a checked matrix, row-major or column-major, which must outlive the result unchanged.

    `n_categories` is positive for each column of category codes. `random` thresholds are drawn
    between values, so they get a column-major copy in place of ranks.
    """
    last = _remembered.get()
    return last.of(X, n_categories, random) if last else _encode(X, n_categories, random)


def _encode(X: Matrix, n_categories: Array | None, random: bool) -> EncodedColumns:
    n_rows, n_features = X.shape
    if isinstance(X, Csr) and n_features > max(len(X.data), _FEW_COLUMNS):
        kept = np.unique(X.indices) if len(X.data) else np.zeros(1, np.int32)
        indices = frozen(np.searchsorted(kept, X.indices), np.int32)
        narrow = _encode(Csr(X.data, indices, X.indptr, (n_rows, len(kept))), None, random)
        return narrow._replace(n_features=n_features, kept=kept)
    columns = Columns(n_rows, n_features)
    if n_categories is None:
        n_categories = np.zeros(n_features, int)
    if isinstance(X, Csr):
        _rank_sparse(columns, X)
    else:
        X = row_major(X.T, X.dtype).T if random else X
        columns.set_dense(X)
        if not random or n_categories.any():
            _rank_dense(columns, X, n_categories > 0, random)
    return EncodedColumns(columns, n_rows, n_features, (int(n_categories.max()) + 7) // 8)
