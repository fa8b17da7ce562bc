"""Ridge regression whose penalty and noise level maximise the evidence."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._api.base import fits
from fastml._api.inputs import check_X
from fastml._api.moments import optional_weights
from fastml._api.params import BOOLEAN, NONE, POSITIVE, VERBOSE, Rule, integer, real
from fastml._api.targets import check_targets
from fastml._engines.centred import Design
from fastml._engines.chunks import stack_chunks
from fastml._engines.memory import require_memory
from fastml._engines.ridge_spectrum import GammaPriors, full_basis, maximise_evidence, spectrum
from fastml._kernels.rows import Array
from fastml.linear_model._least_squares_base import LeastSquaresModel


class BayesianRidge(LeastSquaresModel):
    """Bayesian linear regression with a spherical normal prior on the coefficients.

    `coef_` is the posterior's mean and mode: `Ridge`'s coefficients for ``lambda_ / alpha_``.

    Parameters
    ----------
    max_iter : int, default=300
        The most updates of the two precisions.
    tol : float, default=1e-3
        Stop once an update moves the coefficients by less, summed over their absolute changes.
    alpha_1, alpha_2 : float, default=1e-6
        Shape and rate of the gamma prior on the precision of the noise.
    lambda_1, lambda_2 : float, default=1e-6
        Shape and rate of the gamma prior on the precision of the coefficients.
    alpha_init, lambda_init : float, default=None
        Starting precisions; None is one over the variance of y, and one.
    compute_score : bool, default=False
        Keep the log evidence of each iteration in `scores_`.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which has no prior.
    copy_X : bool, default=True
        Accepted for compatibility: X is neither copied nor changed.
    verbose : bool, default=False
        Print when the iteration converges.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    sigma_ : ndarray of shape (n_features, n_features)
        The posterior covariance of the coefficients.
    alpha_, lambda_ : float
        The precisions of the noise and of the coefficients.
    scores_ : ndarray of shape (n_iter_ + 1,)
        With `compute_score`; else empty.
    n_iter_ : int
    X_offset_, X_scale_ : ndarray of shape (n_features,)
        What centring took from the columns, and ones.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import BayesianRidge
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0, 1.1, 1.9, 3])
    >>> mean, std = model.predict([[1.5]], return_std=True)
    >>> mean.round(2), std.round(2)
    (array([1.5]), array([0.08]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "max_iter": integer(1),
        "tol": POSITIVE,
        **dict.fromkeys(("alpha_1", "alpha_2", "lambda_1", "lambda_2"), real(0)),
        **dict.fromkeys(("alpha_init", "lambda_init"), NONE | real(0)),
        **dict.fromkeys(("compute_score", "fit_intercept", "copy_X"), BOOLEAN),
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.alpha_1 = alpha_1
        self.alpha_2 = alpha_2
        self.lambda_1 = lambda_1
        self.lambda_2 = lambda_2
        self.alpha_init = alpha_init
        self.lambda_init = lambda_init
        self.compute_score = compute_score
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit dense or sparse X to one target. A weight counts as that many rows."""
        X = check_X(self, X, reset=True, finite=False, keep_fortran=True)
        (n_rows, d), y = X.shape, check_targets(y, X.shape[0])
        require_memory(3 * 8 * d**2, f"The posterior covariance of {d} coefficients")
        problem = self._pose(X, y, optional_weights(sample_weight, n_rows))
        found, variance = spectrum(problem), problem.moments.variance[d]
        start = (
            1 / (variance or 1.0) if self.alpha_init is None else self.alpha_init,
            1.0 if self.lambda_init is None else self.lambda_init,
        )
        posterior = maximise_evidence(
            found, full_basis(problem, found), problem.moments.weight[0],
            GammaPriors(self.alpha_1, self.alpha_2, self.lambda_1, self.lambda_2), start, self.tol,
            self.max_iter,
        )  # fmt: skip
        self._keep(problem, posterior.mean[:, None], flat=True)
        self.sigma_ = posterior.covariance.astype(X.dtype, copy=False)
        self.alpha_, self.lambda_ = posterior.noise_precision, posterior.coef_precision
        self.n_iter_ = len(posterior.log_evidence) - 1
        self.scores_ = np.array(posterior.log_evidence if self.compute_score else [])
        self.X_offset_, self.X_scale_ = problem.means[0].astype(X.dtype), np.ones(d, X.dtype)
        if self.verbose and posterior.converged:
            print(f"Converged after {self.n_iter_} iterations.")
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, with `return_std`, its standard deviation, noise included."""
        mean = super().predict(X)
        if not return_std:
            return mean
        X = check_X(self, X, reset=False, finite=False, keep_fortran=True)
        d = X.shape[1]
        sigma = self._fitted_array("sigma_", (d, d))
        design = Design(X, None, self._fitted_array("X_offset_", (d,), np.float64))

        def spread(rows: slice) -> Array:
            Z = design.rows(rows)
            return np.sqrt(np.maximum(np.einsum("ij,ij->i", Z @ sigma, Z), 0) + 1 / self.alpha_)

        return mean, stack_chunks(spread, X.shape, np.empty_like(mean), d)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
