from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.inputs import require_finite
from fastml._api.scores import ClassifierMixin, RegressorMixin
from fastml._api.seeds import as_random_state
from fastml._engines import adaboost
from fastml._engines.softmax import softmax, two_class_probabilities
from fastml._engines.tree_predictor import Predictor
from fastml._kernels.rows import Array
from fastml._runtime.pool import map_blocks
from fastml.ensemble._members import Members
from fastml.ensemble._weak_learners import (
    ClonedLearners,
    TreeLearners,
    is_own_tree,
    rows_for_any_learner,
)
from fastml.metrics import accuracy_score, r2_score
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._model import checked_trees, read_rows, walk


class BaseAdaBoost(Members, Estimator):
    _rules = {  # noqa: RUF012
        "estimator": params.NONE | params.has_methods("fit", "predict"),
        "n_estimators": params.integer(1),
        "learning_rate": params.POSITIVE,
        "random_state": params.RANDOM_STATE,
    }
    estimator_params = ()

    estimator: Any
    staged_predict: Callable[[Any], Iterator[Array]]

    def _learners(self, default: Any, *arguments: Any) -> TreeLearners | ClonedLearners:
        self.estimator_ = default if self.estimator is None else self.estimator
        self._on_trees = is_own_tree(self.estimator_, is_classifier(self))
        return (TreeLearners if self._on_trees else ClonedLearners)(self, *arguments)

    def _keep(self, rounds: adaboost.Rounds) -> None:
        self.estimators_, self.estimator_weights_, self.estimator_errors_ = rounds

    def _rows(self, X: Any) -> Any:
        self._require_fitted()
        return read_rows(self, X) if self._on_trees else rows_for_any_learner(self, X, reset=False)

    def _weights(self) -> Array:
        """The weight of each round played."""
        weights = np.asarray(self.estimator_weights_, np.float64)[: len(self.estimators_)]
        if weights.shape != (len(self.estimators_),):
            raise ValueError("estimator_weights_ needs an entry for each of estimators_.")
        return weights

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        metric = accuracy_score if is_classifier(self) else r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> Array:
        """The learners' importances, averaged by the weights of their rounds."""
        self._require_fitted()
        weights = self._weights() if self._weights().any() else np.ones(len(self))
        rounds = zip(weights, self, strict=True)
        return sum(weight * own.feature_importances_ for weight, own in rounds) / weights.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        if hasattr(self.estimator, "__sklearn_tags__"):
            accepted = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = accepted.sparse, accepted.allow_nan
        return tags


