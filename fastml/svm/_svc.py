from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastml._api import params
from fastml._api.base import fits
from fastml._api.inputs import check_weights
from fastml._api.scores import ClassifierMixin
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_labels, class_weights, encode_labels
from fastml._engines import svm
from fastml._engines.platt import couple
from fastml._kernels.rows import Array
from fastml.svm._kernel_machine import PENALTY, KernelMachine, Training


def _wants_probability(model: "SVC") -> bool:
    # "deprecated" is scikit-learn's default, which arrives with its get_params().
    return bool(model.probability) and model.probability != "deprecated"


def _offers_probability(model: "SVC") -> bool:
    if not _wants_probability(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, KernelMachine):
    """A support vector classifier; one-vs-one for more than two classes.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on margin violations, and so the bound on each dual coefficient.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable is given two batches of rows and returns the matrix of their kernel values.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Set aside rows that seem settled. Every row is checked again before the fit ends.
    probability : bool, default=False
        Fit Platt's sigmoid to five-fold cross-validated decisions, for `predict_proba`.
        `predict` then returns the most probable class.
    tol : float, default=1e-3
        The largest violation of the KKT conditions that may remain.
    cache_size : float, default=200
        Megabytes for kernel rows. Narrow dense data needs none.
    class_weight : dict, "balanced" or None
        A factor on C for each class.
    verbose : bool, default=False
        Print a line for each pair of classes.
    max_iter : int, default=-1
        The most SMO steps for one pair of classes; -1 is no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One column for each class, or for each pair.
    break_ties : bool, default=False
        Settle tied votes by `decision_function`, not in favour of the first class.
    random_state : int, RandomState or None
        Draws the folds for `probability`.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        Rows of X, ordered by class.
    support_vectors_ : array of shape (n_SV, n_features)
        Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : array of shape (n_classes - 1, n_SV)
        A vector's coefficients against each other class, in order.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
    coef_ : array of shape (n_pairs, n_features)
        For the linear kernel only.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The sigmoids' slopes and shifts; empty without `probability`.
    fit_status_ : int
        0, or 1 if the fit ended with a warning before it converged.
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastml.svm import SVC
    >>> model = SVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"])
    >>> model.predict([[0.9, 0.8], [0.1, 0.9]]).tolist()
    ['same', 'other']
    """

    _rules = KernelMachine._rules | {
        "C": PENALTY,
        "probability": params.Rule(
            (params.BOOLEAN | params.one_of("deprecated")).allows, params.BOOLEAN.description
        ),
        "class_weight": params.CLASS_WEIGHT,
        "decision_function_shape": params.one_of("ovr", "ovo"),
        "break_ties": params.BOOLEAN,
        "random_state": params.RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X. A row's weight multiplies C; weight 0 drops the row."""
        X, n_rows = self._training_rows(X)
        labels, weights = check_labels(y, n_rows), check_weights(sample_weight, n_rows)
        rows, (classes, codes) = np.flatnonzero(weights), encode_labels(labels)
        present = np.bincount(codes[rows], minlength=len(classes)) > 0
        self.classes_, codes = classes[present], (np.cumsum(present) - 1)[codes]
        if (n_classes := len(self.classes_)) < 2:
            raise ValueError(
                "The number of classes has to be greater than one, but the rows of y with "
                "positive weight hold 1 class."
            )
        self.class_weight_ = class_weights(
            self.class_weight, self.classes_, codes[rows], np.ones(len(rows))
        )
        bounds = weights * self.class_weight_[codes]
        bounds[bounds > 0] *= self.C
        calibration = None
        if _wants_probability(self):
            calibration = svm.deal_folds(codes, rows, as_random_state(self.random_state)), weights
        training = self._prepare(X, svm.class_groups(codes, rows, n_classes))
        machines = svm.classify(
            training.gram, codes, n_classes, bounds, self._settings(), calibration
        )
        self._report(machines)
        self._keep_pairs(training, codes, machines)
        return self

    def _keep_pairs(self, training: Training, codes: Array, machines: list[svm.Machine]) -> None:
        n_classes, used = len(self.classes_), np.zeros(len(codes), bool)
        for machine in machines:
            used[machine.support] = True
        ordered = np.concatenate(training.gram.groups)
        support, column = ordered[used[ordered]], np.empty(len(codes), np.intp)
        column[support] = np.arange(len(support))
        coefficients = np.zeros((n_classes - 1, len(support)))
        for (first, second), machine in zip(
            combinations(range(n_classes), 2), machines, strict=True
        ):
            against = np.where(machine.beta > 0, second - 1, first)
            coefficients[against, column[machine.support]] = machine.beta
        intercepts = np.array([machine.intercept for machine in machines])
        sign = -1 if n_classes == 2 else 1  # a lone decision is positive for the second class
        counts = np.bincount(codes[support], minlength=n_classes)
        self._keep(training, support, counts, sign * coefficients, sign * intercepts)
        self.n_iter_ = np.array([machine.n_iter for machine in machines])
        sigmoids = [machine.sigmoid for machine in machines if machine.sigmoid]
        self.probA_, self.probB_ = np.reshape(sigmoids, (-1, 2)).T.copy()

    def _n_classes(self) -> int:
        return len(self.classes_)

    def decision_function(self, X: Any) -> Array:
        """Signed distances from the boundaries, in units of the margin.

        Two classes give shape (n_samples,), positive for the second. More give a column for each
        pair, positive for its first class; or with "ovr", each class's votes and a tie-breaker.
        """
        predictor, X, n_rows = self._query(X)
        if len(self.classes_) == 2:
            return predictor.decide(X, n_rows)[:, 0]
        if self.decision_function_shape == "ovo":
            return predictor.decide(X, n_rows)
        return predictor.decide(X, n_rows, predictor.expansion.one_vs_rest)

    def predict(self, X: Any) -> Array:
        """The class with the most votes or, with `probability`, the most probable one."""
        self._require_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if _wants_probability(self) and len(self.probA_):
            codes = self.predict_proba(X).argmax(axis=1)
        elif self.break_ties and len(self.classes_) > 2:
            codes = self.decision_function(X).argmax(axis=1)
        else:
            predictor, X, n_rows = self._query(X)
            codes = predictor.winners(X, n_rows)
            codes = 1 - codes if len(self.classes_) == 2 else codes
        return self.classes_.take(codes)

    @available_if(_offers_probability)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        predictor, X, n_rows = self._query(X)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        n_classes, shape = len(self.classes_), predictor.expansion.intercepts.shape
        slopes = self._fitted_array("probA_", shape) * (-1 if n_classes == 2 else 1)
        shifts = self._fitted_array("probB_", shape)
        return predictor.decide(X, n_rows, lambda values: couple(values, slopes, shifts, n_classes))

    @available_if(_offers_probability)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))
