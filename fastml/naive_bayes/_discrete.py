from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from fastml._api import params
from fastml._engines.naive_bayes import (
    Counts,
    Encode,
    Linear,
    binarised,
    linear_form,
    linear_scores,
    log_complements,
    log_shares,
)
from fastml._kernels.rows import Array, Matrix
from fastml.naive_bayes._counting import CountingNB


class _WordCountNB(CountingNB):
    """A model whose coefficients are `feature_log_prob_` itself."""

    def _form(self, d: int) -> Linear:
        tables = self._log_priors(), self._log_probabilities(d)
        return linear_form(lambda logs: (logs, np.zeros(len(logs))), *tables)

    def _scores(self, X: Matrix, pick: bool) -> Array:
        # Read in place, a large vocabulary costs a short document nothing. A log of 0 needs more.
        form = Linear(self._log_probabilities(X.shape[1]), self._log_priors().copy())
        result, finite = linear_scores(X, form, None, pick)
        return result if finite else super()._scores(X, pick)


class MultinomialNB(_WordCountNB):
    """Naive Bayes for counts, such as those of words.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If false, `alpha` is raised to 1e-10.
    fit_prior : bool, default=True
        If false, the classes are equally likely.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, in place of their shares of the training weight.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.naive_bayes import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [0, 3]], [0, 1]).predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    def _adopt(self, statistics: Counts, dtype: Any) -> None:
        self._adopt_priors(statistics.classes)
        self.feature_count_ = statistics.features
        self.feature_log_prob_ = log_shares(statistics.features, self._alpha())


class ComplementNB(_WordCountNB):
    """Naive Bayes from the counts of all other classes (Rennie and others), for skewed classes.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If false, `alpha` is raised to 1e-10.
    fit_prior : bool, default=True
        If false, the classes are equally likely.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, in place of their shares of the training weight.
        Priors count only where there is a single class.
    norm : bool, default=False
        Scale each class's weights to sum to 1.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    feature_all_ : ndarray of shape (n_features,)
        The counts of all classes together.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.naive_bayes import ComplementNB
    >>> ComplementNB().fit([[3, 0], [0, 3]], [0, 1]).predict([[1, 2]])
    array([1])
    """

    _rules = CountingNB._rules | {"norm": params.BOOLEAN}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.norm = norm

    def _adopt(self, statistics: Counts, dtype: Any) -> None:
        self._adopt_priors(statistics.classes)
        self.feature_count_, self.feature_all_ = statistics.features, statistics.features.sum(0)
        logs = log_shares(self.feature_all_ - statistics.features, self._alpha())
        # Without smoothing, a word that no other class has would have an infinite weight.
        np.maximum(logs, np.log(np.finfo(float).tiny), out=logs)
        logs /= np.minimum(logs.sum(1, keepdims=True), -1e-300) if self.norm else -1
        self.feature_log_prob_ = logs

    def _log_priors(self) -> Array:
        return super()._log_priors() if len(self.classes_) == 1 else np.zeros(len(self.classes_))


def _beside_absence(present: Array, absent: Array) -> tuple[Array, Array]:
    """Overwrites `absent`: on a large vocabulary, fresh memory is much of a prediction's cost."""
    all_absent = absent.sum(1)
    return np.subtract(present, absent, out=absent), all_absent


class BernoulliNB(CountingNB):
    """Naive Bayes for features that are present or absent.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If false, `alpha` is raised to 1e-10.
    fit_prior : bool, default=True
        If false, the classes are equally likely.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, in place of their shares of the training weight.
    binarize : float or None, default=0.0
        A greater value is present. With None, X must be 0 or 1 already.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.naive_bayes import BernoulliNB
    >>> BernoulliNB().fit([[1, 0], [0, 1]], [0, 1]).predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    _rules = CountingNB._rules | {"binarize": params.NONE | params.real(0)}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.binarize is None
        return tags

    def _encoder(self, d: int) -> Encode:
        return None if self.binarize is None else partial(binarised, threshold=self.binarize)

    def _adopt(self, statistics: Counts, dtype: Any) -> None:
        self._adopt_priors(statistics.classes)
        alpha, self.feature_count_ = self._alpha(), statistics.features
        logs = log_shares(statistics.features, alpha, statistics.classes[:, None] + 2 * alpha)
        if self.binarize is None and logs.max() > 1e-9:
            raise ValueError(
                f"With binarize=None X must be 0 or 1, but column {logs.max(0).argmax()} is not."
            )
        self.feature_log_prob_ = logs

    def _form(self, d: int) -> Linear:
        present = self._log_probabilities(d)
        return linear_form(_beside_absence, self._log_priors(), present, log_complements(present))
