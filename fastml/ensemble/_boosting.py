"""Gradient boosting on histograms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._api import params
from fastml._api.scores import ClassifierMixin, RegressorMixin
from fastml._api.targets import check_labels, check_targets, class_weights, codes_in, encode_labels
from fastml._engines.binning import Sample
from fastml._engines.softmax import softmax, two_class_probabilities
from fastml._kernels.losses import Loss, named_loss
from fastml._kernels.rows import Array
from fastml.ensemble._boosting_base import BaseHistGradientBoosting


class HistGradientBoostingRegressor(RegressorMixin, BaseHistGradientBoosting):
    """Gradient-boosted regression trees on binned features, with gaps and categories.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma"}
        By default the first. The last two model the logarithm of the mean.
    quantile : float, optional
        The level, from 0 to 1, that the quantile loss estimates.
    learning_rate : float, default=0.1
        The factor on the values of the leaves.
    max_iter : int, default=100
        The most rounds.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree. The leaf with the greatest gain is split first.
    max_depth : int, optional
        The most splits between a root and a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0
        Added to the curvature of each leaf.
    max_features : float, default=1.0
        The share of the features, drawn afresh for each node, that its split may use.
    max_bins : int, default=255
        The most bins or categories of a feature. Missing values get one more.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.
    monotonic_cst : array-like or dict, optional
        For each feature, or by name, 1 if the prediction must rise with it, -1 to fall, or 0.
    interaction_cst : "pairwise", "no_interactions" or list of groups of indices, optional
        The features that may meet in one branch. Those in no group form a group of their own.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted model.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early with more than 10,000 rows, or with `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or with None the model's `score`.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping. None watches the training rows.
    n_iter_no_change : int, default=10
        Stop once none of so many rounds beats the score before them by more than `tol`.
    tol : float, default=1e-7
        The least rise of the score that counts.
    verbose : int, default=0
        1 prints a summary, and 2 a line for each round.
    random_state : int or RandomState, optional
        Draws held-out rows, features, and the rows that place the bins of large data.

    Attributes
    ----------
    n_iter_, n_trees_per_iteration_ : int
        The rounds done, and the trees in each.
    trees_ : tuple of Tree
        Round after round. Leaf values include the learning rate.
    baseline_ : ndarray of shape (n_trees_per_iteration_,)
        The score to which the trees add.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the gain of all splits.
    do_early_stopping_ : bool
        What `early_stopping` came to.
    train_score_, validation_score_ : ndarray
        With early stopping, the score before the first round and after each; a loss is negated.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.ensemble import HistGradientBoostingRegressor
    >>> X, y = [[x] for x in range(100)], [1.0] * 50 + [3.0] * 50
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[10], [90]]).round(2)
    array([1., 3.])
    """

    _rules = BaseHistGradientBoosting._rules | {
        "loss": params.one_of("squared_error", "absolute_error", "quantile", "poisson", "gamma"),
        "quantile": params.NONE | params.real(0, 1, "()"),
    }
    _log_link: bool

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _read_targets(self, y: Any, n_rows: int, reset: bool, name: str) -> Array:
        self.n_trees_per_iteration_, targets = 1, check_targets(y, n_rows, name=name)
        if self.loss in ("poisson", "gamma"):
            wrong = targets < 0 if self.loss == "poisson" else targets <= 0
            if wrong.any():
                wanted = "non-negative" if self.loss == "poisson" else "strictly positive"
                raise ValueError(
                    f"loss={self.loss!r} requires {wanted} {name}, but row {wrong.argmax()} holds "
                    f"{targets[wrong.argmax()]}."
                )
        return targets

    def _choose_loss(self, training: Sample, warm: bool) -> Loss:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError("loss='quantile' requires the parameter quantile.")
        if self.loss == "poisson" and not training.y.any():
            raise ValueError("loss='poisson' requires a positive y among the training rows.")
        log_link = self.loss in ("poisson", "gamma")
        if warm and log_link != self._log_link:
            raise ValueError(f"A warm start cannot change the link, as loss={self.loss!r} would.")
        self._log_link = log_link
        return named_loss(self.loss, self.quantile or 0.0)

    def _means(self, scores: Array) -> Array:
        return np.exp(scores.ravel()) if self._log_link else scores.ravel()

    def predict(self, X: Any) -> Array:
        """The mean, or the quantile, of y for each row."""
        return self._means(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from map(self._means, self._staged_scores(X))


class HistGradientBoostingClassifier(ClassifierMixin, BaseHistGradientBoosting):
    """Gradient-boosted trees on binned features: one a round, or with over two classes one each.

    Parameters
    ----------
    loss : "log_loss"
        Logistic for two classes, and softmax for more.
    learning_rate : float, default=0.1
        The factor on the values of the leaves.
    max_iter : int, default=100
        The most rounds.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree. The leaf with the greatest gain is split first.
    max_depth : int, optional
        The most splits between a root and a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0
        Added to the curvature of each leaf.
    max_features : float, default=1.0
        The share of the features, drawn afresh for each node, that its split may use.
    max_bins : int, default=255
        The most bins or categories of a feature. Missing values get one more.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.
    monotonic_cst : array-like or dict, optional
        For each feature, or by name, 1 if the prediction must rise with it, -1 to fall, or 0.
    interaction_cst : "pairwise", "no_interactions" or list of groups of indices, optional
        The features that may meet in one branch. Those in no group form a group of their own.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted model.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early with more than 10,000 rows, or with `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or with None the model's `score`.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping. None watches the training rows.
    n_iter_no_change : int, default=10
        Stop once none of so many rounds beats the score before them by more than `tol`.
    tol : float, default=1e-7
        The least rise of the score that counts.
    verbose : int, default=0
        1 prints a summary, and 2 a line for each round.
    random_state : int or RandomState, optional
        Draws held-out rows, features, and the rows that place the bins of large data.
    class_weight : dict or "balanced", optional
        A factor on the weights of each class's rows.

    Attributes
    ----------
    classes_ : ndarray
    n_iter_, n_trees_per_iteration_ : int
        The rounds done, and the trees in each.
    trees_ : tuple of Tree
        Round after round. Leaf values include the learning rate.
    baseline_ : ndarray of shape (n_trees_per_iteration_,)
        The score to which the trees add.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the gain of all splits.
    do_early_stopping_ : bool
        What `early_stopping` came to.
    train_score_, validation_score_ : ndarray
        With early stopping, the score before the first round and after each; a loss is negated.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.ensemble import HistGradientBoostingClassifier
    >>> X, y = [[x] for x in range(100)], ["low"] * 50 + ["high"] * 50
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[10], [90]]).tolist()
    ['low', 'high']
    """

    _rules = BaseHistGradientBoosting._rules | {
        "loss": params.one_of("log_loss"),
        "class_weight": params.CLASS_WEIGHT,
    }
    classes_: Array

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight

    def _read_targets(self, y: Any, n_rows: int, reset: bool, name: str) -> Array:
        labels = check_labels(y, n_rows, name=name)
        if not reset:
            return codes_in(self.classes_, labels, name)
        self.classes_, codes = encode_labels(labels)
        self.n_trees_per_iteration_ = len(self.classes_) if len(self.classes_) > 2 else 1
        return codes

    def _training_weights(self, y: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return weights
        weights = np.ones(len(y)) if weights is None else weights
        weighted: Array = (
            weights * class_weights(self.class_weight, self.classes_, y, np.sign(weights))[y]
        )
        if not weighted.any():
            raise ValueError("class_weight leaves no row with a weight above zero.")
        return weighted

    def _choose_loss(self, training: Sample, warm: bool) -> Loss:
        return named_loss("log_loss" if self.n_trees_per_iteration_ == 1 else "softmax")

    def _labels(self, scores: Array) -> Array:
        codes = scores.ravel() > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_.take(codes)

    def _probabilities(self, scores: Array) -> Array:
        if scores.shape[1] > 1:
            return softmax(scores)
        return two_class_probabilities(scores) if len(self.classes_) > 1 else np.ones_like(scores)

    def _decisions(self, scores: Array) -> Array:
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return self._labels(self._scores(X))

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return self._probabilities(self._scores(X))

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second class, or with more than two a score for each."""
        return self._decisions(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from map(self._labels, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        yield from map(self._probabilities, self._staged_scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        yield from map(self._decisions, self._staged_scores(X))
