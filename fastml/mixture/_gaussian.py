"""Fitting a mixture of Gaussians."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._api import params
from fastml._api.base import fits
from fastml._api.dask_inputs import is_dask
from fastml._api.distributions import check_distribution, check_shaped
from fastml._api.inputs import check_X
from fastml._api.partitions import read_blocks
from fastml._api.seeds import as_random_state
from fastml._api.spreads import (
    check_spread,
    user_spread,
)
from fastml._engines import gaussian, mixture, partitioned_mixture
from fastml._engines.matrix import frozen
from fastml._engines.mixture import Mixture, Statistics
from fastml._engines.moments import Moments
from fastml._engines.partitions import Partitioned
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress
from fastml.cluster import KMeans, kmeans_plusplus
from fastml.mixture._model import FittedMixture


class _Run(NamedTuple):
    mixture: Mixture
    lower_bounds: list[float]
    lower_bound: float
    converged: bool


class GaussianMixture(FittedMixture):
    """A mixture of Gaussians, fitted by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each has its own matrix, the same matrix, its own variances, or one variance.
    tol : float, default=1e-3
        Stop once the mean log-likelihood changes less.
    reg_covar : float, default=1e-6
        Added to every variance.
    max_iter : int, default=100
        The most iterations from one start.
    n_init : int, default=1
        Starts to try; the likeliest result is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from clusters, from rows spread apart, from random shares, or from random rows.
    weights_init, means_init, precisions_init : array, optional
        Each replaces its part of the start.
    random_state : int, RandomState or None
        Seeds the starts, and `sample`.
    warm_start : bool, default=False
        Go on from the last fit.
    verbose : int, default=0
        Print the course of the fit.
    verbose_interval : int, default=10
        Iterations between printed lines.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (k, d, d) if full, (d, d) if tied, (k, d) if diag and (k,) if spherical.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last update.
    lower_bounds_ : list of float
        The same for every iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.mixture import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[1], [2], [3], [11], [12], [13]])
    >>> model.means_[model.predict([[0], [20]])].round(3)
    array([[ 2.],
           [12.]])
    """

    _trains_on_dask = True
    _rules: ClassVar[dict[str, params.Rule]] = {
        "n_components": params.integer(1),
        "covariance_type": params.one_of("full", "tied", "diag", "spherical"),
        "tol": params.real(0),
        "reg_covar": params.real(0),
        "max_iter": params.integer(0),
        "n_init": params.integer(1),
        "init_params": params.one_of("kmeans", "k-means++", "random", "random_from_data"),
        "weights_init": params.NONE | params.ARRAY_LIKE,
        "means_init": params.NONE | params.ARRAY_LIKE,
        "precisions_init": params.NONE | params.ARRAY_LIKE,
        "random_state": params.RANDOM_STATE,
        "warm_start": params.BOOLEAN,
        "verbose": params.VERBOSE,
        "verbose_interval": params.integer(1),
    }
    lower_bound_: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @classmethod
    def _warmup_example(cls) -> "GaussianMixture":
        return cls(2, max_iter=2)

    def _first_moments(self, X: Array | Partitioned, random: np.random.RandomState) -> Moments:
        k, products = self.n_components, self.covariance_type in ("full", "tied")
        if isinstance(X, Partitioned):
            return partitioned_mixture.first_moments(
                X, self.init_params, k, random, products, self.reg_covar
            )
        if self.init_params == "kmeans":
            clusters = KMeans(k, n_init=1, random_state=random).fit(X)
            centres = clusters.cluster_centers_
            return mixture.moments_of_labels(X, clusters.labels_, centres, products, self.reg_covar)
        if self.init_params == "random":
            return mixture.moments_at_random(X, k, random, products, self.reg_covar)
        if self.init_params == "k-means++":
            rows = kmeans_plusplus(X, k, random_state=random)[1]
        else:
            rows = random.choice(len(X), k, replace=False)
        return mixture.moments_of_shares(frozen(X[rows]), np.eye(k), products, self.reg_covar)

    def _start(self, X: Array | Partitioned, random: np.random.RandomState) -> Mixture:
        k, d, given = self.n_components, X.shape[1], {}
        if self.weights_init is not None:
            given["weights"] = check_distribution(self.weights_init, "weights_init", (k,))
        if self.means_init is not None:
            given["means"] = check_shaped(self.means_init, "means_init", (k, d))
        if self.precisions_init is not None:
            inverse = check_spread(
                self.precisions_init, "precisions_init", self.covariance_type, k, d
            )
            given["covariances"] = 1 / inverse if inverse.ndim == 2 else np.linalg.inv(inverse)
            given["factors"] = gaussian.factors_of_precisions(inverse)
        if len(given) == len(Mixture._fields):
            return Mixture(**given)
        found = self._first_moments(X, random)
        if "factors" in given:  # the clusters' own covariances may well be singular
            weights = found.weight[:, 0] / found.weight.sum()
            return Mixture(**{"weights": weights, "means": found.mean} | given)
        return mixture.maximise(found, self.covariance_type, self.reg_covar)._replace(**given)

    def _iterate(
        self, expect: Callable[[Mixture], Statistics], current: Mixture, bound: float
    ) -> _Run:
        bounds: list[float] = []
        converged = False
        with Progress("EM", self.max_iter) as progress:
            while len(bounds) < self.max_iter and not converged:
                found = expect(current)
                current = mixture.maximise(found.moments, self.covariance_type, self.reg_covar)
                bounds.append(found.log_likelihood / round(found.moments.weight.sum()))
                change, bound = bounds[-1] - bound, bounds[-1]
                converged = abs(change) < self.tol
                progress.advance(log_likelihood=bound)
                if self.verbose and len(bounds) % self.verbose_interval == 0:
                    print(f"  Iteration {len(bounds)}: the lower bound changed by {change:.5f}")
        if self.verbose:
            print(f"{'Converged' if converged else 'Stopped'} at a lower bound of {bound:.5f}")
        return _Run(current, bounds, bound, converged)

    def _keep(self, run: _Run, dtype: Any) -> None:
        if not run.converged and self.max_iter > 0:
            warnings.warn(
                f"The best of the starts did not converge in max_iter={self.max_iter} iterations. "
                "Raise max_iter or tol, or try another start.",
                ConvergenceWarning,
                stacklevel=4,
            )
        weights, means, covariances, factors = run.mixture
        self.weights_, self.means_ = weights.astype(dtype), means.astype(dtype)
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            np.array(user_spread(spread, self.covariance_type), dtype, order="C")
            for spread in (covariances, gaussian.precisions(factors), factors)
        )
        self.converged_, self.n_iter_ = run.converged, len(run.lower_bounds)
        self.lower_bound_, self.lower_bounds_ = run.lower_bound, run.lower_bounds

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to the rows of X; y is ignored."""
        resumed = self.warm_start and hasattr(self, "converged_")
        if is_dask(X):
            X = read_blocks(self, X, reset=not resumed, sparse=False)
            expect = partial(partitioned_mixture.statistics, X, reg_covar=self.reg_covar)
        else:
            X = check_X(self, X, reset=not resumed, sparse=False, min_rows=2)
            expect = partial(mixture.statistics, X, reg_covar=self.reg_covar)
        if (n_rows := X.shape[0]) < self.n_components:
            raise ValueError(f"n_samples={n_rows} should be >= n_components={self.n_components}.")
        if resumed:
            check_shaped(self.means_, "means_", (self.n_components, X.shape[1]))
            best = self._iterate(expect, self._mixture(X.shape[1]), self.lower_bound_)
        else:
            random = as_random_state(self.random_state)
            starts = (self._start(X, random) for _ in range(self.n_init))
            runs = (self._iterate(expect, start, -math.inf) for start in starts)
            best = max(runs, key=lambda run: run.lower_bound)
        self._keep(best, X.dtype)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and return each row's likeliest component."""
        return self.fit(X).predict(X)
