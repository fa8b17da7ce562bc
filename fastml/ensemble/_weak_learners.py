"""How AdaBoost fits a round: a fastml tree on columns encoded once, or a clone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from fastml._api.base import Estimator
from fastml._api.inputs import check_columns, check_weights
from fastml._api.targets import check_labels, check_targets, encode_labels
from fastml._engines.stump_screen import stump_screen
from fastml._engines.tree import Tree
from fastml._engines.tree_growth import Grower
from fastml._engines.tree_predictor import Predictor
from fastml._ext.resampling import count_rows
from fastml._kernels.rows import Array
from fastml.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    _training,
)

# Exact types: a subclass may fit or predict in its own way.
_OWN_TREES = {
    True: (DecisionTreeClassifier, ExtraTreeClassifier),
    False: (DecisionTreeRegressor, ExtraTreeRegressor),
}


def is_own_tree(learner: Any, classify: bool) -> bool:
    return type(learner) in _OWN_TREES[classify]


def rows_for_any_learner(ensemble: Estimator, X: Any, reset: bool) -> Any:
    """Check only the shape and the names; what values are allowed is up to the learner."""
    if hasattr(X, "columns"):
        check_columns(ensemble, X, len(X.columns), reset)
        return X
    return validate_data(
        ensemble, X, reset=reset, accept_sparse=["csr", "csc"], allow_nd=True, dtype=None,
        ensure_all_finite=False,
    )  # fmt: skip


class TreeLearners:
    def __init__(self, ensemble: Any, X: Any, y: Any, sample_weight: Any, random: Any) -> None:
        template = ensemble.estimator_
        template._check_params()
        data = _training.read_training(
            ensemble, X, y, sample_weight, categorical_features=template.categorical_features,
            classify=is_classifier(ensemble), multi_output=False,
        )  # fmt: skip
        plan = _training.make_plan(template, data)
        self.weights, self.classes = data.weights, data.classes and data.classes[0]
        self._X, self._y, self._random = data.X, data.y.ravel(), random
        self._finite = False  # until the first prediction has looked
        encoded = data.encode(plan)
        self._grower = Grower(encoded, data.y, data.n_classes, plan)
        self._screen = stump_screen(encoded, self._y, plan) if is_classifier(ensemble) else None
        self._member, self._factors = (
            template._as_member(ensemble, data),
            template._class_factors(data),
        )
        # Only limits on rows can tell a row drawn twice from one of weight 2.
        self._repeats = plan.min_samples_leaf > 1 or plan.min_samples_split > 2

    def _predict(self, tree: Tree, outputs: Array) -> Array:
        out = np.zeros((len(self._y), 1))
        self._finite = not Predictor([tree], [outputs]).add(self._X, out, finite=self._finite)
        return out.ravel()

    def classify(self, weights: Array) -> tuple[Any, Array]:
        seed = _training.seed_of(self._random)
        weights = weights if self._factors is None else weights * self._factors
        outdone = self._screen.outdone(weights) if self._screen else None
        tree = self._grower.grow(weights, seed, outdone=outdone)
        if tree.leaf_samples.sum() == len(weights):
            mistakes = self._grower.mistakes(tree)
        else:
            mistakes = self._predict(tree, tree.leaf_value.argmax(axis=1)[:, None]) != self._y
        return self._member._with_tree(tree, seed), mistakes

    def regress(self, draw: Callable[[], Array]) -> tuple[Any, Array]:
        seed = _training.seed_of(self._random)
        tree = self._grower.grow(count_rows(draw(), len(self._y)), seed, self._repeats)
        return self._member._with_tree(tree, seed), self._predict(tree, tree.leaf_value) - self._y


class ClonedLearners:
    def __init__(self, ensemble: Any, X: Any, y: Any, sample_weight: Any, random: Any) -> None:
        self._template, self._random = ensemble.estimator_, random
        self._X = rows_for_any_learner(ensemble, X, reset=True)
        n_rows, classify = self._X.shape[0], is_classifier(ensemble)
        self._y = (check_labels if classify else check_targets)(y, n_rows)
        self.weights = check_weights(sample_weight, n_rows)
        self.classes = encode_labels(self._y)[0] if classify else None
        ensemble.is_categorical_ = ensemble.categories_ = None

    def _new(self) -> Any:
        learner = clone(self._template)
        names = [name for name in learner.get_params() if name.split("__")[-1] == "random_state"]
        if names:
            learner.set_params(**{name: _training.seed_of(self._random) for name in sorted(names)})
        return learner

    def classify(self, weights: Array) -> tuple[Any, Array]:
        learner = self._new()
        learner.fit(self._X, self._y, sample_weight=weights.copy())
        return learner, np.ravel(learner.predict(self._X)) != self._y

    def regress(self, draw: Callable[[], Array]) -> tuple[Any, Array]:
        learner, rows = self._new(), draw()
        learner.fit(getattr(self._X, "iloc", self._X)[rows], self._y[rows])
        return learner, np.ravel(learner.predict(self._X)) - self._y
