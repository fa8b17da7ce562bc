"""Keeping the training rows, and finding the k nearest of them."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.distance_metrics import METRIC, ORDER, resolve_metric
from fastml._api.distributions import require_non_negative
from fastml._api.inputs import check_matrix, check_X
from fastml._api.sparse_results import csr_result
from fastml._engines.distance_metrics import Metric
from fastml._engines.matrix import to_scipy
from fastml._engines.neighbors import NOBODY, Index, without_self
from fastml._kernels.rows import Array, Csr, Matrix

ALGORITHM = params.one_of("auto", "ball_tree", "kd_tree", "brute")
GRAPH_MODE = params.one_of("connectivity", "distance")
_NAMED_ORDERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class BaseNeighbors(MultiOutputMixin, Estimator):
    _rules = {  # noqa: RUF012
        "n_neighbors": params.integer(1) | params.NONE,
        "algorithm": ALGORITHM,
        "leaf_size": params.integer(1),
        "metric": METRIC,
        "p": ORDER | params.NONE,
        "metric_params": params.NONE | params.instance_of(dict),
        "n_jobs": params.N_JOBS,
    }

    n_neighbors: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        options = dict(self.metric_params or {})
        if "p" in options and self.p is not None:
            message = "Parameter p is found in metric_params, which overrides the estimator's p."
            warnings.warn(message, SyntaxWarning, stacklevel=5)
        if self.metric != "minkowski":
            return self.metric, options
        p, w = options.pop("p", self.p), options.pop("w", None)
        ORDER.check("p", p, type(self).__name__)
        if w is None and p in _NAMED_ORDERS:
            return _NAMED_ORDERS[p], options
        return "minkowski", options | {"p": p, "w": w}

    def _keep_rows(self, X: Any) -> None:
        X = check_X(self, X, reset=True, allow_nan=self.metric == "nan_euclidean")
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        # A kernel trusts sparse indices, so the caller must not be able to change them.
        self._fit_X = to_scipy(X).copy() if isinstance(X, Csr) else X
        self.n_samples_fit_ = X.shape[0]
        self._metric_of(X)

    def _metric_of(self, X: Matrix) -> Metric | None:
        if self.effective_metric_ == "precomputed":
            require_non_negative(X)
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed X must be square, but its shape is {X.shape}.")
            return None
        return resolve_metric(self.effective_metric_, self.effective_metric_params_, X)

    def _index_and_queries(self, X: Any) -> tuple[Index, Matrix]:
        """The index, built on first use, and checked queries; None means the training rows."""

        def build() -> tuple[Index, Matrix]:
            rows = check_matrix(self._fit_X, "training X", allow_nan=gappy)
            return Index(rows, self._metric_of(rows)), rows

        self._require_fitted()
        gappy = self.effective_metric_ == "nan_euclidean"
        sources = self._fit_X, self.effective_metric_, self.effective_metric_params_
        index, rows = self._derived("index", sources, build)
        if X is None:
            return index, rows
        queries = check_X(self, X, reset=False, allow_nan=gappy)
        if queries.shape[1] != rows.shape[1]:
            raise ValueError(f"X has {queries.shape[1]} features, not the fitted {rows.shape[1]}.")
        if index.metric is None:
            require_non_negative(queries)
        return index, queries

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each row's nearest training rows: nearest first, and equals by index.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), or None
            None asks about the training rows, none of which then counts as its own neighbour.
        n_neighbors : int or None
            By default the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : array of shape (n_queries, n_neighbors)
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        params.integer(1).check("n_neighbors", k, "kneighbors")
        with self._threads():
            index, queries = self._index_and_queries(X)
            wanted, available = int(k) + (X is None), index.X.shape[0]
            if wanted > available:
                raise ValueError(
                    f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                    f"n_neighbors = {k}, n_samples_fit = {available}, "
                    f"n_samples = {queries.shape[0]}"
                )
            distances, indices = index.nearest(queries, wanted)
        if index.metric is None and (short := indices[:, -1] == NOBODY).any():
            raise ValueError(
                f"{wanted} neighbors per sample are required, but row {short.argmax()} of the "
                "precomputed graph holds fewer distances."
            )
        if X is None:
            distances, indices = without_self(distances, indices)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones or, with ``mode="distance"``, of distances."""
        GRAPH_MODE.check("mode", mode, "kneighbors_graph")
        distances, indices = self.kneighbors(X, n_neighbors)
        indptr = np.arange(len(indices) + 1) * indices.shape[1]
        return self._graph(distances.ravel(), indices.ravel(), indptr, mode)

    def _graph(self, distances: Array, indices: Array, indptr: Array, mode: str) -> Any:
        data = distances if mode == "distance" else np.ones(len(indices))
        return csr_result((data, indices, indptr), (len(indptr) - 1, self._fit_X.shape[0]))
