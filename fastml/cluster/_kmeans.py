import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._api import params
from fastml._api.base import fits
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_matrix, check_weights
from fastml._api.partitions import read_blocks
from fastml._api.seeds import as_random_state
from fastml._engines import kmeans_seeding
from fastml._engines.centres import Frame
from fastml._engines.kmeans import Clustering, lloyd
from fastml._engines.matrix import dense_rows
from fastml._engines.partitioned_kmeans import PartitionedKMeans
from fastml._kernels.rows import Array
from fastml.cluster._base import BaseKMeans, require_enough_rows


def _print_iteration(iteration: int, inertia: float) -> None:
    print(f"Iteration {iteration}, inertia {inertia}.")


def _is_better(new: Clustering, old: Clustering) -> bool:
    """Lower inertia, and not merely the same partition with other names and other rounding."""
    if new.inertia >= old.inertia:
        return False
    renaming = np.zeros(len(new.centres), np.int32)
    renaming[new.labels] = old.labels
    return not np.array_equal(renaming[new.labels], old.labels)


class KMeans(BaseKMeans):
    """k-means by Lloyd's algorithm. Labels are the true nearest centres at the input's precision.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        A callable is given ``(X, n_clusters, random_state=...)`` and returns the centres.
    n_init : "auto" or int, default="auto"
        Starts to try; "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        Stop once the centres' squared moves sum to this share of the features' mean variance.
    verbose : int, default=0
        Print the inertia at each iteration.
    random_state : int, RandomState or None
        Draws the starts; a seed gives the same ones as in scikit-learn.
    copy_x : bool, default=True
        Without effect: X is neither copied nor changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Left to fastml. Both name the same result.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: centres have length one, and inertia and `transform` are in
        cosine distance. A zero row is at distance 1 from every centre.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        After a fit on Dask, a lazy array, which pickles and model files leave out.
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    n_iter_ : int
        Iterations from the best start.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.cluster import KMeans
    >>> model = KMeans(2, random_state=0).fit([[1, 2], [1, 4], [10, 2], [10, 4]])
    >>> model.cluster_centers_[model.predict([[0, 0]])]
    array([[1., 3.]])
    """

    _trains_on_dask = True
    _rules = BaseKMeans._rules | {
        "copy_x": params.BOOLEAN,
        "algorithm": params.one_of("lloyd", "elkan"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of X, dense or sparse; y is ignored."""
        if is_dask(X):
            return self._fit_blocks(X, sample_weight)
        X, weights, given_weights, zero_rows = self._training_rows(X, sample_weight)
        frame, random = Frame(X), as_random_state(self.random_state)
        best: Any = None
        for _ in range(self._number_of_starts(when_random=10)):
            found = lloyd(
                frame,
                weights,
                self._start(frame, weights, random),
                max_iter=self.max_iter,
                tol=self.tol,
                on_sphere=self._on_sphere,
                report=_print_iteration if self.verbose else None,
            )
            if best is None or _is_better(found, best):
                best = found
        used = np.zeros(self.n_clusters, bool)
        used[best.labels] = True
        self._warn_of_unused(int(used.sum()))
        self.cluster_centers_, self.n_iter_ = best.centres, best.n_iter
        self.labels_, self.inertia_ = self._in_metric_units(
            best.labels, best.inertia, given_weights, zero_rows
        )
        return self

    def _fit_blocks(self, X: Any, sample_weight: Any) -> Self:
        data, random = read_blocks(self, X, None, sample_weight), as_random_state(self.random_state)
        rows = PartitionedKMeans(data, self._on_sphere)
        require_enough_rows(rows.n_rows, data.shape[0], self.n_clusters)

        def start() -> Array:
            if not isinstance(self.init, str):
                return self._given_start(X, random)
            draw = rows.spread_rows if self.init == "k-means++" else rows.random_rows
            return draw(self.n_clusters, random)

        report = _print_iteration if self.verbose else None
        runs = (
            rows.lloyd(start(), max_iter=self.max_iter, tol=self.tol, report=report)
            for _ in range(self._number_of_starts(when_random=10))
        )
        self.cluster_centers_, n_used, squared, self.n_iter_ = min(runs, key=lambda r: r.inertia)
        self._warn_of_unused(n_used)
        self.inertia_ = squared / 2 + rows.directionless if self._on_sphere else squared
        self.labels_ = self.predict(X)
        return self

    def _warn_of_unused(self, n_used: int) -> None:
        if n_used < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_used}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def __getstate__(self) -> dict[str, Any]:
        """Without lazy labels, which would bring the training data along."""
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Array, Array]:
    """Choose starting centres by greedy k-means++, and return them with their row indices.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array of shape (n_samples,), optional
        A row of weight 0 is never chosen.
    x_squared_norms : array, optional
        Only saves time in scikit-learn, and is not read here.
    random_state : int, RandomState or None
    n_local_trials : int, optional
        Each centre is the best of so many draws, by default ``2 + log(n_clusters)``.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)

    Examples
    --------
    >>> from fastml.cluster import kmeans_plusplus
    >>> kmeans_plusplus([[0], [1], [50]], 2, random_state=0)[1]
    array([1, 2])
    """
    params.integer(1).check("n_clusters", n_clusters, "kmeans_plusplus")
    (params.NONE | params.integer(1)).check("n_local_trials", n_local_trials, "kmeans_plusplus")
    X = check_matrix(X)
    weights = check_weights(sample_weight, X.shape[0])
    require_enough_rows(int(np.count_nonzero(weights)), len(weights), n_clusters)
    random = as_random_state(random_state)
    rows = kmeans_seeding.kmeans_plusplus(Frame(X), weights, n_clusters, random, n_local_trials)
    return dense_rows(X, rows), rows
