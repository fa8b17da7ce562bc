import math
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastml._api import params
from fastml._api.base import fits
from fastml._engines.neighbors import Within
from fastml._kernels.rows import Array
from fastml.neighbors._base import GRAPH_MODE, BaseNeighbors
from fastml.neighbors._supervised import KNeighborsRegressor

_RADIUS = params.real(0, math.inf, "[]")


def _ragged(flat: Array, indptr: Array) -> Array:
    rows = (flat[start:stop] for start, stop in pairwise(indptr.tolist()))
    return np.fromiter(rows, object, len(indptr) - 1)


class NearestNeighbors(BaseNeighbors):
    """Exact searches for the k nearest rows, or for those within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default of `kneighbors`.
    radius : float, default=1.0
        The default of `radius_neighbors`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Left to fastml, as is `leaf_size`. All methods give the same result.
    leaf_size : int, default=30
    metric : str or callable, default="minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski" and "cosine" take sparse rows too. Also
        "haversine" (latitude and longitude in radians), "nan_euclidean" (rows with gaps),
        "precomputed", most names of `scipy.spatial.distance`, or a function of two rows.
    p : float, default=2
        The order of the Minkowski metric.
    metric_params : dict or None
        Parameters of the metric, such as `w`, `V` or `VI`.
    n_jobs : int or None
        Threads; None means all.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [0, 1]])
    >>> model.kneighbors([[0, 4]])
    (array([[3., 3.]]), array([[1, 2]]))
    """

    _rules = BaseNeighbors._rules | {"radius": _RADIUS | params.NONE}

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    @classmethod
    def _warmup_example(cls) -> BaseNeighbors:
        return KNeighborsRegressor()  # the same kernels, behind a `predict`

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X, dense or sparse; y is ignored."""
        self._keep_rows(X)
        return self

    def _within(self, X: Any, radius: Any, sort_results: bool) -> Within:
        radius = self.radius if radius is None else radius
        with self._threads():
            index, queries = self._index_and_queries(X)
            n = queries.shape[0]
            if np.shape(radius) not in ((), (n,)):
                raise ValueError(f"radius has shape {np.shape(radius)}, but X has {n} rows.")
            _RADIUS.check("radius", np.min(radius), "radius_neighbors")
            distances, indices, indptr = index.within(queries, np.broadcast_to(radius, n))
        if X is None or sort_results:
            rows = np.repeat(np.arange(n), np.diff(indptr))
            chosen = np.lexsort((distances, rows)) if sort_results else np.arange(len(rows))
            if X is None:
                chosen = chosen[indices[chosen] != rows]
                indptr = np.searchsorted(rows[chosen], np.arange(n + 1))
            distances, indices = distances[chosen], indices[chosen]
        return Within(distances, indices, indptr)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Each row's training rows at a distance of at most `radius`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), or None
            None asks about the training rows, none of which then counts as its own neighbour.
        radius : float, array of shape (n_queries,) or None
            By default the estimator's.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order by distance and then by index, not by index alone.

        Returns
        -------
        distances : object array of one array for each query
            Only with `return_distance`.
        indices : object array of one array for each query
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius, sort_results)
        indices = _ragged(found.indices, found.indptr)
        return (_ragged(found.distances, found.indptr), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or, with ``mode="distance"``, of distances."""
        GRAPH_MODE.check("mode", mode, "radius_neighbors_graph")
        return self._graph(*self._within(X, radius, sort_results and mode == "distance"), mode)
