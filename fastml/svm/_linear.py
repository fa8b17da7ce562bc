from typing import Any, Self

import numpy as np

from fastml._api import params
from fastml._api.base import fits
from fastml._api.convex import classes_and_weights, naming_bad_values, warn_unconverged
from fastml._api.inputs import check_weights, check_X
from fastml._api.linear import LinearClassifier, LinearModel, LinearRegressor, Sparsifiable
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_targets
from fastml._engines.dual_descent import crammer_singer
from fastml._engines.linear_svm import fit_linear_svm
from fastml._engines.quasi_newton import Solution, Stopping
from fastml._kernels.losses import named_loss
from fastml._kernels.rows import Array


class _LinearMachine(LinearModel):
    _rules = {  # noqa: RUF012
        "dual": params.BOOLEAN | params.one_of("auto"),
        "tol": params.POSITIVE,
        "C": params.POSITIVE,
        "fit_intercept": params.BOOLEAN,
        "intercept_scaling": params.POSITIVE,
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
        "max_iter": params.integer(0),
    }

    def _settings(self) -> tuple[float, Stopping, int]:
        """The height of the intercept's column, when to stop, and a seed."""
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        seed = self.random_state
        if not isinstance(seed, int):
            seed = as_random_state(seed).randint(2**31)
        return bias, Stopping(float(self.tol), self.max_iter), int(seed)

    def _keep(self, found: Solution, theta: Array, dtype: Any) -> None:
        if self.verbose:
            print(f"{'Converged' if found.converged else 'Stopped'} at iteration {found.n_iter}.")
        if not found.converged:
            warn_unconverged(type(self).__name__, self.max_iter)
        self.coef_, self.n_iter_ = theta[:-1].T.astype(dtype, order="C"), int(found.n_iter)
        self.intercept_ = np.atleast_1d(theta[-1]).astype(dtype) if self.fit_intercept else 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearSVC(LinearClassifier, Sparsifiable, _LinearMachine):
    """A linear support vector classifier: minimises ``penalty(w) + C * sum(loss)``.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        ``|w|² / 2`` or ``|w|₁``. "l1" needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        How far a row falls short of its margin, squared or not.
    dual : "auto" or bool, default="auto"
        Left to fastml.
    tol : float, default=1e-4
        The accuracy at which the solver stops.
    C : float, default=1.0
        Smaller values regularise more.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Each class against the rest, or one joint hinge, which replaces `loss` and `penalty`.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    intercept_scaling : float, default=1
        The intercept is penalised like the coefficient of a constant column of this height.
    class_weight : dict, "balanced" or None
        Factors on C. With more than two classes and "ovr", a class's factor applies only in its
        own problem.
    verbose : int, default=0
        Print how the fit ended.
    random_state : int, RandomState or None
        Orders the rows where the dual is solved. It matters only within the tolerance.
    max_iter : int, default=1000
        The most steps of a primal solver, or passes of the dual one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,); 0.0 without `fit_intercept`
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> LinearSVC().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).decision_function([[1]]).round(3)
    array([0.8])
    """

    _rules = _LinearMachine._rules | {
        "penalty": params.one_of("l1", "l2"),
        "loss": params.one_of("hinge", "squared_hinge"),
        "multi_class": params.one_of("ovr", "crammer_singer"),
        "class_weight": params.CLASS_WEIGHT,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse."""
        joint, l1 = self.multi_class == "crammer_singer", self.penalty == "l1"
        if l1 and self.loss == "hinge" and not joint:
            raise ValueError("The combination of penalty='l1' and loss='hinge' is not supported.")
        X = check_X(self, X, reset=True, finite=False)
        self.classes_, codes, weights, factors = classes_and_weights(
            y, X.shape[0], sample_weight, self.class_weight
        )
        n_classes, (bias, stopping, seed) = len(self.classes_), self._settings()
        rest, own = weights * float(self.C), weights * (self.C * factors)[codes]

        def one_against_rest(k: int) -> tuple[Array, Array]:
            if n_classes == 2:
                return 2.0 * codes - 1, own
            return 2.0 * (codes == k) - 1, np.where(codes == k, own, rest)

        with naming_bad_values(X):
            if joint:
                found = crammer_singer(X, codes, n_classes, own, bias, stopping, seed)
            else:
                loss, count = named_loss(self.loss), 1 if n_classes == 2 else n_classes
                found = fit_linear_svm(X, loss, one_against_rest, count, bias, l1, stopping, seed)
        self._keep(
            found, np.diff(found.theta) if joint and n_classes == 2 else found.theta, X.dtype
        )
        return self


class LinearSVR(LinearRegressor, _LinearMachine):
    """Linear support vector regression: minimises ``|w|² / 2 + C * sum(loss)``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The error beyond `epsilon`, or its square.
    tol, C, fit_intercept, intercept_scaling, dual, verbose, random_state, max_iter
        As in `LinearSVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,); 0.0 without `fit_intercept`
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.svm import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [0, 2, 40, 6, 8]).coef_.round(2)
    array([2.])
    """

    _rules = _LinearMachine._rules | {
        "epsilon": params.real(0),
        "loss": params.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse."""
        X = check_X(self, X, reset=True, finite=False)
        y, weights = check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        loss, (bias, stopping, seed) = named_loss(self.loss, self.epsilon), self._settings()
        with naming_bad_values(X):
            costs = weights * float(self.C)
            found = fit_linear_svm(X, loss, lambda _: (y, costs), 1, bias, False, stopping, seed)
        self._keep(found, found.theta[:, 0], X.dtype)
        return self
