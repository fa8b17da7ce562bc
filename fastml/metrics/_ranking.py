"""Rankings of items for queries. Tied scores count as the mean over all their orders."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._api import params
from fastml._api.distributions import require_non_negative
from fastml._api.metric_inputs import check_numbers, optional_weights
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks

_PIECE_VALUES = 2**15


class _Top(NamedTuple):
    """For each query and each of the first k places, the group of tied items that covers it."""

    offset: Array  # of the place in its group
    size: Array
    gain: Array  # the group's total relevance
    earlier: Array  # the total relevance of better groups


def _top(relevance: Array, scores: Array, k: int) -> _Top:
    n_items, order = scores.shape[1], np.argsort(-scores, axis=1)
    order += np.arange(0, scores.size, n_items)[:, None]
    ranked, totals = scores.take(order), np.zeros((len(scores), n_items + 1))
    np.cumsum(relevance.take(order), axis=1, out=totals[:, 1:])
    edges = np.ones(totals.shape, bool)
    edges[:, 1:-1] = ranked[:, 1:] != ranked[:, :-1]
    bounds, places = np.flatnonzero(edges), np.arange(totals.size).reshape(totals.shape)[:, :k]
    group = edges.cumsum()[places] - 1
    start, stop = bounds[group], bounds[group + 1]
    earlier = totals.take(start)
    return _Top(places - start, stop - start, totals.take(stop) - earlier, earlier)


def _mean_over_queries(
    measure: Callable[[Array, Array, int], Array], y_true: Any, y_score: Any, k: int | None,
    sample_weight: Any,
) -> float:  # fmt: skip
    (params.NONE | params.integer(1)).check("k", k, "a ranking metric")
    relevance = check_numbers(y_true, "y_true").astype(np.float64, copy=False)
    scores = check_numbers(y_score, "y_score", len(relevance))
    if relevance.ndim != 2 or relevance.shape != scores.shape:
        raise ValueError(
            "y_true and y_score need one shape, (n_queries, n_items) with more than 1 item; "
            f"got {relevance.shape} and {scores.shape}."
        )
    require_non_negative(relevance, "y_true")
    weights, n_items = optional_weights(sample_weight, len(scores)), scores.shape[1]
    out, step = np.empty(len(scores)), 1 + _PIECE_VALUES // n_items

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            out[rows] = measure(relevance[rows], scores[rows], min(k or n_items, n_items))

    map_blocks(fill, len(out), 40 * n_items)
    return float(np.average(out, weights=weights))


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def _ndcg(relevance: Array, scores: Array, k: int) -> Array:
    top, discounts = _top(relevance, scores, k), 1 / np.log2(np.arange(k) + 2)
    best = np.sort(relevance, axis=1)[:, : -k - 1 : -1]
    return _share((top.gain / top.size * discounts).sum(1), (best * discounts).sum(1))


def _hit(relevance: Array, scores: Array, k: int) -> Array:
    top = _top(relevance > 0, scores, k)
    misses = np.maximum(1 - top.gain / (top.size - top.offset), 0)  # given that all before missed
    return np.asarray(1 - misses.prod(1))


def _average_precision(relevance: Array, scores: Array, k: int) -> Array:
    """With ties as in McSherry and Najork."""
    top = _top(relevance > 0, scores, k)
    found = top.earlier + 1 + top.offset * _share(top.gain - 1, top.size - 1)
    precisions = top.gain / top.size * found / np.arange(1, k + 1)
    return _share(precisions.sum(1), np.minimum(np.count_nonzero(relevance, axis=1), k))


def ndcg_score(
    y_true: Any, y_score: Any, *, k: int | None = None, sample_weight: Any = None,
    ignore_ties: bool = False,
) -> float:  # fmt: skip
    """Relevance summed with the discount 1 / log2(1 + place), over that of the best order.

    Parameters
    ----------
    y_true : array of shape (n_queries, n_items)
        Relevance, not negative. A query with no relevant item scores 0.
    y_score : array of shape (n_queries, n_items)
    k : int or None
        How many places count; by default all.
    sample_weight : array of shape (n_queries,) or None
    ignore_ties : bool, default=False
        Left to fastml: ties are always averaged.

    Examples
    --------
    >>> from fastml.metrics import ndcg_score
    >>> ndcg_score([[10, 0, 5]], [[0.1, 0.2, 0.9]], k=1)
    0.5
    """
    params.BOOLEAN.check("ignore_ties", ignore_ties, "ndcg_score")
    return _mean_over_queries(_ndcg, y_true, y_score, k, sample_weight)


def hit_rate_at_k(y_true: Any, y_score: Any, *, k: int = 10, sample_weight: Any = None) -> float:
    """The share of queries with an item of positive relevance in the first k places.

    Parameters
    ----------
    y_true, y_score, sample_weight
        As for `ndcg_score`.
    k : int, default=10

    Examples
    --------
    >>> from fastml.metrics import hit_rate_at_k
    >>> hit_rate_at_k([[1, 0, 0], [0, 0, 1]], [[3, 2, 1], [3, 2, 1]], k=2)
    0.5
    """
    return _mean_over_queries(_hit, y_true, y_score, k, sample_weight)


def mean_average_precision_at_k(
    y_true: Any, y_score: Any, *, k: int = 10, sample_weight: Any = None
) -> float:
    """The mean over queries of the precisions at the relevant ones of the first k places.

    A query's sum is divided by min(k, its relevant items).

    Parameters
    ----------
    y_true, y_score, sample_weight
        As for `ndcg_score`.
    k : int, default=10

    Examples
    --------
    >>> from fastml.metrics import mean_average_precision_at_k
    >>> mean_average_precision_at_k([[0, 1, 1]], [[3, 2, 1]], k=2)
    0.25
    """
    return _mean_over_queries(_average_precision, y_true, y_score, k, sample_weight)
