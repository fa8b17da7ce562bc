from typing import Any, Self

import numpy as np
from scipy.special import log_expit
from sklearn.utils.metaestimators import available_if

from fastml._api import params, targets
from fastml._api.base import fits
from fastml._api.inputs import check_X
from fastml._api.linear import LinearClassifier, LinearRegressor
from fastml._engines import softmax
from fastml._engines.sgd_order import Samples
from fastml._kernels.rows import Array
from fastml.linear_model._sgd_base import REGRESSION_LOSSES, BaseSGD, samples

_PROBABILISTIC_LOSSES = ("log_loss", "softmax", "modified_huber")


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in _PROBABILISTIC_LOSSES:
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(LinearClassifier, BaseSGD):
    """A linear classifier trained by stochastic gradient descent, all classes in one pass.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "squared_hinge", "perceptron", "log_loss", "modified_huber" or a loss of
        `SGDRegressor`, each class against the rest; or "softmax", for multinomial logistic
        regression.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        The penalty on the coefficients.
    alpha : float, default=1e-4
        The strength of the penalty. It also sets the "optimal" learning rate.
    l1_ratio : float, default=0.15
        The share of L1 in "elasticnet".
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : float or None, default=1e-3
        An epoch that gains less than this over the best so far counts as no change.
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    verbose : int, default=0
        Print the objective after each epoch.
    epsilon : float, default=0.1
        The threshold of "huber" and of the epsilon-insensitive losses.
    n_jobs : int or None, default=None
        A limit on the threads, which share the classes. None leaves it to `fastml.set_config`.
    random_state : int, RandomState or None
        Seeds the order of the rows and the validation split.
    learning_rate : str, default="optimal"
        At step t, "constant" is `eta0`, "optimal" is ``1 / (alpha * (t + t0))``, and "invscaling"
        is ``eta0 / t**power_t``. "adaptive" divides `eta0` by 5 whenever progress stalls. "pa1"
        and "pa2" are the passive-aggressive rules, with `eta0` as their C.
    eta0 : float, default=0.01
        The first learning rate of every schedule but "optimal".
    power_t : float, default=0.5
        The exponent of "invscaling".
    early_stopping : bool, default=False
        Judge progress by the score on held-out rows, instead of by the objective.
    validation_fraction : float, default=0.1
        The share of rows held out, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=5
        Stop after this many epochs in a row with no change.
    class_weight : dict, "balanced" or None, default=None
        Factors on the rows' weights; against the rest, only on each class's own rows.
    warm_start : bool, default=False
        Let `fit` start from the present coefficients.
    average : bool or int, default=False
        Return the mean of all iterates, or of those from this step on.
    batch_size : int or None, default=1
        The rows whose mean gradient makes one step. None takes all: full gradient descent.
    max_norm : float or None, default=None
        After each step, project each output's coefficients onto the ball of this Euclidean radius.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the number of steps so far.
    loss_curve_ : list of float
        The mean penalised loss met during each epoch of the last call, summed over the classes.
    validation_scores_ : list of float or None
        With `early_stopping`, the held-out score after each epoch.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import SGDClassifier
    >>> X, y = [[-2, 0], [2, 0], [0, 3]], ["west", "east", "north"]
    >>> SGDClassifier("softmax", random_state=0).fit(X, y).predict([[3, 0]])
    array(['east'], dtype='<U5')
    """

    _rules = BaseSGD._rules | {
        "loss": params.one_of(
            "hinge", "squared_hinge", "perceptron", *_PROBABILISTIC_LOSSES, *REGRESSION_LOSSES
        ),
        "n_jobs": params.N_JOBS,
        "class_weight": params.CLASS_WEIGHT,
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        max_norm: float | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size
        self.max_norm = max_norm

    def _n_outputs(self) -> int:
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _weighted(self, data: Samples, n_outputs: int) -> tuple[Samples, Array, Array]:
        labels, ones = np.ones(1) if n_outputs == 1 else np.arange(n_outputs), np.ones(n_outputs)
        if self.class_weight is None:
            return data, labels, ones
        codes = data.targets[data.rows].astype(np.intp)
        weights = data.weights[data.rows] if len(data.weights) else np.ones(len(codes))
        # "balanced" counts rows and not their weights, as scikit-learn's SGD does.
        factors = targets.class_weights(self.class_weight, self.classes_, codes, np.sign(weights))
        if n_outputs > 1 and self.loss != "softmax":
            return data, labels, factors
        combined = np.zeros(len(data.targets))
        combined[data.rows] = weights * factors[codes]
        return samples(data.X, data.targets, combined, "class_weight"), labels, ones

    @fits
    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None,
        sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:  # fmt: skip
        """Learn from dense or sparse X. With `early_stopping`, `X_val` replaces the split."""
        X, held = check_X(self, X, reset=True, finite=False), None
        self.classes_, codes = targets.encode_labels(targets.check_labels(y, X.shape[0]))
        if self._wants_validation(X_val, y_val, sample_weight_val):
            X_val = check_X(self, X_val, reset=False, name="X_val")
            labels = targets.check_labels(y_val, X_val.shape[0], name="y_val")
            held_codes = targets.codes_in(self.classes_, labels, "y_val")
            held = samples(X_val, held_codes, sample_weight_val, "sample_weight_val")
        data = samples(X, codes, sample_weight)
        self._fit(data, self._n_outputs(), coef_init, intercept_init, held)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows. The first call needs all the `classes`."""
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only a part "
                "of y. Pass a dict, for example from sklearn.utils.compute_class_weight."
            )
        X = check_X(self, X, reset=not hasattr(self, "n_features_in_"), finite=False)
        self.classes_ = targets.partial_fit_classes(self, classes)
        codes = targets.codes_in(self.classes_, targets.check_labels(y, X.shape[0]))
        self._partial_fit(samples(X, codes, sample_weight), self._n_outputs())
        return self

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, for the losses "log_loss", "softmax" and "modified_huber"."""
        scores = self.decision_function(X)
        if self.loss == "modified_huber":
            own = (np.clip(scores, -1, 1) + 1) / 2
            if scores.ndim == 1:
                return np.column_stack([1 - own, own])
            own[~own.any(axis=1)] = 1
            return own / own.sum(axis=1, keepdims=True)
        with self._threads():
            if scores.ndim == 1:
                return softmax.two_class_probabilities(scores)
            if self.loss == "softmax":
                return softmax.softmax(scores)
            own = softmax.sigmoid(scores)
            totals = np.einsum("ik->i", own)
            # Where every sigmoid is about to underflow, it equals the exponential.
            if (faint := totals < 1e-20).any():
                own[faint], totals[faint] = softmax.softmax(scores[faint]), 1
            own /= totals[:, None]
            return own

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        if self.loss == "modified_huber":
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X))
        scores = self.decision_function(X)
        with self._threads():
            if scores.ndim == 1:
                return softmax.two_class_log_probabilities(scores)
            return softmax.log_softmax(scores if self.loss == "softmax" else log_expit(scores))


