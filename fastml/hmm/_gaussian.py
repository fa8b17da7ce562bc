import math
from typing import Any

import numpy as np

from fastml._api import params as rules
from fastml._api.distributions import (
    check_shaped,
    check_spread,
    spread_parameters,
    user_spread,
)
from fastml._api.inputs import check_matrix, check_X
from fastml._engines.gaussian import precision_factors, too_far
from fastml._engines.hmm import Sequences
from fastml._engines.hmm_emissions import Gaps, Normals
from fastml._engines.hmm_logs import Expectation
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments, cross_moments, moments
from fastml._kernels.rows import Array
from fastml.cluster import KMeans
from fastml.hmm._base import PRIOR, BaseHMM, letters

Observations = tuple[Array, Gaps | None]
_KMEANS_STARTS = 10
_LEAST_WEIGHT = 1e-5  # hmmlearn's floor under the divisor of a variance


def _is_definite(covariances: Array) -> bool:
    try:
        precision_factors(covariances)
    except np.linalg.LinAlgError:
        return False
    return True


class GaussianHMM(BaseHMM):
    """A hidden Markov model with Gaussian emissions. NaN in X is a missing value.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    covariance_type : {"diag", "full", "tied", "spherical"}, default="diag"
    min_covar : float, default=0.001
        Added to the variances that a fit starts from.
    startprob_prior, transmat_prior : float or array, default=1.0
        Dirichlet concentrations; 1 gives maximum likelihood.
    means_prior, means_weight : float or array, default=0
        The centre of a normal prior on the means, and its weight in observations.
    covars_prior : float or array, default=0.01
    covars_weight : float, default=1
        The scale and the degrees of freedom of an inverse gamma or inverse Wishart prior.
    algorithm : {"viterbi", "map"}, default="viterbi"
        What `decode` and `predict` use.
    random_state : int, RandomState or None
    n_iter : int, default=10
    tol : float, default=0.01
        Stop once the log-likelihood gains less.
    verbose : bool, default=False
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
        if "_covars_" in self.__dict__ and self.covariance_type == "full":
            return self._covars_  # itself, so that it can be edited in place
        if "_covars_" not in self.__dict__ or "means_" not in self.__dict__:
            self._require_fitted()
        (k, d), covariances = np.shape(self.means_), self._normals()[1]
        if covariances.ndim == 2:
            return covariances[:, :, None] * np.eye(d)
        return np.broadcast_to(covariances, (k, d, d)).copy()

    @covars_.setter
    def covars_(self, covariances: Any) -> None:
        given = check_shaped(covariances, "covars_").copy()
        if self.covariance_type == "spherical" and given.ndim == 2:
            given = given.mean(1)
        d = given.shape[-1] if given.ndim else 1
        check_spread(given, "covars_", self.covariance_type, self.n_components, d)
        self._covars_ = given

    def _normals(self, d: int | None = None) -> tuple[Array, Array]:
        means = check_shaped(self.means_, "means_", (self.n_components, d))
        return means, check_spread(self._covars_, "covars_", self.covariance_type, *means.shape)

    def _observations(self, X: Any, reset: bool) -> tuple[Observations, int]:
        if reset or "n_features_in_" in self.__dict__:
            X = check_X(self, X, reset=reset, sparse=False, allow_nan=True)
        else:
            X = check_matrix(X, sparse=False, allow_nan=True)
        return (X, Gaps(X) if math.isnan(X.min()) else None), len(X)

    def _start_emissions(self, observations: Observations) -> None:
        X, gaps = observations
        k, d = self.n_components, X.shape[1]
        self.n_features = d
        new_means = self._needs_start("m", "means_")
        new_covariances = self._needs_start("c", "_covars_")
        if gaps and (new_means or new_covariances):
            columns = moments(X, skip_nan=True)
            if not columns.weight.all():
                raise ValueError(f"Input X is all NaN in column {columns.weight.argmin()}.")
            X = X[~np.isnan(X).all(1)]
            X = frozen(np.where(np.isnan(X), columns.mean, X), X.dtype)
        if new_means:
            clusters = KMeans(k, n_init=_KMEANS_STARTS, random_state=self.random_state).fit(X)
            self.means_ = clusters.cluster_centers_.astype(np.float64)
        if new_covariances:
            diagonal = self.covariance_type == "diag"
            scatter: Any = moments(X).squares if diagonal else cross_moments(X).scatter
            spread = scatter / max(len(X) - 1, 1) + self.min_covar * (1 if diagonal else np.eye(d))
            if self.covariance_type == "spherical":
                spread = spread.mean()
            tied = self.covariance_type == "tied"
            self.covars_ = spread if tied else np.repeat(spread[None], k, axis=0)

    def _emissions(self, observations: Observations, centres: Array | None = None) -> Normals:
        return Normals(*observations, *self._normals(observations[0].shape[1]), centres)

    def _iterate(self, observations: Observations, sequences: Sequences) -> Expectation:
        emissions = self._emissions(observations)
        found = self._count(emissions, sequences)
        states = emissions.moments(found.emitted)
        if too_far(states, np.min(self.covars_prior) / np.maximum(states.weight, _LEAST_WEIGHT)):
            emissions = self._emissions(observations, states.mean)
            states = emissions.moments(self._count(emissions, sequences).emitted)
        means, old = emissions.means, emissions.covariances
        pull, centre = (self._prior(name, means.shape) for name in ("means_weight", "means_prior"))
        if "m" in self.params:
            weight = pull + states.weight
            share = pull / np.where(weight > 0, weight, 1)
            means = np.where(weight > 0, states.mean + share * (centre - states.mean), means)
            self.means_ = means
        if "c" in self.params:
            new = self._covariances(states, means, np.sqrt(pull) * (means - centre))
            if not _is_definite(new):  # keeping a covariance never lowers the likelihood
                new = np.array(
                    [a if _is_definite(a[None]) else b for a, b in zip(new, old, strict=True)]
                )
            self._covars_ = user_spread(new, self.covariance_type)
        return found

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _covariances(self, states: Moments, means: Array, pulled: Array) -> Array:
        """Posterior modes. `pulled` is the weighted gap between the means and their prior."""
        gap = np.sqrt(states.weight) * ((states.origin - means) + states.offset)
        if states.scatter is None:
            squares = states.squares + gap**2 + pulled**2 + self._prior("covars_prior", means.shape)
            weight = max(self.covars_weight - 1, 0) + states.weight
            variances: Array = squares / np.maximum(weight, _LEAST_WEIGHT)
            if self.covariance_type == "spherical":
                variances[:] = variances.mean(1, keepdims=True)
            return variances
        scatter = states.scatter + sum(v[:, :, None] * v[:, None, :] for v in (gap, pulled))
        weight = states.weight[:, :, None]
        if self.covariance_type == "tied":
            scatter, weight = scatter.sum(0, keepdims=True), weight.sum(0, keepdims=True)
        weight = weight + max(self.covars_weight - means.shape[1], 0)
        return (scatter + self._prior("covars_prior", scatter.shape)) / weight

    def _emit(self, states: Array, random: np.random.RandomState) -> Array:
        means, covariances = self._normals()
        noise = random.standard_normal((len(states), means.shape[1]))
        if covariances.ndim == 2:
            return means[states] + noise * np.sqrt(covariances)[states]
        for state, lower in enumerate(np.linalg.cholesky(self.covars_)):
            noise[states == state] @= lower.T
        return means[states] + noise

    def _n_emission_parameters(self) -> int:
        k, d = np.shape(self.means_)
        return k * d + spread_parameters(self.covariance_type, k, d)
