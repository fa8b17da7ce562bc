"""The tree engine's predictor, with a shortcut for batches: boosted trees are small and share few
thresholds, so testing every split on bytes beats walking. Both ways give the same bits."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastml._engines.matrix import frozen, row_major
from fastml._engines.tree import CATEGORICAL, MISSING_LEFT, Tree
from fastml._engines.tree_predictor import Predictor
from fastml._kernels.boosting_predictor import CELLS, REGISTERS, Layout, add_trees
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks
from fastml._runtime.simd import aligned_zeros, register_lanes

_BLOCK = REGISTERS * register_lanes(np.int8)
_BITS = 7  # of a byte that is compared with its sign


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


def _lay_out(trees: Sequence[Tree]) -> Layout | None:
    """None where leaves, thresholds or categories are too many to number in a byte."""
    width = max(tree.n_leaves for tree in trees)
    if width > 256 or max(tree.subsets.shape[1] for tree in trees) > 32:
        return None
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
    subset_of, keys = np.cumsum(categorical) - 1, features[nodes] - categorical * 2**31
    order, sources, column = keys.argsort(kind="stable"), [], 0
    edges: list[Any] = []
    grids = []
    tables = [np.empty((0, 256), np.uint8)]
    for own in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(nodes) else ():
        first_edge, first_column = len(edges), column
        if categorical[own[0]]:
            tables.append(_category_tables(subsets[subset_of[own]], missing_left[own]))
            bytes_before, bit = np.divmod(np.arange(len(own)), _BITS)
            splits[own, 0], splits[own, 1], split_columns[own] = 1 << bit, 0, column + bytes_before
            column += len(tables[-1])
            grids.append(_grid(np.empty(0)))
        else:
            distinct = np.unique(thresholds[own])
            if len(distinct) > 255:
                return None
            grids.append(_grid(distinct))
            edges += distinct.tolist() + [np.inf] * 2 ** grids[-1][0][2]
            splits[own, 0], splits[own, 1] = -1, distinct.searchsorted(thresholds[own]) - 128
            split_columns[own] = column + ~missing_left[own]
            column += 2
        sources.append((features[nodes[own[0]]], first_edge, len(edges), first_column, column))
    values = np.zeros((len(trees), width))
    values[np.arange(width) <= counts[:, None]] = np.concatenate(
        [t.leaf_value[:, 0] for t in trees]
    )
    return Layout(
        frozen(np.reshape(sources, (-1, 5)), np.intp),
        frozen(edges, np.float64),
        frozen(np.reshape([grid for grid, _ in grids], (-1, 3)), np.float64),
        frozen(np.reshape([ranks for _, ranks in grids], (-1, CELLS)), np.int8),
        frozen(np.concatenate(tables), np.int8),
        frozen(split_columns, np.intp),
        frozen(splits, np.int8),
        frozen(np.append(0, np.cumsum(counts)), np.intp),
        frozen(values),
    )


class BoostedPredictor(Predictor):
    """For trees with one output each, which add to `n_outputs` scores in turn."""

    def __init__(self, trees: Sequence[Tree], n_outputs: int) -> None:
        super().__init__(trees, columns=[at % n_outputs for at in range(len(trees))])
        self._trees = trees

    @cached_property
    def _layout(self) -> Layout | None:
        return _lay_out(self._trees)

    def add_all(self, X: Array, out: Array) -> None:
        """`add` every tree, for a dense matrix in either order."""
        is_batch = len(X) >= _BLOCK and X.shape[1] == self._n_features  # `add` refuses misfits
        if not is_batch or out.shape != (len(X), self.width) or (layout := self._layout) is None:
            self.add(X if X.flags.c_contiguous else row_major(X, X.dtype), out)
            return
        down, across = (X.shape[1], 1) if X.flags.c_contiguous else (1, len(X))
        cells, n_columns = frozen(X.ravel("K")), layout.sources[:, 4].max(initial=0) + 1

        def add_block(start: int, stop: int) -> None:
            values = np.zeros(_BLOCK)
            columns = aligned_zeros((n_columns * _BLOCK,), np.int8)
            leaves = aligned_zeros((self.n_trees * _BLOCK,), np.uint8)
            add_trees(layout, cells, down, across, out, values, columns, leaves, start, stop)

        map_blocks(add_block, len(X), len(layout.splits) / 30 + self.n_trees / 2, _BLOCK)
