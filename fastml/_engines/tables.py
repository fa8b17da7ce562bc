"""Tables of probabilities, with one distribution along the last axis."""

import numpy as np

from fastml._engines.softmax import softmax_and_log_sum
from fastml._kernels.rows import Array

_WORTH_SORTING = 1024  # rising draws read a large table in order


def cumulative(table: Array) -> Array:
    """Running sums that end at exactly 1, so that every uniform draw below 1 finds a value."""
    sums = np.cumsum(table, axis=-1, dtype=np.float64)
    return sums / sums[..., -1:]


def draw(table: Array, uniforms: Array) -> Array:
    """Inverse-transform sampling from one distribution; an entry of 0 is never drawn."""
    return draw_cumulative(cumulative(table), uniforms)


def draw_cumulative(sums: Array, uniforms: Array) -> Array:
    """`draw` from a table's `cumulative` sums."""
    if min(len(sums), np.size(uniforms)) < _WORTH_SORTING:
        return sums.searchsorted(uniforms, "right")
    order, drawn = uniforms.argsort(axis=None), np.empty(uniforms.shape, np.intp)
    drawn.ravel()[order] = sums.searchsorted(uniforms.take(order), "right")
    return drawn


def logs_of(table: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(table)


def from_logs(logs: Array, if_impossible: str) -> Array:
    """Distributions in proportion to ``exp(logs)``; a row of zeros is refused with the message."""
    shares, log_sums = softmax_and_log_sum(logs.reshape(-1, logs.shape[-1]))
    if np.isneginf(log_sums.min()):
        raise ValueError(f"{if_impossible}, in row {log_sums.argmin()}: there is no posterior.")
    return shares.reshape(logs.shape)
