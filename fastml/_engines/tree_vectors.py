"""The predictor's method for small trees on many rows: X becomes bytes, and every split is tested
on whole vectors of them. It gives the same bits as walking."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.tree import CATEGORICAL, MISSING_LEFT, Tree
from fastml._kernels.rows import Array
from fastml._kernels.tree_vectors import CELLS, REGISTERS, Layout, add_trees
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes

BLOCK = REGISTERS * register_lanes(np.int8)
_BITS = 7  # of a byte that is compared with its sign


class _Source(NamedTuple):
    """Some splits of one feature: by categories, or by up to 255 `thresholds`."""

    splits: Array
    thresholds: Array | None


def fit_bytes(trees: Sequence[Tree]) -> bool:
    """Whether a byte can number each tree's leaves, and its categories and a missing one."""
    return all(
        tree.n_leaves <= 256
        and (
            tree.subsets.shape[1] < 32
            or (
                tree.subsets.shape[1] == 32
                and np.array_equal(
                    tree.subsets[:, 31] >> 7,
                    tree.flags[tree.flags & CATEGORICAL > 0] & MISSING_LEFT,
                )
            )
        )
        for tree in trees
    )


def row_cost(n_splits: int, n_features: int, n_terms: int) -> float:
    """Rough nanoseconds for a row."""
    return 3 * n_splits / BLOCK + 2 * min(n_features, n_splits) + n_terms / 2


def _category_tables(subsets: Array, missing_left: Array) -> Array:
    """For each 7 splits and each code, the bits of the splits that send the code right."""
    left = np.zeros((-(-len(subsets) // _BITS) * _BITS, 256), bool)
    left[: len(subsets), : 8 * subsets.shape[1]] = np.unpackbits(subsets, 1, bitorder="little")
    left[: len(subsets), min(8 * subsets.shape[1], 255) :] = missing_left[:, None]
    return np.packbits(~left.reshape(-1, _BITS, 256), 1, bitorder="little")[:, 0]


def _grid(thresholds: Array) -> tuple[tuple[float, float, int], Array]:
    """A row of `Layout.grids` and one of `cell_ranks`. The kernel rounds as this does, and rounding
    keeps order, so only the thresholds in a value's own cell need to be compared with it."""
    finite = thresholds[np.isfinite(thresholds)]
    origin, end = finite[[0, -1]] if len(finite) else np.zeros(2)
    with np.errstate(all="ignore"):
        scale = CELLS / (end - origin)
        cells = np.fmin(np.fmax((thresholds - origin) * scale, 0), CELLS - 1)
    counts = np.bincount(cells.astype(int), minlength=CELLS)
    return (origin, scale, int(counts.max()).bit_length()), counts.cumsum() - counts - 128


def _sources(features: Array, thresholds: Array, categorical: Array) -> Iterator[_Source]:
    """Categorical ones come first."""
    keys = features - categorical * 2**31
    order = keys.argsort(kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        if categorical[own[0]]:
            yield _Source(own, None)
            continue
        distinct = np.unique(thresholds[own])
        parts = distinct.searchsorted(thresholds[own]) // 255
        for part in range(0, len(distinct), 255):
            yield _Source(own[parts == part // 255], distinct[part : part + 255])


def _terms(outputs: Sequence[Array], columns: Array) -> tuple[Array, Array, Array]:
    """The last three fields of `Layout`."""
    n_leaves, width = np.array(list(map(len, outputs))), outputs[0].shape[1]
    values = np.zeros((len(outputs), n_leaves.max(), width))
    values[np.arange(n_leaves.max()) < n_leaves[:, None]] = np.concatenate(outputs)
    targets = (columns[:, None] + np.arange(width)).ravel()
    trees, parts = np.divmod(targets.argsort(kind="stable"), width)
    starts = np.append(0, np.bincount(targets).cumsum())
    return frozen(starts, np.intp), frozen(trees, np.intp), frozen(values[trees, :, parts])


def lay_out(trees: Sequence[Tree], outputs: Sequence[Array], columns: Array) -> Layout:
    """For trees that `fit_bytes`; the other arguments are those of `Predictor`."""
    features, flags, right, thresholds = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "flags", "children_right", "split_threshold")
    )
    counts = np.array([tree.n_leaves - 1 for tree in trees])
    roots = np.repeat(np.cumsum(2 * counts + 1) - (2 * counts + 1), counts)
    nodes, leaves_before = np.flatnonzero(right >= 0), np.append(0, np.cumsum(right < 0))
    splits, split_columns = np.empty((len(nodes), 4), int), np.empty(len(nodes), int)
    splits[:, 2] = leaves_before[nodes] - leaves_before[roots]
    splits[:, 3] = leaves_before[roots + right[nodes]] - leaves_before[roots]

    categorical, missing_left = flags[nodes] & CATEGORICAL > 0, flags[nodes] & MISSING_LEFT > 0
    subsets = np.concatenate([t.subsets for t in trees if len(t.subsets)] or [trees[0].subsets])
    subset_of, sources, grids, column = np.cumsum(categorical) - 1, [], [], 0
    edges: list[float] = []
    tables = [np.empty((0, 256), np.uint8)]
    for own, distinct in _sources(features[nodes], thresholds, categorical):
        first_edge, first_column = len(edges), column
        grids.append(_grid(np.empty(0) if distinct is None else distinct))
        if distinct is None:
            tables.append(_category_tables(subsets[subset_of[own]], missing_left[own]))
            bytes_before, bit = np.divmod(np.arange(len(own)), _BITS)
            splits[own, 0], splits[own, 1], split_columns[own] = 1 << bit, 0, column + bytes_before
            column += len(tables[-1])
        else:
            edges += distinct.tolist() + [np.inf] * 2 ** grids[-1][0][2]
            splits[own, 0], splits[own, 1] = -1, distinct.searchsorted(thresholds[own]) - 128
            split_columns[own] = column + ~missing_left[own]
            column += 2
        sources.append((features[nodes[own[0]]], first_edge, len(edges), first_column, column))
    return Layout(
        frozen(np.reshape(sources, (-1, 5)), np.intp),
        frozen(edges, np.float64),
        frozen(np.reshape([grid for grid, _ in grids], (-1, 3)), np.float64),
        frozen(np.reshape([ranks for _, ranks in grids], (-1, CELLS)), np.int8),
        frozen(np.concatenate(tables), np.int8),
        frozen(split_columns, np.intp),
        frozen(splits, np.int8),
        frozen(np.append(0, np.cumsum(counts)), np.intp),
        *_terms(outputs, columns),
    )


def add(layout: Layout, X: Any, out: Array, cost: float) -> None:
    """Add all trees into `out`, for X contiguous in either order. `cost` is from `row_cost`."""
    down, across = (X.shape[1], 1) if X.flags.c_contiguous else (1, len(X))
    cells, n_columns = frozen(X.ravel("K")), layout.sources[:, 4].max(initial=0) + 1

    def add_block(start: int, stop: int) -> None:
        values = np.zeros(BLOCK)
        columns = aligned_zeros((n_columns * BLOCK,), np.int8)
        leaves = aligned_zeros((len(layout.starts) * BLOCK,), np.uint8)
        add_trees(layout, cells, down, across, out, values, columns, leaves, start, stop)

    map_blocks(add_block, len(X), cost, BLOCK)
