import math
from functools import partial
from typing import Any

import numpy as np

from fastml._api import params as rules
from fastml._api.distributions import check_shaped
from fastml._api.inputs import check_matrix, check_X
from fastml._api.spreads import check_spread, spread_parameters, user_spread
from fastml._engines.baum_welch import NormalPrior, normal_step
from fastml._engines.hmm_emissions import Normals, NormalStates
from fastml._engines.hmm_gaps import Gaps
from fastml._engines.matrix import frozen
from fastml._engines.mixture import moments_of_all
from fastml._engines.moments import moments
from fastml._kernels.rows import Array
from fastml.cluster import KMeans
from fastml.hmm._base import PRIOR, BaseHMM, letters

Observations = tuple[Array, Gaps | None]
_KMEANS_STARTS = 10


def _filled(X: Array) -> Array:
    """X without its blank rows, and with each column's mean in its other gaps."""
    columns = moments(X, skip_nan=True)
    if not columns.weight.all():
        raise ValueError(f"Input X is all NaN in column {columns.weight.argmin()}.")
    X = X[~np.isnan(X).all(1)]
    return frozen(np.where(np.isnan(X), columns.mean, X), X.dtype)


class GaussianHMM(BaseHMM):
    """A hidden Markov model with Gaussian emissions. NaN in X is a missing value.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    covariance_type : {"diag", "full", "tied", "spherical"}, default="diag"
        Each state has its own variances, its own matrix, the same matrix, or one variance.
    min_covar : float, default=0.001
        Added to the variances that a fit starts from.
    startprob_prior, transmat_prior : float or array, default=1.0
        Dirichlet concentrations; 1 gives maximum likelihood.
    means_prior, means_weight : float or array, default=0
        The centre of a normal prior on the means, and its weight in observations.
    covars_prior : float or array, default=0.01
        The scale of an inverse gamma or inverse Wishart prior on the covariances.
    covars_weight : float, default=1
        Its degrees of freedom.
    algorithm : {"viterbi", "map"}, default="viterbi"
        What `decode` and `predict` use.
    random_state : int, RandomState or None
        Seeds the start of a fit, and `sample`.
    n_iter : int, default=10
        The most iterations of Baum-Welch.
    tol : float, default=0.01
        Stop once the log-likelihood gains less.
    verbose : bool, default=False
        Print each iteration's log-likelihood to standard error.
    params, init_params : str, default="stmc"
        What `fit` updates, and what it starts afresh: (s)tarts, (t)ransitions, (m)eans and
        (c)ovariances.
    implementation : {"log", "scaling"}, default="log"
        Left to fastml, which scales where that is exact and uses logs elsewhere.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_components,)
    transmat_ : ndarray of shape (n_components, n_components)
        Row i holds the probabilities of the state that follows state i.
    means_ : ndarray of shape (n_components, n_features)
    covars_ : ndarray of shape (n_components, n_features, n_features)
        Read as full matrices; set in the shape of the covariance type.
    monitor_ : ConvergenceMonitor
    n_features, n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.hmm import GaussianHMM
    >>> X = [[0.1], [-0.1], [0.0], [9.9], [10.1], [10.0]]
    >>> model = GaussianHMM(2, random_state=0).fit(X)
    >>> model.means_[model.predict(X), 0].round().astype(int)
    array([ 0,  0,  0, 10, 10, 10])
    """

    _rules = BaseHMM._rules | {
        "covariance_type": rules.one_of("diag", "full", "tied", "spherical"),
        "min_covar": rules.real(0),
        "means_prior": PRIOR,
        "means_weight": PRIOR,
        "covars_prior": PRIOR,
        "covars_weight": rules.real(),
        "params": letters("stmc"),
        "init_params": letters("stmc"),
    }
    _emission_attributes = ("means_", "_covars_")
    _shaping_params = ("n_components", "covariance_type")
    means_: Array
    _covars_: Array

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 0.001,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 0.01,
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 0.01,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation

    @property
    def covars_(self) -> Array:
        """Each state's full covariance matrix. Assign it in the shape of the covariance type."""
        if "_covars_" in self.__dict__ and self.covariance_type == "full":
            return self._covars_  # itself, so that it can be edited in place
        if "_covars_" not in self.__dict__ or "means_" not in self.__dict__:
            self._require_fitted()
        (k, d), covariances = np.shape(self.means_), self._states().covariances
        if covariances.ndim == 2:
            return covariances[:, :, None] * np.eye(d)
        return np.broadcast_to(covariances, (k, d, d)).copy()

    @covars_.setter
    def covars_(self, covariances: Any) -> None:
        given = check_shaped(covariances, "covars_").copy()
        if self.covariance_type == "spherical" and given.ndim > 1:
            if given.ndim > 2 and given.shape[-1] > 1:  # matrices, as they are read
                given = given.diagonal(0, -2, -1)
            given = given.reshape(len(given), -1).mean(1)
        d = given.shape[-1] if given.ndim else 1
        check_spread(given, "covars_", self.covariance_type, self.n_components, d)
        self._covars_ = given

    def _states(self) -> NormalStates:
        means = check_shaped(self.means_, "means_", (self.n_components, None)).copy()
        covariances = check_spread(self._covars_, "covars_", self.covariance_type, *means.shape)
        return NormalStates.of(means, covariances.copy())

    def _observations(self, X: Any, reset: bool) -> tuple[Observations, int]:
        if reset or "n_features_in_" in self.__dict__:
            X = check_X(self, X, reset=reset, sparse=False, allow_nan=True)
        else:
            X = check_matrix(X, sparse=False, allow_nan=True)
        return (X, Gaps(X) if math.isnan(X.min()) else None), len(X)

    def _start_states(self, observations: Observations) -> NormalStates:
        X, gaps = observations
        k, self.n_features = self.n_components, X.shape[1]
        new_means = self._needs_start("m", "means_")
        new_covariances = self._needs_start("c", "_covars_")
        if gaps and (new_means or new_covariances):
            X = _filled(X)
        if new_means:
            clusters = KMeans(k, n_init=_KMEANS_STARTS, random_state=self.random_state).fit(X)
            self.means_ = clusters.cluster_centers_.astype(np.float64)
        check_shaped(self.means_, "means_", (k, X.shape[1]))
        if new_covariances:
            spread, tied = self._spread_of(X), self.covariance_type == "tied"
            self.covars_ = spread if tied else np.repeat(spread[None], k, axis=0)
        return self._states()

    def _spread_of(self, X: Array) -> Array:
        """What each state starts from. A spherical one has the mean of the whole matrix."""
        d, freedom = X.shape[1], max(len(X) - 1, 1)
        if self.covariance_type == "spherical":
            return X.mean(1, np.float64).var() * len(X) / freedom + self.min_covar / d
        found = moments_of_all(X, products=self.covariance_type != "diag")
        if found.scatter is None:
            return found.squares / freedom + self.min_covar
        return found.scatter / freedom + self.min_covar * np.eye(d)

    def _emissions(self, observations: Observations, states: NormalStates) -> Normals:
        if (d := observations[0].shape[1]) != states.means.shape[1]:
            raise ValueError(f"means_ has shape {states.means.shape}, but X has {d} features.")
        return Normals(*observations, states)

    def _step(self, observations: Observations, states: NormalStates) -> Any:
        prior = NormalPrior(
            self.covariance_type,
            "m" in self.params,
            self._prior("means_prior", states.means.shape),
            self._prior("means_weight", states.means.shape),
            self._prior("covars_prior", states.covariances.shape) if "c" in self.params else None,
            self.covars_weight,
        )
        return partial(normal_step, *observations, prior)

    def _keep_states(self, states: NormalStates) -> None:
        if "m" in self.params:
            self.means_ = states.means
        if "c" in self.params:
            self._covars_ = user_spread(states.covariances, self.covariance_type)

    def _emit(self, states: NormalStates, path: Array, random: np.random.RandomState) -> Array:
        means, covariances, _ = states
        noise = random.standard_normal((len(path), means.shape[1]))
        if covariances.ndim == 2:
            return means[path] + noise * np.sqrt(covariances)[path]
        for state, lower in enumerate(np.linalg.cholesky(self.covars_)):
            noise[path == state] @= lower.T
        return means[path] + noise

    def _n_emission_parameters(self) -> int:
        k, d = np.shape(self.means_)
        return k * d + spread_parameters(self.covariance_type, k, d)
