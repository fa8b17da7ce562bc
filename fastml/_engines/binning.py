"""X as bins of one byte, twice: by column to move rows, and by row to sum them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.tree_columns import keys_of, visit_columns
from fastml._ext import binning, tree_ranks
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, map_blocks
from fastml._runtime.simd import aligned_zeros

SAMPLED_ROWS = 200_000  # edges come from at most so many
_ROW_STEP = 32  # four vectors of float64 on any processor
_COLUMNS_AT_ONCE = 8
_LINE = 64  # bins; threads search different bundles, which should share no cache line
_ROWS_FOR_A_CODE = 32  # fewer do not repay taking a bundle apart at every node


class LazyColumns(NamedTuple):
    """A table that is no float matrix, and too large to copy into one."""

    shape: tuple[int, int]
    read: Callable[[slice], Array]  # some columns, as a checked matrix


class Sample(NamedTuple):
    """Some rows of a checked matrix in either order, with their targets and positive weights."""

    X: Any  # or LazyColumns, for training rows and those held out from them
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
    joint_codes: Array
    joint_starts: Array
    edges: Array
    seen: Array
    n_rows: int
    first_held: int
    n_held: int
    n_bins: int  # of all features
    subset_bytes: int

    def divided(self, n_shares: int) -> list[int]:
        """The bounds of ranges of bundles that take about equally long to search."""
        first, last, size = self.bundles.T
        ends = np.cumsum(size + 16 * (last - first))
        middles = ends - np.diff(ends, prepend=0) / 2
        bounds: list[int] = middles.searchsorted(np.linspace(0, ends[-1], n_shares + 1)).tolist()
        return bounds


class _Bundle(NamedTuple):
    members: list[int]
    codes: Array  # of each row
    size: int
    examples: Array | None = None  # a row for each code, where there are several members


def padded(n_rows: int) -> int:
    return -(-n_rows // _ROW_STEP) * _ROW_STEP


def _drawn(sample: Sample, seed: int) -> Sample:
    odds = None if sample.weights is None else sample.weights / sample.weights.sum()
    drawn = np.random.RandomState(seed).choice(len(sample.y), SAMPLED_ROWS, p=odds)
    return sample.take(np.sort(drawn))._replace(weights=None)


def _bin_rows(sample: Sample, edges: Array, n_bins: Array, out: Array) -> None:
    edge_keys = keys_of(edges)
    map_blocks(
        lambda start, stop: binning.bin_rows(*sample[:2], start, stop, edge_keys, n_bins, out),
        len(sample.y),
        4 * len(edges),
        step=64,
    )


def bin_columns(
    sample: Sample, drawn: Sample, n_categories: Array, max_bins: int, out: Array
) -> tuple[Array, Array]:
    """Write each column's bins into a row of `out`. Return for each the upper edges of its bins,
    filled up to 256 with infinity, and their number. Edges come from the `drawn` rows."""
    X, (_, rows, _, weights), whole = sample.X, drawn, len(drawn.y) == len(sample.y)
    edges, n_bins = np.empty((X.shape[1], 256)), n_categories.astype(np.int32)
    edges[n_bins > 0] = np.where(
        np.arange(256) < n_bins[n_bins > 0, None] - 1, np.arange(256), np.inf
    )

    def place_bins(j: int, keys: Array) -> None:
        if not n_categories[j]:
            distinct = np.empty(256, np.uint64)
            levels = tree_ranks.rank_few(keys, out[j], distinct)
            if 0 < levels <= max_bins + (int(distinct[levels - 1]) == tree_ranks.NAN_KEY):
                n_bins[j] = binning.find_edges(distinct[:levels], None, max_bins, edges[j])
                return  # the ranks are the bins
            running = None if weights is None else weights[keys.argsort()].cumsum()
            n_bins[j] = binning.find_edges(np.sort(keys), running, max_bins, edges[j])
        if whole:
            binning.bin_keys(keys, keys_of(edges[j]), n_bins[j], out[j])

    def place_all(features: Array, block: Array) -> None:
        for j, keys in zip(features.tolist(), block, strict=True):
            place_bins(j, keys)

    visit_columns(X, rows, place_all)
    if not whole:
        _bin_rows(sample, edges, n_bins, out)
    return edges, n_bins


def _bin_samples(
    training: Sample, held: Sample | None, n_categories: Array, max_bins: int, seed: int, out: Array
) -> tuple[Array, Array]:
    """`bin_columns` for the training rows, with the held ones after their padding."""
    X, n_rows, n_features = training.X, len(training.y), len(n_categories)
    drawn = training if n_rows <= SAMPLED_ROWS else _drawn(training, seed)
    edges, n_bins = np.empty((n_features, 256)), np.empty(n_features, np.int32)
    lazy, held_bins = isinstance(X, LazyColumns), out[:, padded(n_rows) :]
    step = _COLUMNS_AT_ONCE if lazy else n_features
    for part in (slice(first, first + step) for first in range(0, n_features, step)):
        some = training._replace(X=X.read(part)) if lazy else training
        edges[part], n_bins[part] = bin_columns(
            some, drawn, n_categories[part], max_bins, out[part, :n_rows]
        )
        if held is not None and held.X is X:
            _bin_rows(held._replace(X=some.X), edges[part], n_bins[part], held_bins[part])
        del some  # before the next is read
    if held is not None and held.X is not X:
        _bin_rows(held, edges, n_bins, held_bins)
    return edges, n_bins


def _bundle(columns: Array, sizes: Array) -> list[_Bundle]:
    """Group features, fewest bins first, while the combinations that occur fit a byte."""
    n_rows = columns.shape[1]
    most = min(256, n_rows // _ROWS_FOR_A_CODE)
    bundles: list[_Bundle] = []
    for j in np.argsort(sizes, kind="stable").tolist():
        checkpoint()
        if bundles and sizes[j] <= most:
            joint, examples = np.empty(n_rows, np.uint8), np.empty(most, np.int64)
            if size := binning.join(bundles[-1].codes, columns[j], sizes[j], most, joint, examples):
                bundles[-1] = _Bundle([*bundles[-1].members, j], joint, size, examples[:size])
                continue
        bundles.append(_Bundle([j], columns[j], sizes[j]))
    return bundles


def _lay_out(bundles: list[_Bundle], sizes: list[int]) -> tuple[Array, Array, Array, int]:
    """Each feature's offset in a histogram, `Table.bundles`, `Table.members` and all bins."""
    offsets, ranges, used = np.empty(len(sizes), int), [], 0
    members: list[int] = []
    for bundle in bundles:
        for j in bundle.members:
            offsets[j], used = used, used + sizes[j]
        ranges.append((len(members), len(members) + len(bundle.members), bundle.size))
        members += bundle.members
        used += -used % _LINE
    return offsets, frozen(ranges, np.int32), frozen(members, np.int32), used


