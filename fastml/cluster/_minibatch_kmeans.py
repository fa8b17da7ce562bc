import copy
import warnings
from typing import Any, Self

import numpy as np

from fastml._api import params
from fastml._api.base import fits
from fastml._api.seeds import as_random_state
from fastml._engines.centres import Frame, as_centres
from fastml._engines.cluster_means import Means
from fastml._engines.matrix import frozen, take_rows
from fastml._engines.minibatch_kmeans import RunningCentres, run_minibatches
from fastml._kernels.rows import Array, Matrix
from fastml.cluster._base import BaseKMeans


def _print_step(step: int, inertia: float) -> None:
    print(f"Minibatch step {step}: smoothed mean inertia {inertia}")


class MiniBatchKMeans(BaseKMeans):
    """k-means from small random batches: sooner, at a slightly higher inertia.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, metric
        As for `KMeans`.
    max_iter : int, default=100
        The most passes over the data.
    batch_size : int, default=1024
        Rows drawn for each step.
    compute_labels : bool, default=True
        Label all rows at the end. Without it, `inertia_` is estimated from the last batches.
    tol : float, default=0.0
        If positive, stop once a batch moves the centres less than `KMeans` would stop at.
    max_no_improvement : int or None, default=10
        Stop after this many batches without a new low of the smoothed inertia.
    init_size : int, optional
        Rows sampled for each start; by default three batches.
    n_init : "auto" or int, default="auto"
        Starts to compare before the one run; "auto" is 3 for "random" or a callable, else 1.
    reassignment_ratio : float, default=0.01
        Centres that have seen less than this share of the busiest one's weight start anew.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Only with `compute_labels`.
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    n_iter_ : int
        Passes over the data, rounded up. `partial_fit` does not set it.
    n_steps_ : int
        Batches learnt from.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [9]]).partial_fit([[1], [10]])
    >>> model.partial_fit([[3], [12]]).cluster_centers_
    array([[ 2.],
           [11.]])
    """

    _rules = BaseKMeans._rules | {
        "batch_size": params.integer(1),
        "compute_labels": params.BOOLEAN,
        "max_no_improvement": params.NONE | params.integer(0),
        "init_size": params.NONE | params.integer(1),
        "reassignment_ratio": params.real(0),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric

    def _sample_size(self, n_rows: int) -> int:
        size = self.init_size or 3 * min(self.batch_size, n_rows)
        if size < self.n_clusters:
            if self.init_size:
                warnings.warn(
                    f"init_size={size} should be larger than n_clusters={self.n_clusters}. "
                    "Setting it to min(3*n_clusters, n_samples)",
                    RuntimeWarning,
                    stacklevel=4,
                )
            size = 3 * self.n_clusters
        return min(size, n_rows)

    def _start_from_sample(
        self, X: Matrix, weights: Array, size: int, random: np.random.RandomState
    ) -> Array:
        rows = np.flatnonzero(weights)
        if size < len(rows):
            rows = rows[random.randint(0, len(rows), size)]
        return self._start(Frame(take_rows(X, rows)), weights[rows], random)

    def _keep(
        self, running: RunningCentres, X: Matrix, weights: Array, zero_rows: Array | None
    ) -> None:
        self.cluster_centers_, self._counts = running.points, running.counts.copy()
        self._since_replacement = running.since_replacement
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            centres = as_centres(X, running.points)
            self.labels_, self.inertia_ = self._label_and_score(X, centres, weights, zero_rows)

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of X, dense or sparse; y is ignored."""
        X, weights, given_weights, zero_rows = self._training_rows(X, sample_weight)
        frame, random = Frame(X), as_random_state(self.random_state)
        rows = np.flatnonzero(weights)
        size, batch_size = self._sample_size(len(rows)), min(self.batch_size, len(rows))

        judges = rows[random.randint(0, len(rows), size)]
        starts = [
            self._start_from_sample(X, weights, size, random)
            for _ in range(self._number_of_starts(when_random=3))
        ]
        if len(starts) > 1:
            sample = take_rows(X, judges)
            starts.sort(
                key=lambda start: self._label_and_score(
                    sample, as_centres(X, start), weights[judges], None
                )[1]
            )

        least_move = 0.0
        if self.tol > 0:
            whole = Means(frame.origin, 1)
            whole.add(X, weights, np.zeros(len(weights), np.int32))
            least_move = self.tol * whole.mean_variance()
        running = RunningCentres(frame, starts[0], np.zeros(self.n_clusters), 0, self._on_sphere)
        self.n_steps_, mean_inertia = run_minibatches(
            X,
            weights,
            running,
            random,
            batch_size=batch_size,
            max_iter=self.max_iter,
            least_move=least_move,
            patience=self.max_no_improvement,
            rare=self.reassignment_ratio,
            report=_print_step if self.verbose else None,
        )
        self.n_iter_ = -(-self.n_steps_ * batch_size // len(rows))
        self.inertia_ = mean_inertia * float(weights.sum()) / (2 if self._on_sphere else 1)
        self._random = copy.copy(random)
        self._keep(running, X, given_weights, zero_rows)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from X as one batch. The first call also chooses the start from it."""
        first = not hasattr(self, "cluster_centers_")
        X, weights, given_weights, zero_rows = self._training_rows(X, sample_weight, reset=first)
        if first:
            self._random = copy.copy(as_random_state(self.random_state))
            size = self._sample_size(int(np.count_nonzero(weights)))
            points = self._start_from_sample(X, weights, size, self._random)
            self._counts, self._since_replacement, self.n_steps_ = np.zeros(len(points)), 0, 0
        else:
            points = self._fitted_array("cluster_centers_", (len(self._counts), X.shape[1]))
        frame = Frame(X, frozen(points, X.dtype))
        running = RunningCentres(
            frame, points, self._counts, self._since_replacement, self._on_sphere
        )
        running.step(X, weights, self._random, self.reassignment_ratio)
        self.n_steps_ += 1
        self._keep(running, X, given_weights, zero_rows)
        return self
