"""X as bins of one byte, twice: by column to move rows, and by row to sum them."""

from typing import NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._ext import binning
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, map_blocks
from fastml._runtime.simd import aligned_zeros

SAMPLED_ROWS = 200_000  # edges come from at most so many
_ROW_STEP = 16  # two vectors of float64 on any processor
_MISSING = 255
_COLUMNS_AT_ONCE = 8  # a cache line of a row


class Sample(NamedTuple):
    """Some rows of a checked matrix in either order, with their targets and positive weights."""

    X: Array
    rows: Array | None  # int64; None for all
    y: Array  # for each of `rows`, as are the weights
    weights: Array | None

    def take(self, chosen: Array) -> "Sample":
        rows = frozen(chosen if self.rows is None else self.rows[chosen], np.int64)
        weights = None if self.weights is None else self.weights[chosen]
        return Sample(self.X, rows, self.y[chosen], weights)


class BinnedTable(NamedTuple):
    """See `Table`, `Feature` and `Bundle` in boosting_types.pxi."""

    columns: Array
    codes: Array
    features: Array
    bundles: Array
    members: Array
    edges: Array
    seen: Array
    n_rows: int
    first_held: int
    n_held: int
    n_bins: int  # of all features
    subset_bytes: int


def padded(n_rows: int) -> int:
    return -(-n_rows // _ROW_STEP) * _ROW_STEP


def find_edges(sample: Sample, max_bins: int, seed: int) -> Array:
    """For each feature 256 rising numbers: the upper edges of its bins, then infinity."""
    if (n_rows := len(sample.y)) > SAMPLED_ROWS:
        odds = None if sample.weights is None else sample.weights / sample.weights.sum()
        drawn = np.random.RandomState(seed).choice(n_rows, SAMPLED_ROWS, p=odds)
        sample, n_rows = sample.take(np.sort(drawn))._replace(weights=None), SAMPLED_ROWS
    X, rows, _, weights = sample
    edges = np.empty((X.shape[1], 256))

    def sort_columns(start: int, stop: int) -> None:
        space = np.empty((min(_COLUMNS_AT_ONCE, stop - start), n_rows))
        for first in range(start, stop, len(space)):
            checkpoint()
            block, running = space[: stop - first], None
            binning.read_columns(X, rows, first, block)
            if weights is not None:
                running = weights[block.argsort()].cumsum(axis=1)
            block.sort()
            binning.find_edges(block, running, max_bins, edges[first:])

    map_blocks(sort_columns, len(edges), 8 * n_rows, step=4)
    return edges


def _bundle(sizes: Array) -> tuple[Array, Array]:
    """Group features, fewest bins first, while the combinations of their bins fit a byte."""
    members = np.argsort(sizes, kind="stable")
    bundles = [[0, 0, 1]]
    for at, size in enumerate(sizes[members].tolist()):
        if bundles[-1][2] * size > 256:
            bundles.append([at, at, 1])
        bundles[-1][1:] = at + 1, bundles[-1][2] * size
    return frozen(bundles, np.int32), frozen(members, np.int32)


def _assign(sample: Sample, edges: Array, n_bins: Array, out: Array) -> None:
    map_blocks(
        lambda start, stop: binning.assign_bins(*sample[:2], start, stop, edges, n_bins, out),
        len(sample.y),
        4 * len(edges),
        step=64,
    )


def bin_table(
    training: Sample, held: Sample | None, n_categories: Array, monotonic: Array, max_bins: int,
    seed: int,
) -> BinnedTable:  # fmt: skip
    """`n_categories` is positive for each column of category codes, and at most 255."""
    n_rows, n_held = len(training.y), 0 if held is None else len(held.y)
    edges, categorical = find_edges(training, max_bins, seed), n_categories > 0
    edges[categorical] = np.arange(256)
    n_bins = np.where(categorical, n_categories, (edges < np.inf).sum(axis=1) + 1).astype(np.int32)
    columns = np.empty((len(edges), padded(n_rows) + n_held), np.uint8)
    _assign(training, edges, n_bins, columns)
    if held is not None:
        _assign(held, edges, n_bins, columns[:, padded(n_rows) :])
    seen = np.zeros(edges.shape, bool)
    for j in np.flatnonzero(categorical):
        seen[j] = np.bincount(columns[j, :n_rows], minlength=256) > 0

    has_missing = columns[:, :n_rows].max(axis=1) == _MISSING
    sizes = frozen(n_bins + has_missing, np.int32)
    bundles, members = _bundle(sizes)
    offsets = np.empty_like(sizes)
    offsets[members] = sizes[members].cumsum() - sizes[members]
    codes = aligned_zeros((n_rows, -(-len(bundles) // 8) * 8), np.uint8)
    map_blocks(
        lambda start, stop: binning.pack_rows(columns, start, stop, bundles, members, sizes, codes),
        n_rows,
        len(bundles) + len(sizes) / 8,
    )
    features = np.column_stack([offsets, n_bins, has_missing, categorical, monotonic])
    return BinnedTable(
        columns, codes, frozen(features, np.int32), bundles, members, edges, seen, n_rows,
        padded(n_rows), n_held, int(sizes.sum()), (int(n_categories.max()) + 7) // 8,
    )  # fmt: skip
