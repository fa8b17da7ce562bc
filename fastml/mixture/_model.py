"""What a fitted mixture can do: classify, score and draw rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import DensityMixin

from fastml._api import params
from fastml._api.base import Estimator
from fastml._api.distributions import check_distribution, check_shaped
from fastml._api.editable import derived_from_values
from fastml._api.inputs import check_X
from fastml._api.seeds import as_random_state
from fastml._api.spreads import (
    engine_spread,
    spread_parameters,
    spread_shape,
)
from fastml._engines import gaussian
from fastml._engines.mixture import Mixture
from fastml._kernels.gaussian import Gaussians
from fastml._kernels.rows import Array


class FittedMixture(DensityMixin, Estimator):
    _score_over_rows = "mean"
    covariance_type: str
    random_state: Any
    weights_: Array
    means_: Array
    covariances_: Array
    precisions_cholesky_: Array

    def _spread(self, name: str, k: int, d: int) -> Array:
        spread = check_shaped(getattr(self, name), name, spread_shape(self.covariance_type, k, d))
        return engine_spread(spread, self.covariance_type, d)

    def _mixture(self, d: int) -> Mixture:
        """The fitted attributes that densities need, which a user may have replaced."""
        means = check_shaped(self.means_, "means_", (None, d))
        factors = self._spread("precisions_cholesky_", *means.shape)
        if factors.ndim == 3 and np.tril(factors, -1).any():  # any root of the precision will do
            factors = gaussian.factors_of_precisions(gaussian.precisions(factors))
        weights = check_distribution(self.weights_, "weights_", (len(means),))
        return Mixture(weights, means, np.empty(0), factors)

    def _query(self, X: Any) -> tuple[Array, Gaussians]:
        X = check_X(self, X, reset=False, sparse=False, keep_fortran=True)

        def build() -> Gaussians:
            weights, means, _, factors = self._mixture(X.shape[1])
            return gaussian.gaussians(means, factors, weights)

        sources = self.weights_, self.means_, self.precisions_cholesky_
        return X, derived_from_values(self, f"densities of {X.shape[1]}", sources, build)

    def _output_type(self, X: Array) -> np.dtype[Any]:
        return np.promote_types(X.dtype, np.asarray(self.means_).dtype)

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest component."""
        return gaussian.most_probable(*self._query(X))

    def predict_proba(self, X: Any) -> Array:
        """Return each row's posterior over the components."""
        X, model = self._query(X)
        return gaussian.posteriors(X, model, self._output_type(X))

    def score_samples(self, X: Any) -> Array:
        """Return the log density at each row."""
        X, model = self._query(X)
        return gaussian.log_total_densities(X, model).astype(self._output_type(X), copy=False)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log density of the rows."""
        return float(gaussian.log_total_densities(*self._query(X)).mean())

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Return random rows, grouped by component, and the component of each."""
        self._require_fitted()
        params.integer(1).check("n_samples", n_samples, "sample")
        weights, means, *_ = self._mixture(np.shape(self.means_)[-1])
        random, (k, d) = as_random_state(self.random_state), means.shape
        counts, covariances = (
            random.multinomial(n_samples, weights),
            self._spread("covariances_", k, d),
        )
        labels = np.repeat(np.arange(k), counts)
        if covariances.ndim == 2:
            noise = random.standard_normal((n_samples, d))
            return means[labels] + noise * np.sqrt(covariances)[labels], labels
        each = np.broadcast_to(covariances, (k, d, d))
        return np.vstack(list(map(random.multivariate_normal, means, each, counts))), labels

    def _criterion(self, X: Any, penalty: Callable[[int], float]) -> float:
        log_densities = gaussian.log_total_densities(*self._query(X))
        k, d = np.shape(self.means_)
        n_parameters = k - 1 + k * d + spread_parameters(self.covariance_type, k, d)
        return -2 * float(log_densities.sum()) + n_parameters * penalty(len(log_densities))

    def aic(self, X: Any) -> float:
        """Return Akaike's information criterion; lower is better."""
        return self._criterion(X, lambda _: 2)

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return self._criterion(X, math.log)
