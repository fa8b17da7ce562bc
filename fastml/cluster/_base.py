"""What the k-means estimators share: starts, the cosine metric, and using fitted centres."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.inputs import check_matrix, check_weights, check_X, require_finite
from fastml._engines.centres import Frame, as_centres, distances, nearest
from fastml._engines.kmeans_seeding import kmeans_plusplus
from fastml._engines.matrix import dense_rows, frozen, to_scipy
from fastml._engines.unit_rows import unit_rows
from fastml._kernels.centres import Centres
from fastml._kernels.rows import Array, Matrix


def require_enough_rows(n_rows: int, n_given: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        counted = "" if n_rows == n_given else " Rows of zero weight or length do not count."
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.{counted}")


class BaseKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    _score_over_rows = "sum"
    _rules: ClassVar[dict[str, params.Rule]] = {
        "n_clusters": params.integer(1),
        "init": params.one_of("k-means++", "random") | params.CALLABLE | params.ARRAY_LIKE,
        "n_init": params.one_of("auto") | params.integer(1),
        "max_iter": params.integer(1),
        "tol": params.real(0),
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
        "metric": params.one_of("euclidean", "cosine"),
    }
    n_clusters: int
    init: Any
    n_init: int | str
    metric: str
    cluster_centers_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @property
    def _on_sphere(self) -> bool:
        return self.metric == "cosine"

    def _in_metric(self, X: Matrix) -> tuple[Matrix, Array | None]:
        """Rows on which Euclidean distance ranks as the metric does, and any with no direction."""
        if not self._on_sphere:
            return X, None
        require_finite(X)
        X, lengths = unit_rows(X)
        return X, lengths == 0

    def _training_rows(
        self, X: Any, sample_weight: Any, reset: bool = True
    ) -> tuple[Matrix, Array, Array, Array | None]:
        """X in the metric, the weights to fit with, the weights as given, and the zero rows."""
        X, zero_rows = self._in_metric(check_X(self, X, reset=reset))
        given = check_weights(sample_weight, X.shape[0])
        weights = given if zero_rows is None else frozen(given * ~zero_rows)
        if reset:
            require_enough_rows(int(np.count_nonzero(weights)), len(weights), self.n_clusters)
        return X, weights, given, zero_rows

    def _in_metric_units(
        self, labels: Array, squared: float, weights: Array, zero_rows: Array | None
    ) -> tuple[Array, float]:
        """Labels and inertia in the metric. A zero row is at cosine distance 1 from all centres."""
        if zero_rows is None:
            return labels, squared
        labels[zero_rows] = 0
        return labels, squared / 2 + float(weights[zero_rows].sum())

    def _number_of_starts(self, when_random: int) -> int:
        if isinstance(self.init, str) or callable(self.init):
            automatic = 1 if self.init == "k-means++" else when_random
            return automatic if isinstance(self.n_init, str) else self.n_init
        if self.n_init not in ("auto", 1):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=4,
            )
        return 1

    def _start(self, frame: Frame, weights: Array, random: np.random.RandomState) -> Array:
        X, k = frame.X, self.n_clusters
        if isinstance(self.init, str):
            if self.init == "k-means++":
                return dense_rows(X, kmeans_plusplus(frame, weights, k, random))
            return dense_rows(X, random.choice(len(weights), k, False, weights / weights.sum()))
        return self._given_start(to_scipy(X), random)

    def _given_start(self, X: Any, random: np.random.RandomState) -> Array:
        k, d = self.n_clusters, self.n_features_in_
        given = self.init(X, k, random_state=random) if callable(self.init) else self.init
        start = check_matrix(given, "init")
        for axis, wanted, unit in (
            (0, k, "clusters"),
            (1, d, "features of the data"),
        ):
            if start.shape[axis] != wanted:
                raise ValueError(
                    f"The shape of the initial centers {start.shape} does not match the number of "
                    f"{unit} {wanted}."
                )
        return dense_rows(self._in_metric(start)[0], slice(None))

    def _query(self, X: Any, finite: bool = True) -> tuple[Matrix, Centres, Array | None]:
        X = check_X(self, X, reset=False, finite=finite)
        points = self._fitted_array("cluster_centers_", (None, X.shape[1]))
        if X.dtype.itemsize < points.dtype.itemsize:  # float64 centres are never cast down
            X = check_matrix(to_scipy(X).astype(np.float64), finite=False)
        X, zero_rows = self._in_metric(X)
        return X, as_centres(X, points), zero_rows

    def _label_and_score(
        self, X: Matrix, centres: Centres, weights: Array, zero_rows: Array | None
    ) -> tuple[Array, float]:
        labels, finite = nearest(X, centres, squared=(squared := np.empty(X.shape[0])))
        if not finite:
            require_finite(X)
        if zero_rows is not None:
            squared[zero_rows] = 0
        return self._in_metric_units(
            labels, float(np.einsum("i,i", squared, weights)), weights, zero_rows
        )

    def predict(self, X: Any) -> Array:
        """Return the index of each row's nearest centre; of equals, the first."""
        X, centres, zero_rows = self._query(X, finite=False)
        labels, finite = nearest(X, centres)
        if not finite:
            require_finite(X)
        if zero_rows is not None:
            labels[zero_rows] = 0
        return labels

    def transform(self, X: Any) -> Array:
        """Return the distance from each row to each centre, in the model's metric."""
        X, centres, zero_rows = self._query(X)
        result = distances(X, centres)
        if zero_rows is not None:
            result *= result / 2
            result[zero_rows] = 1
        return result

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X about the fitted centres."""
        X, centres, zero_rows = self._query(X, finite=False)
        weights = check_weights(sample_weight, X.shape[0])
        return -self._label_and_score(X, centres, weights, zero_rows)[1]

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)