class AdaBoostClassifier(ClassifierMixin, BaseAdaBoost):
    """AdaBoost for two or more classes, by the SAMME algorithm.

    Parameters
    ----------
    estimator : classifier that takes `sample_weight`, default=None
        None is a tree of depth 1. With a fastml tree, X is encoded once for all rounds.
    n_estimators : int, default=50
        The most rounds. Boosting ends early on a learner that is perfect, or no better than chance.
    learning_rate : float, default=1.0
        The factor on the weight of each round.
    random_state : int, RandomState or None
        Seeds each round's learner.

    Attributes
    ----------
    estimator_ : classifier
        The template of the learners.
    estimators_ : list of classifiers
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 for the rounds after an early end.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    feature_importances_ : ndarray of shape (n_features,)
        The learners' importances, averaged by the weights of their rounds.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 1, 0, 0]
    >>> AdaBoostClassifier(random_state=0).fit(X, y).predict(X)
    array([0, 0, 1, 1, 0, 0])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost on any X that the learner takes."""
        if self.estimator is not None and not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(f"{type(self.estimator).__name__} doesn't support sample_weight.")
        stump, random = DecisionTreeClassifier(max_depth=1), as_random_state(self.random_state)
        learners = self._learners(stump, X, y, sample_weight, random)
        self.classes_ = np.asarray(learners.classes)
        self.n_classes_ = len(self.classes_)
        self._keep(
            adaboost.samme(
                learners.classify, learners.weights, self.n_classes_, self.n_estimators,
                self.learning_rate,
            )
        )  # fmt: skip
        if not self.estimators_:
            raise ValueError("The first learner is worse than random, so it cannot be boosted.")
        return self

    def _ballots(self, codes: Array) -> Array:
        """What a vote for each class code adds to the decision function."""
        if self.n_classes_ <= 2:
            return (4.0 * codes - 2)[:, None] * (self.n_classes_ - 1)
        return np.where(codes[:, None] == np.arange(self.n_classes_), 1, -1 / (self.n_classes_ - 1))

    def _predictor(self, weights: Array) -> Predictor:
        trees = tuple([learner.tree_ for learner in self.estimators_])

        def build() -> Predictor:
            votes = (self._ballots(tree.leaf_value.argmax(axis=1)) for tree in checked_trees(trees))
            return Predictor(trees, list(map(np.multiply, votes, weights)))

        # Weights may be edited in place, so they are compared by value.
        cache: dict[bytes, Predictor] = self._derived("votes", trees, dict)
        if (predictor := cache.get(weights.tobytes())) is None:
            cache.clear()
            predictor = cache[weights.tobytes()] = build()
        return predictor

    def _running_votes(self, X: Any, weights: Array) -> Iterator[Array]:
        """One array, to which each round's votes are added in turn."""
        votes = np.zeros((X.shape[0], self.n_classes_ if self.n_classes_ > 2 else 1))
        predictor = self._predictor(weights) if self._on_trees else None
        for index, learner in enumerate(self.estimators_):
            if predictor is None:
                codes = np.searchsorted(self.classes_, np.ravel(learner.predict(X)))
                votes += weights[index] * self._ballots(codes)
            elif predictor.add(X, votes, index, index + 1) and index == 0:
                require_finite(X, allow_nan=True)
            yield votes

    def _decision(self, votes: Array, weight: float) -> Array:
        return (votes.ravel() if self.n_classes_ == 2 else votes) / weight

    def _labels(self, decision: Array) -> Array:
        return self.classes_.take(decision > 0 if decision.ndim == 1 else decision.argmax(axis=1))

    def _probabilities(self, decision: Array) -> Array:
        if decision.ndim == 1:
            return two_class_probabilities(decision)
        return softmax(decision / max(self.n_classes_ - 1, 1))

    def decision_function(self, X: Any) -> Array:
        """The weighted mean vote for each class; with two classes, the second's lead."""
        X, weights = self._rows(X), self._weights()
        if self._on_trees:
            votes = walk(self._predictor(weights), X)
        else:
            *_, votes = self._running_votes(X, weights)
        return self._decision(votes, weights.cumsum()[-1])

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        X, weights = self._rows(X), self._weights()
        yield from map(self._decision, self._running_votes(X, weights), weights.cumsum())

    def predict(self, X: Any) -> Array:
        """The class with the weightiest votes."""
        return self._labels(self.decision_function(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from map(self._labels, self.staged_decision_function(X))

    def predict_proba(self, X: Any) -> Array:
        """The softmax of the decision function, over one less than the number of classes."""
        return self._probabilities(self.decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        yield from map(self._probabilities, self.staged_decision_function(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """AdaBoost.R2: the weighted median of regressors, each fitted on a weighted bootstrap sample.

    Parameters
    ----------
    estimator : regressor, default=None
        None is a tree of depth 3. With a fastml tree, X is encoded once for all rounds.
    n_estimators : int, default=50
        The most rounds. Boosting ends early on a learner whose mean loss is 0, or 0.5 or more.
    learning_rate : float, default=1.0
        The factor on the weight of each round.
    loss : {"linear", "square", "exponential"}, default="linear"
        Of a row's error, as a share of the largest.
    random_state : int, RandomState or None
        Seeds each round's sample and learner.

    Attributes
    ----------
    estimator_ : regressor
        The template of the learners.
    estimators_ : list of regressors
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 for the rounds after an early end.
    feature_importances_ : ndarray of shape (n_features,)
        The learners' importances, averaged by the weights of their rounds.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostRegressor
    >>> X, y = [[x] for x in range(40)], [2] * 20 + [5] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[3], [35]])
    array([2., 5.])
    """

    _rules = BaseAdaBoost._rules | {"loss": params.one_of(*adaboost.LOSS_POWERS)}

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost on any X that the learner takes."""
        default, random = DecisionTreeRegressor(max_depth=3), as_random_state(self.random_state)
        learners = self._learners(default, X, y, sample_weight, random)
        self._keep(
            adaboost.r2(
                learners.regress, learners.weights, random, self.loss, self.n_estimators,
                self.learning_rate,
            )
        )  # fmt: skip
        return self

    def _each_prediction(self, X: Any) -> Array:
        """Of shape (rows, rounds)."""
        X = self._rows(X)
        if not self._on_trees:
            return np.column_stack([learner.predict(X) for learner in self.estimators_])
        trees = tuple([learner.tree_ for learner in self.estimators_])
        predictor = self._derived(
            "each", trees, lambda: Predictor(checked_trees(trees), columns=range(len(trees)))
        )
        return walk(predictor, X)

    def _medians(self, predictions: Array) -> Array:
        weights = self._weights()
        blocks = map_blocks(
            lambda start, stop: adaboost.weighted_medians(predictions[start:stop], weights),
            len(predictions),
            20 * predictions.shape[1],
        )
        return np.concatenate(blocks)

    def predict(self, X: Any) -> Array:
        """The weighted median of the learners' predictions."""
        return self._medians(self._each_prediction(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        predictions = self._each_prediction(X)
        for played in range(1, predictions.shape[1] + 1):
            yield self._medians(predictions[:, :played])