def _index_codes(
    bundles: list[_Bundle], columns: Array, offsets: Array, n_bins: int
) -> tuple[Array, Array, Array]:
    """Each feature's `usual` bin, `Table.joint_codes` and `Table.joint_starts`."""
    usual, places, codes = np.zeros(len(columns), int), [np.empty(0, int)], [np.empty(0, int)]
    for members, _, _, examples in bundles:
        if examples is not None:
            bins = columns[np.array(members)[:, None], examples]
            usual[members] = np.sort(bins)[:, len(examples) // 2]
            member, code = np.nonzero(bins != usual[members, None])
            places.append(offsets[members][member] + bins[member, code])
            codes.append(code)
    place = np.concatenate(places)
    starts = np.append(0, np.bincount(place, minlength=n_bins).cumsum())
    return usual, frozen(np.concatenate(codes)[place.argsort()], np.uint8), frozen(starts, np.int32)


def _pack(bundles: list[_Bundle]) -> Array:
    columns = [bundle.codes for bundle in bundles]
    codes = aligned_zeros((len(columns[0]), -(-len(columns) // 8) * 8), np.uint8)
    map_blocks(
        lambda start, stop: binning.pack_rows(columns, start, stop, codes), len(codes), len(columns)
    )
    return codes


def bin_table(
    training: Sample, held: Sample | None, n_categories: Array, max_bins: int, seed: int
) -> BinnedTable:
    """`n_categories` is positive for each column of category codes, and at most 255."""
    n_rows, n_held = len(training.y), 0 if held is None else len(held.y)
    all_columns = np.empty((len(n_categories), padded(n_rows) + n_held), np.uint8)
    columns, categorical = all_columns[:, :n_rows], n_categories > 0
    edges, n_bins = _bin_samples(training, held, n_categories, max_bins, seed, all_columns)
    seen = np.zeros(edges.shape, bool)
    for j in np.flatnonzero(categorical):
        seen[j, columns[j]] = True

    has_missing = columns.max(axis=1) == n_bins
    sizes = n_bins + has_missing
    bundles = _bundle(columns, sizes)
    offsets, ranges, members, used = _lay_out(bundles, sizes.tolist())
    usual, joint_codes, joint_starts = _index_codes(bundles, columns, offsets, used)
    features = np.column_stack([offsets, n_bins, has_missing, categorical, usual])
    return BinnedTable(
        all_columns, _pack(bundles), frozen(features, np.int32), ranges, members, joint_codes,
        joint_starts, edges, seen, n_rows, padded(n_rows), n_held, used,
        (int(n_categories.max()) + 7) // 8,
    )  # fmt: skip
