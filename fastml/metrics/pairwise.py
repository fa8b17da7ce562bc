"""Matrices of distances and similarities between the rows of X and Y, dense or sparse.

Y defaults to X. A result is float32 if both are, and otherwise float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.distance_metrics import METRIC, resolve_metric
from fastml._api.distributions import require_non_negative
from fastml._api.inputs import check_matrix
from fastml._api.sparse_results import csr_result
from fastml._engines.distances import Metric, distance_matrix, product_matrix
from fastml._engines.matrix import to_scipy
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.config import config_context

__all__ = [
    "cosine_distances",
    "cosine_similarity",
    "euclidean_distances",
    "linear_kernel",
    "manhattan_distances",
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
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski" and "cosine" have fast
        paths. Also "precomputed", most names of `scipy.spatial.distance`, or a function of two
        rows.
    n_jobs : int or None
        Threads; None means all.
    ensure_all_finite : bool or "allow-nan", default=True
        What a callable or one of SciPy's metrics may be given. The others need finite input.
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
    X, Y = _check_pair(X, Y, *(allowed if resolve_metric(metric, kwds).p is None else ()))
    with config_context(n_threads=n_jobs):
        return distance_matrix(X, Y, resolve_metric(metric, kwds, X, Y))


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
    return distance_matrix(*_check_pair(X, Y), resolve_metric("cosine", {}))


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


def _of_products(X: Any, Y: Any, gamma: Any, coef0: float, finish: Callable[[Array], Any]) -> Array:
    params.real().check("coef0", coef0, "a kernel")
    X, Y = _check_pair(X, Y)
    slope = _gamma(gamma, X)

    def activate(block: Array) -> None:
        block *= slope
        block += coef0
        finish(block)

    return product_matrix(X, Y, activate)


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

    def power(block: Array) -> None:
        if degree != int(degree):
            block **= degree
            return
        base = block.copy()
        for bit in f"{int(degree):b}"[1:]:  # squaring is far quicker than the general power
            block *= block
            if bit == "1":
                block *= base

    return _of_products(X, Y, gamma, coef0, power)


def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> Array:
    """tanh(gamma x · y + coef0); gamma defaults to 1 / n_features.

    Examples
    --------
    >>> from fastml.metrics.pairwise import sigmoid_kernel
    >>> sigmoid_kernel([[1, 1]], coef0=-1)
    array([[0.]])
    """
    return _of_products(X, Y, gamma, coef0, lambda block: np.tanh(block, out=block))


def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> Array:
    """exp(-gamma |x - y|²); gamma defaults to 1 / n_features.

    Examples
    --------
    >>> from fastml.metrics.pairwise import rbf_kernel
    >>> rbf_kernel([[0, 0]], [[0, 0], [1, 1]]).round(3)
    array([[1.   , 0.368]])
    """
    X, Y = _check_pair(X, Y)
    slope = -_gamma(gamma, X)

    def decay(block: Array) -> None:
        block *= slope
        np.exp(block, out=block)

    return distance_matrix(X, Y, Metric(2.0, squared=True), decay)
