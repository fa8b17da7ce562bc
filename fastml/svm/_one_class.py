from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from fastml._api import params
from fastml._api.base import fits
from fastml._api.inputs import check_weights
from fastml._engines import svm
from fastml._kernels.rows import Array
from fastml.svm._kernel_machine import KernelMachine


class OneClassSVM(OutlierMixin, KernelMachine):
    """Novelty detection: a boundary around all but a share `nu` of the training rows.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable is given two batches of rows and returns the matrix of their kernel values.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The largest violation of the KKT conditions that may remain.
    nu : float, default=0.5
        At most this share of the rows ends outside, and at least this share supports the boundary.
    shrinking : bool, default=True
        Set aside rows that seem settled. Every row is checked again before the fit ends.
    cache_size : float, default=200
        Megabytes for kernel rows. Narrow dense data needs none.
    verbose : bool, default=False
        Print a line about the solution.
    max_iter : int, default=-1
        The most SMO steps; -1 is no limit.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        Rows of X.
    support_vectors_ : array of shape (n_SV, n_features)
        Empty for a precomputed or callable kernel.
    dual_coef_ : array of shape (1, n_SV)
    intercept_, n_support_ : ndarray of shape (1,)
    coef_ : array of shape (1, n_features)
        For the linear kernel only.
    n_iter_ : int
    fit_status_ : int
        0, or 1 if the fit ended with a warning before it converged.
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`.
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.svm import OneClassSVM
    >>> model = OneClassSVM(gamma=0.1).fit([[0], [0.4], [0.5], [0.6], [1]])
    >>> model.predict([[0.5], [9]])
    array([ 1, -1])
    """

    _rules = KernelMachine._rules | {"nu": params.real(0, 1, "(]")}
    _balanced = False

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X; y is ignored. Weight 0 drops a row."""
        X, n_rows = self._training_rows(X)
        weights = check_weights(sample_weight, n_rows)
        training = self._prepare(X, [np.flatnonzero(weights)])
        machine = svm.enclose(training.gram, weights, float(self.nu), self._settings())
        self._keep_one(training, machine)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Array:
        """Positive inside the boundary, and negative outside."""
        predictor, X, n_rows = self._query(X)
        return predictor.decide(X, n_rows)[:, 0]

    def score_samples(self, X: Any) -> Array:
        """The kernel expansion without its intercept; lower is more unusual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """1 inside the boundary, and -1 outside."""
        predictor, X, n_rows = self._query(X)
        return 1 - 2 * predictor.winners(X, n_rows)
