from typing import Any, ClassVar

import numpy as np

from fastml._api import params
from fastml._api.distributions import check_distribution
from fastml._api.editable import derived_from_values
from fastml._api.inputs import require_finite
from fastml._engines import gaussian
from fastml._engines.moments import Moments, class_moments, merge
from fastml._engines.naive_bayes import SparseGaussians
from fastml._kernels.gaussian import Gaussians
from fastml._kernels.rows import Array, Csr, Matrix
from fastml.naive_bayes._base import BaseNB

_LEAST_VARIANCE = 1e-250  # stands in for 0, which `var_smoothing=0` can leave


class GaussianNB(BaseNB):
    """Naive Bayes with a normal distribution for each feature in each class.

    Parameters
    ----------
    priors : array of shape (n_classes,), optional
        By default, the classes' shares of the training weight.
    var_smoothing : float, default=1e-9
        This share of the greatest variance of any feature is added to every variance.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        Means and smoothed variances.
    epsilon_ : float
        What was added to the variances.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> GaussianNB().fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"]).predict([[0.8]]).tolist()
    ['b']
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "priors": params.NONE | params.ARRAY_LIKE,
        "var_smoothing": params.real(0),
    }
    _merge = staticmethod(merge)

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _statistics(self, X: Matrix, codes: Array, n_classes: int, weights: Array) -> Moments:
        found = class_moments(X, codes, n_classes, weights)
        if not found.is_finite:
            require_finite(X)
            raise ValueError("Input X holds values too large to square in float64.")
        return found

    def _learnt(self) -> Moments:
        """The moments, which are more exact than the attributes, except where those were edited."""
        weight, origin, offset, _, _ = kept = self._moments
        counts = self._fitted_array("class_count_", (len(weight),))[:, None]
        means, variances = (self._fitted_array(name, origin.shape) for name in ("theta_", "var_"))
        weight = np.where(counts == weight.astype(counts.dtype), weight, counts)
        same_mean = means == kept.mean.astype(means.dtype)
        same_variance = variances == (kept.variance + self.epsilon_).astype(variances.dtype)
        variances = np.where(same_variance, kept.variance, np.maximum(variances - self.epsilon_, 0))
        origin, offset = np.where(same_mean, origin, means), np.where(same_mean, offset, 0)
        return Moments(weight, origin, offset, variances * weight)

    def _adopt(self, statistics: Moments, dtype: Any) -> None:
        counts, variances = statistics.weight[:, 0], statistics.variance
        shares = counts / counts.sum()
        priors = shares if self.priors is None else self.priors
        gaps = (statistics.origin - statistics.origin[counts.argmax()]) + statistics.offset
        gaps -= shares @ gaps
        # Where no feature varies, any variance gives the priors, and 0 would give NaN.
        self.epsilon_ = self.var_smoothing * ((shares @ (variances + gaps**2)).max() or 1.0)
        variances, limits = variances + self.epsilon_, np.finfo(dtype)
        if variances.max() > float(limits.max) or 0 < variances.min() < float(limits.tiny):
            dtype = np.float64  # the squares of float32 values may leave its range
        self.class_count_ = counts.astype(dtype)
        self.class_prior_ = check_distribution(priors, "priors", counts.shape).astype(dtype)
        self.theta_ = statistics.mean.astype(dtype)
        self.var_ = variances.astype(dtype)
        self._moments = statistics

    def _gaussians(self, d: int) -> Gaussians:
        k = len(self.classes_)
        means, variances = (self._fitted_array(name, (k, d), float) for name in ("theta_", "var_"))
        factors = gaussian.precision_factors(np.maximum(variances, _LEAST_VARIANCE))
        return gaussian.gaussians(means, factors, self._fitted_array("class_prior_", (k,), float))

    def _scores(self, X: Matrix, pick: bool) -> Array:
        require_finite(X)
        sources, d = (self.theta_, self.var_, self.class_prior_), X.shape[1]
        model = derived_from_values(self, f"dense {d}", sources, lambda: self._gaussians(d))
        if not isinstance(X, Csr):
            return (gaussian.most_probable if pick else gaussian.log_densities)(X, model)
        scores = self._derived("sparse", (model,), lambda: SparseGaussians(model)).log_densities(X)
        return scores.argmax(1) if pick else scores

    def _output_type(self, X: Matrix) -> Any:
        return np.promote_types(X.dtype, np.asarray(self.theta_).dtype)
