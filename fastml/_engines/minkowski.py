"""The point y that minimises the expectation of |y - value| ** q, for each row of a table."""

import numpy as np

from fastml._engines.tables import cumulative
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint, map_blocks

_CHUNK_VALUES = 2**18
_HALVINGS = 60
_TIE = 1e-12


def _median(values: Array, table: Array) -> Array:
    """Where half of the mass lies on each side of a gap, its middle, as in `numpy.median`."""
    sums = cumulative(table)
    low, high = (values[(sums > level).argmax(1)] for level in (0.5 - _TIE, 0.5 + _TIE))
    middle: Array = low + (high - low) / 2
    return middle


def _best_value(values: Array, table: Array, q: float) -> Array:
    """Below q = 1 the loss is concave between the values, so one of them is the minimum."""
    best, least = np.empty(len(table)), np.full(len(table), np.inf)
    size = _CHUNK_VALUES // len(values) + 1
    for first in range(0, len(values), size):
        checkpoint()
        candidates = values[first : first + size]
        losses = table @ np.abs(values[:, None] - candidates) ** q
        better = losses.min(1) < least
        best[better], least[better] = candidates[losses.argmin(1)[better]], losses.min(1)[better]
    return best


def _root_of_slope(values: Array, table: Array, q: float) -> Array:
    """Above q = 1 the loss is convex. Gaps are scaled to at most 1, so no power overflows."""
    held = np.where(table > 0, values, values[table.argmax(1)][:, None])
    low, high = held.min(1, keepdims=True), held.max(1, keepdims=True)
    least, greatest = low, high
    for _ in range(_HALVINGS):
        middle = low + (high - low) / 2
        reach = np.maximum(middle - least, greatest - middle)
        gaps = (middle - held) / np.where(reach > 0, reach, 1)
        rising = np.vecdot(table, np.sign(gaps) * np.abs(gaps) ** (q - 1))[:, None] > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    root: Array = low[:, 0]
    return root


def minimise(values: Array, table: Array, q: float) -> Array:
    """`values` rise strictly, and each row of `table` is a distribution over them."""
    if q == 0:
        return values[table.argmax(1)]
    if q == 1:
        return _median(values, table)
    if q == 2:
        return table @ values
    search = _best_value if q < 1 else _root_of_slope
    cost = len(values) * (len(values) / 20 if q < 1 else 20 * _HALVINGS)
    step = 256 if q < 1 else 1  # rows share the table of powers
    return np.concatenate(
        map_blocks(lambda a, b: search(values, table[a:b], q), len(table), cost, step)
    )
