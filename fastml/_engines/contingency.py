"""How often two labellings coincide, and the information in such a table, in nats."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._engines.row_sums import sum_rows
from fastml._kernels.contingency import chance_information
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks, reduce_blocks

_SMALL_TABLE = 2**14  # cells, few enough for each block of rows to have its own


class Table(NamedTuple):
    """The cells that are not empty, so that many labels cost no square of memory."""

    rows: Array
    columns: Array
    counts: Array
    shape: tuple[int, int]

    def margin(self, axis: int) -> Array:
        """The total of each row (axis 0) or each column."""
        totals = np.bincount(self.columns if axis else self.rows, self.counts, self.shape[axis])
        return totals.astype(self.counts.dtype, copy=False)


def cross_tabulate(a: Array, b: Array, shape: tuple[int, int], weights: Array | None) -> Table:
    """The table of two arrays of codes: integer counts, or sums of weights."""
    size = shape[0] * shape[1]

    def keys(start: int, stop: int) -> Array:
        cells: Array = np.multiply(a[start:stop], shape[1], dtype=np.intp)
        cells += b[start:stop]
        return cells

    def count(start: int, stop: int) -> Array:
        return np.bincount(
            keys(start, stop), weights if weights is None else weights[start:stop], size
        )

    if size <= max(2 * len(a), _SMALL_TABLE):
        whole = reduce_blocks(count, operator.add, len(a), 3 if size <= _SMALL_TABLE else 0)
        cells, counts = np.arange(size), whole
    elif weights is None:
        cells, counts = np.unique(keys(0, len(a)), return_counts=True)
    else:
        cells, position = np.unique(keys(0, len(a)), return_inverse=True)
        counts = np.bincount(position, weights)
    filled = np.flatnonzero(counts)
    rows, columns = np.divmod(cells[filled], shape[1])
    return Table(rows, columns, counts[filled], shape)


def sum_logs(masses: Array, values: Callable[[slice], Array]) -> float:
    """Σ mass log(value) over flat arrays, where 0 log 0 is 0. `values` returns a new array."""

    def logs(rows: slice) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            found: Array = np.log(part := values(rows), out=part)
        found[masses[rows] == 0] = 0
        return found

    return float(sum_rows(logs, masses.shape, masses))


def entropy(counts: Array) -> float:
    flat, total = counts.ravel(), counts.sum()
    return 0.0 - sum_logs(flat, lambda rows: flat[rows] / total) / float(total)


def mutual_information(table: Table) -> float:
    by_row, by_column, total = table.margin(0), table.margin(1), table.counts.sum()
    if min(np.count_nonzero(by_row), np.count_nonzero(by_column)) < 2:
        return 0.0
    lifts = table.counts / by_row[table.rows] / (by_column[table.columns] / total)
    return max(float((table.counts * np.log(lifts)).sum() / total), 0.0)


def expected_mutual_information(table: Table) -> float:
    """Of random labellings with the same cluster sizes. Equal sizes are worked out once."""
    sizes, repeats = np.unique(table.margin(0), return_counts=True)
    others, other_repeats = np.unique(table.margin(1), return_counts=True)
    n, out = int(table.counts.sum()), np.empty(len(sizes))
    map_blocks(
        lambda a, b: chance_information(sizes[a:b], others, other_repeats, n, out[a:b]),
        len(sizes),
        row_cost=len(others) * 300 * (1 + (n / table.shape[0] / table.shape[1]) ** 0.5),
    )
    return float(out @ repeats)
