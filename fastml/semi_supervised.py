"""Learning from rows with and without labels."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.metaestimators import available_if

from fastml._api import params
from fastml._api.base import fits
from fastml._api.inputs import check_matrix, check_weights
from fastml._api.scores import ClassifierMixin
from fastml._api.targets import check_labels
from fastml._api.wrapping import PROBABILISTIC, Wrapper
from fastml._engines.matrix import to_scipy
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress
from fastml.model_selection._folds import take

__all__ = ["SelfTrainingClassifier"]

UNLABELLED = -1


def _wrapped_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


def _indexable(X: Any) -> Any:
    """X in a form that rows can be taken from. Its values are the wrapped model's to judge."""
    if sp.issparse(X):
        return to_scipy(check_matrix(X, finite=False))
    return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)


class SelfTrainingClassifier(ClassifierMixin, Wrapper):
    """Refit a classifier on its own most confident predictions for the rows labelled -1.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
    threshold : float, default=0.75
        With ``criterion="threshold"``, rows more probable than this get a pseudo-label.
    criterion : {"threshold", "k_best"}, default="threshold"
    k_best : int, default=10
        With ``criterion="k_best"``, so many rows get one in each round; of equals, the first.
    max_iter : int or None, default=10
    verbose : bool, default=False

    Attributes
    ----------
    estimator_ : classifier
    classes_ : ndarray
    transduction_ : ndarray of shape (n_samples,)
        The labels of the last fit, with -1 where a row never got one.
    labeled_iter_ : ndarray of shape (n_samples,)
        The round in which each row got its label: 0 if given, -1 if never.
    n_iter_ : int
    termination_condition_ : {"max_iter", "no_change", "all_labeled"}
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> from fastml.semi_supervised import SelfTrainingClassifier
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, -1, -1, 1, 1]
    >>> SelfTrainingClassifier(GaussianNB()).fit(X, y).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "estimator": params.has_methods("fit"),
        "threshold": params.real(0, 1, "[)"),
        "criterion": params.one_of("threshold", "k_best"),
        "k_best": params.integer(1),
        "max_iter": params.NONE | params.integer(0),
        "verbose": params.VERBOSE,
    }

    def __init__(
        self,
        estimator: Any = None,
        threshold: float = 0.75,
        criterion: str = "threshold",
        k_best: int = 10,
        max_iter: int | None = 10,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.criterion = criterion
        self.k_best = k_best
        self.max_iter = max_iter
        self.verbose = verbose

    def _fit_labelled(self, X: Any, weights: Array | None) -> None:
        rows = np.flatnonzero(self.labeled_iter_ >= 0)
        some = X if len(rows) == len(self.labeled_iter_) else take(X, rows)
        self._fit_estimator(
            some, self.transduction_[rows], None if weights is None else weights[rows]
        )

    def _confident(self, confidence: Array) -> Array:
        if self.criterion == "threshold":
            return np.flatnonzero(confidence > self.threshold)
        return np.argsort(-confidence, kind="stable")[: self.k_best]

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on y, in which -1 marks a row without a label. String labels need dtype object."""
        X = _indexable(X)
        labels = check_labels(y, X.shape[0] if hasattr(X, "shape") else len(X))
        if labels.dtype.kind in "US":
            if isinstance(y, list | tuple):
                labels = np.array(y, object)
            if (labels == str(UNLABELLED)).any():
                raise ValueError("y holds the string '-1'. Use dtype object, and the number -1.")
        weights = None if sample_weight is None else check_weights(sample_weight, len(labels))
        self.transduction_, self.n_iter_ = labels.copy(), 0
        self.labeled_iter_ = np.where(labels == UNLABELLED, -1, 0)
        if len(labels) and self.labeled_iter_.all():
            raise ValueError("y holds no labelled row to start from.")
        if not self.labeled_iter_.any():
            warnings.warn("y contains no unlabeled samples", UserWarning, stacklevel=3)
        if self.criterion == "k_best" and self.k_best > np.count_nonzero(self.labeled_iter_):
            message = "k_best exceeds the number of unlabelled rows, so one round labels them all."
            warnings.warn(message, UserWarning, stacklevel=3)
        self._fit_labelled(X, weights)
        if self.labeled_iter_.any():  # a stack of models may gain its methods only in the fit
            PROBABILISTIC.check("estimator", self.estimator_, type(self).__name__)
        self.termination_condition_ = "all_labeled"
        with Progress("Self-training", self.max_iter, "round") as progress:
            while len(open_rows := np.flatnonzero(self.labeled_iter_ < 0)):
                if self.n_iter_ == self.max_iter:
                    self.termination_condition_ = "max_iter"
                    break
                self.n_iter_ += 1
                posteriors = self._posteriors(take(X, open_rows))
                chosen = self._confident(posteriors.max(1))
                if not len(chosen):
                    self.termination_condition_ = "no_change"
                    break
                self.transduction_[open_rows[chosen]] = self.estimator_.classes_[
                    posteriors[chosen].argmax(1)
                ]
                self.labeled_iter_[open_rows[chosen]] = self.n_iter_
                self._fit_labelled(X, weights)
                progress.advance(unlabelled=len(open_rows) - len(chosen))
                if self.verbose:
                    print(f"End of iteration {self.n_iter_}, added {len(chosen)} new labels.")
        self.classes_ = self.estimator_.classes_
        return self

    def predict(self, X: Any) -> Array:
        """Call `predict` of `estimator_`."""
        self._require_fitted()
        return self.estimator_.predict(X)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Call `predict_proba` of `estimator_`."""
        return self._posteriors(X)

    @available_if(_wrapped_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Array:
        """Call `predict_log_proba` of `estimator_`."""
        self._require_fitted()
        return self.estimator_.predict_log_proba(X)

    @available_if(_wrapped_has("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Call `decision_function` of `estimator_`."""
        self._require_fitted()
        return self.estimator_.decision_function(X)
