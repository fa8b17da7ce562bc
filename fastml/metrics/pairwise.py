"""Matrices of distances and similarities between the rows of X and Y, dense or sparse.

Y defaults to X. A result is float32 if both are, and otherwise float64.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._api import params
from fastml._api.distance_metrics import METRIC, resolve_metric, with_spread_of
from fastml._api.distributions import require_non_negative
from fastml._api.inputs import check_matrix, require_finite
from fastml._api.sparse_results import csr_result
from fastml._engines.distance_metrics import Metric, foreign_distances
from fastml._engines.distances import distance_matrix
from fastml._engines.matrix import to_scipy
from fastml._engines.similarities import decay, power, product_matrix, squash
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.distances import COSINE
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.config import config_context

__all__ = [
    "cosine_distances",
    "cosine_similarity",
    "euclidean_distances",
    "haversine_distances",
    "linear_kernel",
    "manhattan_distances",
    "nan_euclidean_distances",
    "pairwise_distances",
    "polynomial_kernel",
    "rbf_kernel",
    "sigmoid_kernel",
]


def _check_pair(X: Any, Y: Any, finite: bool = True, nan: bool = False) -> tuple[Matrix, Matrix]:
    rows = check_matrix(X, finite=finite, allow_nan=nan)
    others = rows if Y is None or Y is X else check_matrix(Y, "Y", finite=finite, allow_nan=nan)
    if rows.shape[1] != others.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {rows.shape[1]} features, while Y "
            f"has {others.shape[1]}."
        )
    return rows, others


def _between_objects(X: Any, Y: Any, metric: Metric) -> Array:
    """A function's values on rows as they are: booleans, integers, strings or anything else."""
    rows = np.asarray(X)
    others = rows if Y is None or Y is X else np.asarray(Y)
    foreign_distances(rows, others, metric, out := np.empty((len(rows), len(others))))
    return out


def pairwise_distances(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, n_jobs: int | None = None,
    ensure_all_finite: bool | str = True, **kwds: Any,
) -> Any:  # fmt: skip
    """The distance from each row of X to each row of Y.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
    Y : array or sparse matrix of shape (n_others, n_features), or None
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski" and "cosine" take sparse
        rows too. Also "haversine", "nan_euclidean", "precomputed", most names of
        `scipy.spatial.distance`, or a function of two rows, which may then be any objects.
    n_jobs : int or None
        Threads; None means all.
    ensure_all_finite : bool or "allow-nan", default=True
        What a callable or one of SciPy's metrics may be given. The others need finite input,
        but for the gaps of "nan_euclidean".
    **kwds
        Parameters of the metric, such as `p`.

    Examples
    --------
    >>> from fastml.metrics.pairwise import pairwise_distances
    >>> pairwise_distances([[0, 0]], [[3, 4], [1, 1]], "chebyshev")
    array([[4., 1.]])
    """
    METRIC.check("metric", metric, "pairwise_distances")
    params.N_JOBS.check("n_jobs", n_jobs, "pairwise_distances")
    rule = params.BOOLEAN | params.one_of("allow-nan")
    rule.check("ensure_all_finite", ensure_all_finite, "pairwise_distances")
    allowed = bool(ensure_all_finite), ensure_all_finite == "allow-nan"
    if metric == "precomputed":
        given = _check_pair(X, None, *allowed)[0]
        require_non_negative(given)
        if given.shape[1] != np.shape(X if Y is None else Y)[0]:
            raise ValueError(
                f"A precomputed X needs a column for each row of Y, not {given.shape}."
            )
        return csr_result(to_scipy(given).copy()) if isinstance(given, Csr) else given.copy()
    if callable(metric) and not (sp.issparse(X) or sp.issparse(Y)):
        given = np.asarray(X)
        if given.ndim == 1 or given.dtype.kind in "biuSU":
            return _between_objects(X, Y, Metric(None, other=metric, options=kwds))
    X, Y = _check_pair(X, Y, *((True, True) if metric == "nan_euclidean" else allowed))
    found = resolve_metric(metric, with_spread_of(X, metric, kwds) if X is Y else kwds, X, Y)
    if ensure_all_finite is not True and found.p is not None and not found.skips_nan:
        require_finite(X)
        require_finite(Y, "Y")
    with config_context(n_threads=n_jobs):
        return distance_matrix(X, Y, found)


def euclidean_distances(
    X: Any, Y: Any = None, *, Y_norm_squared: Any = None, squared: bool = False,
    X_norm_squared: Any = None,
) -> Array:  # fmt: skip
    """Euclidean distances, accurate at any offset. The squared norms are not needed here.

    Examples
    --------
    >>> from fastml.metrics.pairwise import euclidean_distances
    >>> euclidean_distances([[1.7e9, 0]], [[1.7e9 + 3, 4]])
    array([[5.]])
    """
    params.BOOLEAN.check("squared", squared, "euclidean_distances")
    return distance_matrix(*_check_pair(X, Y), Metric(2.0, bool(squared)))


