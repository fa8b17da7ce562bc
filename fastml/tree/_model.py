"""Prediction for models that average trees: a forest, or a single tree."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._api.base import Estimator
from fastml._api.categories import check_table
from fastml._api.inputs import require_finite
from fastml._api.scores import ClassifierMixin, RegressorMixin
from fastml._api.sparse_results import csr_result
from fastml._engines.tree import Tree
from fastml._engines.tree_predictor import PathFinder, Predictor, leaf_finder
from fastml._kernels.rows import Array, Csr, Matrix
from fastml.tree._training import Training

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FEW_ROWS = 10_000


def read_rows(model: Estimator, X: Any, sparse: bool = True) -> Any:
    """Checked rows for a predictor, which itself notices infinity in dense ones: see `walk`."""
    state = model.__dict__
    if (
        type(X) is np.ndarray
        and X.dtype in _FLOATS
        and X.shape[1:] == (state.get("n_features_in_"),)
        and 0 < len(X) <= _FEW_ROWS
        and X.flags.carray
        and state.get("categories_") is None
        and "feature_names_in_" not in state
    ):
        return X  # the full check would take as long as the prediction
    X = check_table(model, X, reset=False, sparse=sparse, finite=False, keep_fortran=True)
    if isinstance(X, Csr):
        require_finite(X)
    return X


def walk(predictor: Predictor, X: Matrix) -> Array:
    sums = np.zeros((X.shape[0], predictor.width))
    if predictor.add(X, sums):
        require_finite(X, allow_nan=True)
    return sums


def checked_trees(trees: tuple[Any, ...]) -> tuple[Tree, ...]:
    if not trees or not all(isinstance(tree, Tree) for tree in trees):
        raise TypeError("The model needs at least one tree_, and each must be a fastml tree.")
    return trees


class TreeModel(MultiOutputMixin, Estimator):
    n_features_in_: int
    n_outputs_: int

    def _trees(self) -> tuple[Tree, ...]:
        raise NotImplementedError

    def _keep_outputs(self, data: Training) -> None:
        self.n_outputs_ = data.y.shape[1]

    def _predictor(self) -> Predictor:
        trees = self._trees()
        return self._derived("values", trees, lambda: Predictor(checked_trees(trees)))

    def _mean_values(self, X: Any) -> Array:
        """Of shape (rows, outputs × most classes)."""
        with self._threads():
            X, predictor = read_rows(self, X), self._predictor()
            sums = walk(predictor, X)
        if predictor.n_trees > 1:
            sums /= predictor.n_trees
        return sums

    def _leaves(self, X: Any) -> Array:
        with self._threads():
            X, trees = read_rows(self, X), self._trees()
            finder = self._derived("leaves", trees, lambda: leaf_finder(checked_trees(trees)))
            return walk(finder, X).astype(np.intp)

    def _paths(self, X: Any) -> tuple[Any, Array]:
        """A CSR matrix that marks the nodes each row passes, and each tree's first column."""
        leaves, trees = self._leaves(X), self._trees()
        finder = self._derived("paths", trees, lambda: PathFinder(trees))
        nodes, starts = finder.paths(leaves)
        marks = np.ones(len(nodes), np.intp), nodes, starts
        return csr_result(marks, (len(leaves), int(finder.roots[-1]))), finder.roots.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class TreeClassifier(ClassifierMixin, TreeModel):
    classes_: Any
    n_classes_: Any

    def _keep_outputs(self, data: Training) -> None:
        super()._keep_outputs(data)
        classes = data.classes or []
        self.classes_ = classes[0] if self.n_outputs_ == 1 else classes
        self.n_classes_ = len(classes[0]) if self.n_outputs_ == 1 else data.n_classes

    def _shares(self, X: Any) -> Any:
        shares = self._mean_values(X)
        if self.n_outputs_ == 1:
            return shares
        shares = shares.reshape(len(shares), self.n_outputs_, -1)
        return [shares[:, output, :count] for output, count in enumerate(self.n_classes_)]

    def _labels(self, X: Any) -> Array:
        shares = self._shares(X)
        if self.n_outputs_ == 1:
            return np.asarray(self.classes_).take(shares.argmax(axis=1))
        pairs = zip(self.classes_, shares, strict=True)
        return np.column_stack([classes.take(own.argmax(axis=1)) for classes, own in pairs])

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        shares = self._shares(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else [np.log(own) for own in shares]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, TreeModel):
    def _targets(self, X: Any) -> Array:
        means = self._mean_values(X)
        return means.ravel() if self.n_outputs_ == 1 else means
