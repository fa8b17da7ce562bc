from typing import Any, Self

import numpy as np
from scipy.special import gammainc

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.distance_metrics import MINKOWSKI_ORDERS, resolve_metric
from fastml._api.inputs import check_matrix, check_weights, check_X
from fastml._api.seeds import as_random_state
from fastml._engines import density
from fastml._engines.distance_metrics import Metric
from fastml._kernels.density import SHAPES
from fastml._kernels.rows import Array


class KernelDensity(Estimator):
    """A kernel density estimate, whose logarithm stays accurate far from the data.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman", default=1.0
        The rules are factors for data of unit variance, as in scikit-learn.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default="auto"
        Left to fastml, as are `breadth_first` and `leaf_size`.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "haversine"}, default="euclidean"
        The density integrates to one under each of them. "haversine" takes latitude and longitude
        in radians, and is normalised as on a plane, which suits small bandwidths.
    atol, rtol : float, default=0
        The absolute and relative error allowed in the density; larger ones skip more rows.
    breadth_first : bool, default=True
    leaf_size : int, default=40
    metric_params : dict or None
        ``{"p": order}`` for "minkowski".

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth as a number.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.neighbors import KernelDensity
    >>> KernelDensity().fit([[0.0]]).score_samples([[0.0], [100.0]]).round(3).tolist()
    [-0.919, -5000.919]
    """

    _score_over_rows = "sum"
    _rules = {  # noqa: RUF012
        "bandwidth": params.POSITIVE | params.one_of("scott", "silverman"),
        "algorithm": params.one_of("auto", "kd_tree", "ball_tree"),
        "kernel": params.one_of(*SHAPES),
        "metric": params.one_of(*MINKOWSKI_ORDERS, "minkowski", "haversine"),
        "atol": params.real(0),
        "rtol": params.real(0),
        "breadth_first": params.BOOLEAN,
        "leaf_size": params.integer(1),
        "metric_params": params.NONE | params.instance_of(dict),
    }

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.bandwidth, self.kernel, self.atol, self.rtol = bandwidth, kernel, atol, rtol
        self.algorithm, self.breadth_first, self.leaf_size = algorithm, breadth_first, leaf_size
        self.metric, self.metric_params = metric, metric_params

    def _metric(self, X: Array) -> Metric:
        self._rules["metric"].check("metric", self.metric, type(self).__name__)
        if set(self.metric_params or {}) - {"p"}:
            raise ValueError("The 'metric_params' parameter of KernelDensity may hold only 'p'.")
        return resolve_metric(self.metric, self.metric_params or {}, X)

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep the rows of dense X; y is ignored. A row of weight zero is dropped."""
        X = check_X(self, X, reset=True, sparse=False)
        weights = check_weights(sample_weight, len(X))
        self._metric(X)
        kept = weights > 0
        self._fit_X, self._weights = X if kept.all() else X[kept], weights[kept]
        n, d = self._fit_X.shape
        if isinstance(self.bandwidth, str):
            size = n if self.bandwidth == "scott" else n * (d + 2) / 4
            self.bandwidth_ = size ** (-1 / (d + 4))
        else:
            self.bandwidth_ = self.bandwidth
        return self

    def _arrange(self) -> tuple[density.Points, Metric]:
        params.POSITIVE.check("bandwidth_", self.bandwidth_, type(self).__name__)
        X = check_matrix(self._fit_X, "training X", sparse=False)
        metric, weights = self._metric(X), check_weights(self._weights, len(X))
        return density.arrange(metric.embedded(X), weights, self.bandwidth_), metric

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density at each row of X."""
        X = check_X(self, X, reset=False, sparse=False)
        sources = self._fit_X, self._weights, self.bandwidth_, self.metric, self.metric_params
        points, metric = self._derived("points", sources, self._arrange)
        if X.shape[1] != np.shape(self._fit_X)[1]:
            raise ValueError(f"X has {X.shape[1]} features, unlike the training rows.")
        bandwidth, tolerances = float(self.bandwidth_), (self.atol, self.rtol)
        rows = metric.embedded(X)
        return density.log_density(points, rows, self.kernel, bandwidth, metric, *tolerances)

    def score(self, X: Any, y: Any = None) -> float:
        """The total log density of the rows of X; y is ignored."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw rows from the density, for any kernel; under "haversine", as on a plane."""
        self._require_fitted()
        params.integer(0).check("n_samples", n_samples, "sample")
        random, totals = as_random_state(random_state), np.cumsum(self._weights)
        centres = self._fit_X[totals.searchsorted(random.uniform(size=n_samples) * totals[-1])]
        steps = _draw_steps(self.kernel, self._metric(self._fit_X).p or 2, centres.shape, random)
        drawn: Array = centres + self.bandwidth_ * steps
        return drawn


def _draw_steps(kernel: str, p: float, size: tuple[int, int], random: Any) -> Array:
    """Draws from the kernel of bandwidth one, as a direction times a length."""
    n, d = size
    steps: Array
    if p == 2:
        steps = random.normal(size=size)
    else:  # a density proportional to exp(-|x|**p) in each feature
        steps = random.uniform(-1, 1, size) * random.gamma(1 + 1 / p, size=size) ** (1 / p)
    norms = np.linalg.norm(steps, p, axis=1)
    if p == 2 and kernel in ("gaussian", "tophat"):  # the draws of scikit-learn
        lengths = norms if kernel == "gaussian" else gammainc(d / 2, norms**2 / 2) ** (1 / d)
    elif kernel == "gaussian":
        lengths = np.sqrt(random.chisquare(d, n))
    elif kernel == "exponential":
        lengths = random.gamma(d, size=n)
    elif kernel == "epanechnikov":
        lengths = np.sqrt(random.beta(d / 2, 2, n))
    else:
        lengths = random.beta(d, 1 if kernel == "tophat" else 2, n)
        pending = np.arange(n if kernel == "cosine" else 0)
        while len(pending):  # by rejection: cos(πr / 2) is at most π (1 - r) / 2
            pending = pending[
                random.uniform(size=len(pending)) > np.sinc((1 - lengths[pending]) / 2)
            ]
            lengths[pending] = random.beta(d, 2, len(pending))
    steps *= (lengths / norms)[:, None]
    return steps
