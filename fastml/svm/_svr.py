from typing import Any, Self

import numpy as np

from fastml._api import params
from fastml._api.base import fits
from fastml._api.inputs import check_weights
from fastml._api.scores import RegressorMixin
from fastml._api.targets import check_targets
from fastml._engines import svm
from fastml._kernels.rows import Array
from fastml.svm._kernel_machine import PENALTY, KernelMachine


class SVR(RegressorMixin, KernelMachine):
    """Support vector regression, which ignores errors up to `epsilon`.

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
        The largest violation of the KKT conditions that may remain, in the units of y.
    C : float, default=1.0
        The penalty on errors, and so the bound on each dual coefficient.
    epsilon : float, default=0.1
        Half the width of the tube in which errors cost nothing.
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
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.svm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[4]]).round(2)
    array([9.])
    """

    _rules = KernelMachine._rules | {"C": PENALTY, "epsilon": params.real(0)}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X. A row's weight multiplies C; weight 0 drops the row."""
        X, n_rows = self._training_rows(X)
        targets, weights = check_targets(y, n_rows), check_weights(sample_weight, n_rows)
        training = self._prepare(X, [np.flatnonzero(weights)])
        machine = svm.regress(
            training.gram, targets, weights, float(self.C), float(self.epsilon), self._settings()
        )
        self._keep_one(training, machine)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted function at each row."""
        predictor, X, n_rows = self._query(X)
        return predictor.decide(X, n_rows)[:, 0]