def manhattan_distances(X: Any, Y: Any = None) -> Array:
    """Sums of absolute differences.

    Examples
    --------
    >>> from fastml.metrics.pairwise import manhattan_distances
    >>> manhattan_distances([[0, 0]], [[3, 4]])
    array([[7.]])
    """
    return distance_matrix(*_check_pair(X, Y), Metric(1.0))


def cosine_distances(X: Any, Y: Any = None) -> Array:
    """One less the `cosine_similarity`, accurate for small angles too.

    Examples
    --------
    >>> from fastml.metrics.pairwise import cosine_distances
    >>> cosine_distances([[1, 0]], [[2, 0], [0, 3]])
    array([[0., 1.]])
    """
    return distance_matrix(*_check_pair(X, Y), Metric(COSINE))


def haversine_distances(X: Any, Y: Any = None) -> Array:
    """Angles between points on a sphere, given as latitude and longitude in radians.

    Examples
    --------
    >>> from fastml.metrics.pairwise import haversine_distances
    >>> haversine_distances([[0, 0]], [[0, 0.5], [-0.25, 0]]).round(6)
    array([[0.5 , 0.25]])
    """
    X, Y = _check_pair(X, Y)
    return distance_matrix(X, Y, resolve_metric("haversine", {}, X, Y))


def nan_euclidean_distances(
    X: Any, Y: Any = None, *, squared: bool = False, missing_values: float = np.nan,
    copy: bool = True,
) -> Array:  # fmt: skip
    """Euclidean distances over the features that both rows have, scaled up to all features.

    Rows with no feature in common give NaN. X and Y are never changed, whatever `copy` says.

    Examples
    --------
    >>> from fastml.metrics.pairwise import nan_euclidean_distances
    >>> nan_euclidean_distances([[0, 0]], [[3, float("nan")]], squared=True)
    array([[18.]])
    """
    params.BOOLEAN.check("squared", squared, "nan_euclidean_distances")
    X, Y = _check_pair(X, Y, nan=missing_values != missing_values)
    options = {"squared": squared, "missing_values": missing_values}
    return distance_matrix(X, Y, resolve_metric("nan_euclidean", options, X, Y))


def _products(X: Matrix, Y: Matrix, dense_output: bool) -> Any:
    if dense_output or not (isinstance(X, Csr) and isinstance(Y, Csr)):
        return product_matrix(X, Y)
    return csr_result(to_scipy(X) @ to_scipy(Y).T)


def linear_kernel(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """x · y. Without `dense_output`, two sparse matrices give a sparse one.

    Examples
    --------
    >>> from fastml.metrics.pairwise import linear_kernel
    >>> linear_kernel([[1, 2]], [[3, 4]])
    array([[11.]])
    """
    return _products(*_check_pair(X, Y), dense_output)


def cosine_similarity(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """The `linear_kernel` of the rows scaled to length one; 0 for a zero row.

    Examples
    --------
    >>> from fastml.metrics.pairwise import cosine_similarity
    >>> cosine_similarity([[1, 0]], [[2, 0], [0, 3]])
    array([[1., 0.]])
    """
    X, Y = _check_pair(X, Y)
    dtype = np.result_type(X.dtype, Y.dtype)
    units = unit_rows(X, dtype)[0]
    return _products(units, units if Y is X else unit_rows(Y, dtype)[0], dense_output)


def _gamma(gamma: Any, X: Matrix) -> float:
    gamma = gamma[()] if isinstance(gamma, np.ndarray) else gamma
    (params.NONE | params.real(0)).check("gamma", gamma, "a kernel")
    return 1 / X.shape[1] if gamma is None else float(gamma)


def _shift(coef0: float) -> float:
    params.real().check("coef0", coef0, "a kernel")
    return float(coef0)


def polynomial_kernel(
    X: Any, Y: Any = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> Array:
    """(gamma x · y + coef0) ** degree; gamma defaults to 1 / n_features.

    Examples
    --------
    >>> from fastml.metrics.pairwise import polynomial_kernel
    >>> polynomial_kernel([[1, 1]], degree=3)
    array([[8.]])
    """
    params.real(1).check("degree", degree, "polynomial_kernel")
    X, Y = _check_pair(X, Y)
    return product_matrix(X, Y, partial(power, _gamma(gamma, X), _shift(coef0), degree))


def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> Array:
    """tanh(gamma x · y + coef0); gamma defaults to 1 / n_features.

    Examples
    --------
    >>> from fastml.metrics.pairwise import sigmoid_kernel
    >>> sigmoid_kernel([[1, 1]], coef0=-1)
    array([[0.]])
    """
    X, Y = _check_pair(X, Y)
    return product_matrix(X, Y, partial(squash, _gamma(gamma, X), _shift(coef0)))


def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> Array:
    """exp(-gamma |x - y|²); gamma defaults to 1 / n_features.

    Examples
    --------
    >>> from fastml.metrics.pairwise import rbf_kernel
    >>> rbf_kernel([[0, 0]], [[0, 0], [1, 1]]).round(3)
    array([[1.   , 0.368]])
    """
    X, Y = _check_pair(X, Y)
    return distance_matrix(X, Y, Metric(2.0, squared=True), partial(decay, -_gamma(gamma, X)))
