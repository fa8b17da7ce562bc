from typing import Any, ClassVar, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from fastml._api import params
from fastml._api.base import fits
from fastml._api.distributions import check_shaped
from fastml._api.inputs import check_weights
from fastml._api.scores import ClassifierMixin
from fastml._api.targets import check_labels
from fastml._api.wrapping import PROBABILISTIC, Wrapper
from fastml._kernels.rows import Array
from fastml.decision import _rules as rules
from fastml.decision._posteriors import (
    PRIORS,
    check_priors,
    label_order,
    log_posteriors,
    stated_priors,
    training_priors,
)


class _WrappedClassifier(ClassifierMixin, Wrapper):
    def _prepare(self, y: Array, sample_weight: Any) -> None:
        """Check the parameters against `classes_`, and keep what prediction needs."""
        raise NotImplementedError

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a copy of `estimator`. To keep a fitted one, wrap it in `FrozenEstimator`."""
        labels = check_labels(y, None)
        self._fit_estimator(X, labels, sample_weight, **fit_params)
        self.classes_ = np.asarray(self.estimator_.classes_)
        self._prepare(labels, sample_weight)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's posterior over `classes_`."""
        return self._posteriors(X)


class MinimumLossClassifier(_WrappedClassifier):
    """Predict the class with the least expected loss under another classifier's posteriors.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
    loss : array or pandas frame of shape (n_classes, n_classes), optional
        ``loss[k, j]`` is the cost of predicting class j when the truth is k: **rows are truths**.
        An array is in the order of `classes_`, which is sorted; a frame is read by its labels. By
        default, every error costs 1.

    Attributes
    ----------
    estimator_ : the fitted copy
    classes_ : ndarray of shape (n_classes,)
    loss_ : ndarray of shape (n_classes, n_classes)
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.decision import MinimumLossClassifier
    >>> from fastml.naive_bayes import BernoulliNB
    >>> model = MinimumLossClassifier(BernoulliNB(), loss=[[0, 1000], [1, 0]])
    >>> model.fit([[1], [0], [0], [0]], ["cancer"] + 3 * ["normal"]).predict([[0]]).tolist()
    ['cancer']
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "estimator": PROBABILISTIC,
        "loss": params.NONE | params.ARRAY_LIKE,
    }

    def __init__(self, estimator: Any, loss: Any = None) -> None:
        self.estimator = estimator
        self.loss = loss

    def _prepare(self, y: Array, sample_weight: Any) -> None:
        k = len(self.classes_)
        loss = check_shaped(1 - np.eye(k) if self.loss is None else self.loss, "loss", (k, k))
        if hasattr(self.loss, "iloc"):
            loss = loss[np.ix_(*(label_order(a, self.classes_, "loss") for a in self.loss.axes))]
        self.loss_ = loss.copy()

    def expected_loss(self, X: Any) -> Array:
        """Return the expected loss of predicting each class for each row."""
        posteriors = self._posteriors(X)
        return rules.expected_loss(posteriors, self._fitted_array("loss_", 2 * self.classes_.shape))

    def predict(self, X: Any) -> Array:
        """Return the class with the least expected loss; of equals, the first."""
        picks = self.expected_loss(X).argmin(1)
        return self.classes_.take(picks)


class RejectOptionClassifier(_WrappedClassifier):
    """Predict the likeliest class, or decline to where its posterior is below a threshold.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
    threshold : float, default=0.9
        It can be changed without a new fit.
    reject_label : str or number, optional
        What stands for no answer. By default "reject" among strings, and among numbers -1, or one
        below the least class if that is negative. `score` counts it as an error.

    Attributes
    ----------
    estimator_ : the fitted copy
    classes_ : ndarray of shape (n_classes,)
    reject_label_ : str or number
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.decision import RejectOptionClassifier
    >>> from fastml.naive_bayes import GaussianNB
    >>> model = RejectOptionClassifier(GaussianNB()).fit([[0], [2], [4], [6]], list("aabb"))
    >>> model.predict([[1], [3]]).tolist()
    ['a', 'reject']
    """

    _score_over_rows = "mean"
    _rules: ClassVar[dict[str, params.Rule]] = {
        "estimator": PROBABILISTIC,
        "threshold": rules.THRESHOLD,
        "reject_label": params.NONE | params.instance_of(str, float) | params.integer(),
    }

    def __init__(self, estimator: Any, threshold: float = 0.9, *, reject_label: Any = None) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.reject_label = reject_label

    def _prepare(self, y: Array, sample_weight: Any) -> None:
        label, classes = self.reject_label, self.classes_.tolist()
        if label is None:
            label = "reject" if isinstance(classes[0], str) else min(min(classes) - 1, -1)
        if label in classes:
            raise ValueError(f"reject_label must not be a class, but {label!r} is one.")
        self.reject_label_ = label

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class, or `reject_label_`."""
        picks = rules.reject(self._posteriors(X), self.threshold)
        answers = [*self.classes_.tolist(), self.reject_label_]
        mixed = isinstance(answers[0], str) != isinstance(answers[-1], str)
        return np.array(answers, object if mixed else None).take(picks)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of all rows that are answered, and answered rightly."""
        predicted = self.predict(X)
        right = predicted == check_labels(y, len(predicted))
        return float(np.average(right, weights=check_weights(sample_weight, len(right))))

    def error_coverage_curve(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[Array, Array, Array]:
        """Return the coverage, error and thresholds of `fastml.decision.error_coverage_curve`."""
        return rules.error_coverage_curve(
            y, self._posteriors(X), classes=self.classes_, sample_weight=sample_weight
        )


class PriorCorrectedClassifier(_WrappedClassifier):
    """Move another classifier's posteriors from the training priors to those met in use.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
    priors : array of shape (n_classes,) or dict by label, optional
        The classes' shares in use; by default equal.
    training_priors : array of shape (n_classes,) or dict by label, optional
        By default the estimator's own fitted priors, or else the classes' shares of the training
        weight, its `class_weight` included. A frozen estimator that keeps no priors needs them.

    Attributes
    ----------
    estimator_ : the fitted copy
    classes_, priors_, training_priors_ : ndarray of shape (n_classes,)
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.decision import PriorCorrectedClassifier
    >>> from fastml.naive_bayes import GaussianNB
    >>> model = PriorCorrectedClassifier(GaussianNB(), {"ill": 0.01, "well": 0.99})
    >>> model.fit([[0], [2], [4], [6]], ["ill", "ill", "well", "well"]).predict_proba([[3]])
    array([[0.01, 0.99]])
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "estimator": PROBABILISTIC,
        "priors": PRIORS,
        "training_priors": PRIORS,
    }

    def __init__(self, estimator: Any, priors: Any = None, *, training_priors: Any = None) -> None:
        self.estimator = estimator
        self.priors = priors
        self.training_priors = training_priors

    def _prepare(self, y: Array, sample_weight: Any) -> None:
        trained, priors = self.training_priors, self.priors
        if trained is None:
            if (
                isinstance(self.estimator, FrozenEstimator)
                and stated_priors(self.estimator) is None
            ):
                raise ValueError(
                    "Give training_priors: the frozen estimator does not keep the shares of the "
                    "classes that it was trained on, and those of y may differ."
                )
            trained = training_priors(self.estimator_, y, sample_weight)
        self.training_priors_ = check_priors(trained, self.classes_, "training_priors")
        if priors is None:
            priors = (self.training_priors_ > 0) / np.count_nonzero(self.training_priors_)
        self.priors_ = check_priors(priors, self.classes_, "priors")

    def predict_proba(self, X: Any) -> Array:
        """Return each row's posterior under `priors_`."""
        self._require_fitted()
        logs = log_posteriors(self.estimator_, X)
        return rules.reweigh([logs], [self.training_priors_], self.priors_)

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class under `priors_`."""
        picks = self.predict_proba(X).argmax(1)
        return self.classes_.take(picks)