class SGDRegressor(LinearRegressor, BaseSGD):
    """A linear regressor trained by stochastic gradient descent. No step overshoots its target.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        The penalty on the coefficients.
    alpha : float, default=1e-4
        The strength of the penalty. It also sets the "optimal" learning rate.
    l1_ratio : float, default=0.15
        The share of L1 in "elasticnet".
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : float or None, default=1e-3
        An epoch that gains less than this over the best so far counts as no change.
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    verbose : int, default=0
        Print the objective after each epoch.
    epsilon : float, default=0.1
        The threshold of "huber" and of the epsilon-insensitive losses.
    random_state : int, RandomState or None
        Seeds the order of the rows and the validation split.
    learning_rate : str, default="invscaling"
        At step t, "constant" is `eta0`, "optimal" is ``1 / (alpha * (t + t0))``, and "invscaling"
        is ``eta0 / t**power_t``. "adaptive" divides `eta0` by 5 whenever progress stalls. "pa1"
        and "pa2" are the passive-aggressive rules, with `eta0` as their C.
    eta0 : float, default=0.01
        The first learning rate of every schedule but "optimal".
    power_t : float, default=0.25
        The exponent of "invscaling".
    early_stopping : bool, default=False
        Judge progress by the score on held-out rows, instead of by the objective.
    validation_fraction : float, default=0.1
        The share of rows held out, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=5
        Stop after this many epochs in a row with no change.
    warm_start : bool, default=False
        Let `fit` start from the present coefficients.
    average : bool or int, default=False
        Return the mean of all iterates, or of those from this step on.
    batch_size : int or None, default=1
        The rows whose mean gradient makes one step. None takes all: full gradient descent.
    max_norm : float or None, default=None
        After each step, project each output's coefficients onto the ball of this Euclidean radius.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the number of steps so far.
    loss_curve_ : list of float
        The mean penalised loss met during each epoch of the last call.
    validation_scores_ : list of float or None
        With `early_stopping`, the held-out score after each epoch.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.linear_model import SGDRegressor
    >>> X, y = [[1000, 0], [0, 2000], [500, 500]], [2000, 6000, 2500]
    >>> SGDRegressor(random_state=0).fit(X, y).coef_.round(2)
    array([2., 3.])
    """

    _rules = BaseSGD._rules | {"loss": params.one_of(*REGRESSION_LOSSES)}

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        max_norm: float | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.batch_size = batch_size
        self.max_norm = max_norm

    @fits
    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None,
        sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:  # fmt: skip
        """Learn from dense or sparse X. With `early_stopping`, `X_val` replaces the split."""
        X, held = check_X(self, X, reset=True, finite=False), None
        data = samples(X, targets.check_targets(y, X.shape[0]), sample_weight)
        if self._wants_validation(X_val, y_val, sample_weight_val):
            X_val = check_X(self, X_val, reset=False, name="X_val")
            y_val = targets.check_targets(y_val, X_val.shape[0], name="y_val")
            held = samples(X_val, y_val, sample_weight_val, "sample_weight_val")
        self._fit(data, 1, coef_init, intercept_init, held)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows."""
        X = check_X(self, X, reset=not hasattr(self, "n_features_in_"), finite=False)
        self._partial_fit(samples(X, targets.check_targets(y, X.shape[0]), sample_weight), 1)
        return self
