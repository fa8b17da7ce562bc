"""How well two labellings agree, and how well one fits the data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.distance_metrics import METRIC, resolve_metric, with_spread_of
from fastml._api.distributions import require_non_negative
from fastml._api.groups import check_table, encode_groups, tabulate_groups
from fastml._api.inputs import check_matrix
from fastml._api.seeds import as_random_state
from fastml._engines.contingency import entropy, expected_mutual_information, mutual_information
from fastml._engines.matrix import take_rows, to_scipy
from fastml._engines.silhouette import silhouettes
from fastml._kernels.rows import Array
from fastml._runtime.config import config_context

_NAMES = "labels_true", "labels_pred"
_MEANS: dict[str, Callable[[float, float], float]] = {
    "min": min,
    "geometric": lambda a, b: math.sqrt(a * b),
    "arithmetic": lambda a, b: (a + b) / 2,
    "max": max,
}


def _pairs(sizes: Array) -> int:
    return int((sizes * (sizes - 1) // 2).sum())


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of pairs that two labellings treat alike, rescaled to be 0 by chance.

    Parameters
    ----------
    labels_true, labels_pred : array of shape (n_samples,)
        Labels of any type, whose names do not matter.

    Examples
    --------
    >>> from fastml.metrics import adjusted_rand_score
    >>> adjusted_rand_score([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    table = tabulate_groups(labels_true, labels_pred, _NAMES)
    both, first, second = _pairs(table.counts), _pairs(table.margin(0)), _pairs(table.margin(1))
    if both == first == second:
        return 1.0
    every = math.comb(int(table.counts.sum()), 2)  # Python's integers, which cannot overflow
    return 2 * (both * every - first * second) / ((first + second) * every - 2 * first * second)


def mutual_info_score(labels_true: Any, labels_pred: Any, *, contingency: Any = None) -> float:
    """The mutual information of two labellings in nats, or of a dense or sparse table of counts.

    Parameters
    ----------
    labels_true, labels_pred : array of shape (n_samples,)
        Labels of any type, whose names do not matter.
    contingency : matrix or None
        The counts of each pair of labels. With it, the labellings are ignored.

    Examples
    --------
    >>> from fastml.metrics import mutual_info_score
    >>> round(mutual_info_score([0, 0, 1, 1], [1, 1, 0, 0]), 4)
    0.6931
    """
    if contingency is None:
        return mutual_information(tabulate_groups(labels_true, labels_pred, _NAMES))
    return mutual_information(check_table(contingency, "contingency"))


def _rescaled_information(labels_true: Any, labels_pred: Any, method: str, adjust: bool) -> float:
    params.one_of(*_MEANS).check("average_method", method, "a mutual information score")
    table = tabulate_groups(labels_true, labels_pred, _NAMES)
    if len(table.counts) == table.shape[0] == table.shape[1]:  # one partition under two names
        return 1.0
    if min(table.shape) == 1 or (adjust and max(table.shape) == table.counts.sum()):
        return 0.0  # any labelling of these sizes would share as much
    most = _MEANS[method](entropy(table.margin(0)), entropy(table.margin(1)))
    chance = expected_mutual_information(table) if adjust else 0.0
    return min((mutual_information(table) - chance) / (most - chance), 1.0)


def normalized_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic"
) -> float:
    """Mutual information over the "min", "geometric", "arithmetic" or "max" of the two entropies.

    Parameters
    ----------
    labels_true, labels_pred : array of shape (n_samples,)
        Labels of any type, whose names do not matter.
    average_method : {"min", "geometric", "arithmetic", "max"}, default="arithmetic"

    Examples
    --------
    >>> from fastml.metrics import normalized_mutual_info_score
    >>> normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 0, 1])
    0.0
    """
    return _rescaled_information(labels_true, labels_pred, average_method, adjust=False)


def adjusted_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic"
) -> float:
    """`normalized_mutual_info_score`, rescaled to be 0 by chance.

    Parameters
    ----------
    labels_true, labels_pred : array of shape (n_samples,)
        Labels of any type, whose names do not matter.
    average_method : {"min", "geometric", "arithmetic", "max"}, default="arithmetic"

    Examples
    --------
    >>> from fastml.metrics import adjusted_mutual_info_score
    >>> round(adjusted_mutual_info_score([0, 0, 1, 1], [0, 1, 0, 1]), 4)
    -0.5
    """
    return _rescaled_information(labels_true, labels_pred, average_method, adjust=True)


def _silhouettes(
    X: Any, labels: Any, metric: Any, options: dict[str, Any], sample: Callable[[int], Array] | None
) -> Array:
    METRIC.check("metric", metric, "the silhouette")
    params.N_JOBS.check("n_jobs", n_jobs := options.pop("n_jobs", None), "the silhouette")
    X = check_matrix(X)
    codes = encode_groups(labels, "labels", X.shape[0])[1]
    if metric == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed X must be square, but its shape is {X.shape}.")
    if sample is not None:
        rows = sample(X.shape[0])
        X, codes = take_rows(X, rows), encode_groups(codes[rows], "labels")[1]
        X = check_matrix(to_scipy(X)[:, rows]) if metric == "precomputed" else X
    if not 1 < codes.max() + 1 < len(codes):
        raise ValueError(
            f"Number of labels is {codes.max() + 1}. Valid values are 2 to n_samples - 1."
        )
    if metric == "precomputed":
        require_non_negative(X)
        if to_scipy(X).diagonal().max() > 100 * np.finfo(X.dtype).eps:
            raise ValueError("The precomputed distance matrix X is not zero on its diagonal.")
    with config_context(n_threads=n_jobs):
        found = (
            None
            if metric == "precomputed"
            else resolve_metric(metric, with_spread_of(X, metric, options), X)
        )
        return silhouettes(X, codes, found)


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any) -> Array:
    """(b - a) / max(a, b) for each row, or 0 for a row that is alone in its cluster.

    a is the row's mean distance to the rest of its cluster, and b that to the nearest other
    cluster. `metric` and `kwds` are those of `pairwise_distances`.

    Examples
    --------
    >>> from fastml.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], [0, 0, 1])
    array([0.8 , 0.75, 0.  ])
    """
    return _silhouettes(X, labels, metric, kwds, None)


def silhouette_score(
    X: Any, labels: Any, *, metric: Any = "euclidean", sample_size: int | None = None,
    random_state: Any = None, **kwds: Any,
) -> float:  # fmt: skip
    """The mean of `silhouette_samples`, on all rows or on `sample_size` random ones.

    Examples
    --------
    >>> from fastml.metrics import silhouette_score
    >>> silhouette_score([[0], [0], [5], [5]], [0, 0, 1, 1])
    1.0
    """
    (params.NONE | params.integer(1)).check("sample_size", sample_size, "silhouette_score")

    def sample(n_rows: int) -> Array:
        return np.asarray(as_random_state(random_state).permutation(n_rows)[:sample_size])

    found = _silhouettes(X, labels, metric, kwds, None if sample_size is None else sample)
    return float(found.mean(dtype=np.float64))
