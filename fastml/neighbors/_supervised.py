"""Predictions from the targets of the nearest rows.

`_predict_from` takes the result of `kneighbors`, or its first columns: one search at the largest k
serves every smaller k and either weighting.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastml._api import params
from fastml._api.base import fits
from fastml._api.scores import ClassifierMixin, RegressorMixin
from fastml._api.targets import check_labels, check_targets, encode_labels
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks
from fastml.neighbors._base import BaseNeighbors


def _inverse_distances(distances: Array) -> Array:
    """Relative to the nearest, so that none overflows; rows at distance zero take all weight."""
    nearest = distances[:, :1]
    weights: Array = np.divide(
        nearest, distances, out=np.ones(distances.shape), where=distances != nearest
    )
    return weights


def _tally(codes: Array, weights: Array | None, n_classes: int) -> Array:
    cells = codes + np.arange(0, len(codes) * n_classes, n_classes)[:, None]
    flat = None if weights is None else weights.ravel()
    return np.bincount(cells.ravel(), flat, len(codes) * n_classes).reshape(-1, n_classes)


class _Voters(BaseNeighbors):
    _rules = BaseNeighbors._rules | {
        "weights": params.one_of("uniform", "distance") | params.CALLABLE | params.NONE
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.p, self.metric, self.metric_params = p, metric, metric_params

    def _weights(self, distances: Array) -> Array | None:
        self._rules["weights"].check("weights", self.weights, type(self).__name__)
        if not callable(self.weights):
            return _inverse_distances(distances) if self.weights == "distance" else None
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != distances.shape:
            raise ValueError(f"weights gave shape {weights.shape} for {distances.shape} distances.")
        sums = weights.sum(1)
        if (bad := (sums == 0) | ~np.isfinite(sums)).any():
            raise ValueError(
                f"weights gave the neighbors of row {bad.argmax()} a total of {sums[bad][0]}; it "
                "must be finite and not zero."
            )
        return weights

    def _predict_from(self, distances: Array, indices: Array) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """The target of each row of X; for None, of each training row from the other ones."""
        return self._predict_from(*self.kneighbors(X))


class KNeighborsClassifier(ClassifierMixin, _Voters):
    """A vote among the k nearest rows. A tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        "distance" is the inverse distance. A callable maps an array of distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list of one for each output
    outputs_2d_ : bool
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.1]])
    array([0])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of X and their labels, with one column of y for each output."""
        self._keep_rows(X)
        labels = check_labels(y, self.n_samples_fit_, multi_output=True)
        self.outputs_2d_ = labels.ndim == 2 and labels.shape[1] > 1
        if self.outputs_2d_:
            classes, codes = zip(*map(encode_labels, labels.T), strict=True)
            self.classes_: Any = list(classes)
            self._y = np.stack(codes, axis=1)
        else:
            self.classes_, self._y = encode_labels(check_labels(labels, None))
        return self

    def _count_votes(
        self, distances: Array, indices: Array, decide: Callable[[Array, Array], Array]
    ) -> list[Array]:
        """``decide(classes, tallies)`` for each output, over blocks so that tallies stay small."""
        weights = self._weights(distances)

        def count(classes: Array, codes: Array) -> Array:
            def block(start: int, stop: int) -> Array:
                shares = None if weights is None else weights[start:stop]
                return decide(classes, _tally(codes[indices[start:stop]], shares, len(classes)))

            cost = 8 * (indices.shape[1] + len(classes))
            with self._threads():
                return np.concatenate(map_blocks(block, len(indices), cost))

        if self.outputs_2d_:
            return list(map(count, self.classes_, self._y.T))
        return [count(self.classes_, self._y)]

    def _predict_from(self, distances: Array, indices: Array) -> Array:
        labels = self._count_votes(distances, indices, lambda names, votes: names[votes.argmax(1)])
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def _proba_from(self, distances: Array, indices: Array) -> Any:
        shares = self._count_votes(distances, indices, lambda _, v: v / v.sum(1, keepdims=True))
        return shares if self.outputs_2d_ else shares[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; with several outputs, a list of such arrays."""
        return self._proba_from(*self.kneighbors(X))


class KNeighborsRegressor(RegressorMixin, _Voters):
    """The mean target of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        "distance" is the inverse distance. A callable maps an array of distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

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
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of X and their targets, with one column of y for each output."""
        self._keep_rows(X)
        single = getattr(y, "dtype", None) == np.float32
        dtype = np.float32 if single else np.float64
        self._y = check_targets(y, self.n_samples_fit_, multi_output=True, dtype=dtype).copy()
        return self

    def _predict_from(self, distances: Array, indices: Array) -> Array:
        weights, targets = self._weights(distances), self._y.take(indices, axis=0)
        if weights is None:
            means = np.einsum("qk...->q...", targets, dtype=np.float64) / indices.shape[1]
        else:
            means = np.einsum("qk,qk...->q...", weights / weights.sum(1, keepdims=True), targets)
        return np.asarray(means, self._y.dtype)
