from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.inputs import check_columns, check_matrix, to_numbers
from fastml._api.scores import ClassifierMixin
from fastml._api.targets import check_labels
from fastml._api.wrapping import PROBABILISTIC, fitted_copy
from fastml._engines.matrix import to_scipy
from fastml._kernels.rows import Array
from fastml.decision._posteriors import (
    PRIORS,
    check_priors,
    class_shares,
    log_posteriors,
    training_priors,
)
from fastml.decision._rules import reweigh

_MEMBERS = params.Rule(
    lambda members: (
        isinstance(members, list | tuple)
        and all(isinstance(member, list | tuple) and len(member) == 3 for member in members)
        and all(isinstance(name, str) and PROBABILISTIC.allows(model) for name, model, _ in members)
        and 0 < len({name for name, _, _ in members}) == len(members)
    ),
    "a list of (name, classifier with predict_proba, columns) with distinct names",
)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """A member counts columns among its own, so its errors must say whose they are."""
    try:
        yield
    except ValueError as error:
        error.add_note(f"Raised by the classifier {name!r}, on its own columns of X.")
        raise


def _take(X: Any, columns: Array) -> Any:
    index = columns.tolist()
    return X.iloc[:, index] if hasattr(X, "iloc") else X[:, index]


class CombinedClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Combine classifiers that see different features, taken as independent within each class.

    Their posteriors are multiplied, and the class priors counted once.

    Parameters
    ----------
    estimators : list of (name, classifier, columns)
        Columns are positions, names, a slice or a mask, and no two classifiers may share one. A
        single position or name gives the classifier a vector, as a text vectoriser needs.
    priors : array of shape (n_classes,) or dict by label, optional
        The classes' shares in use; by default their shares of the training weight.

    Attributes
    ----------
    estimators_ : list of fitted copies
    columns_ : list of ndarray
    classes_, priors_ : ndarray of shape (n_classes,)
    training_priors_ : ndarray of shape (n_estimators, n_classes)
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.decision import CombinedClassifier
    >>> from fastml.naive_bayes import BernoulliNB, GaussianNB
    >>> model = CombinedClassifier([("blood", GaussianNB(), [0]), ("scan", BernoulliNB(), [1])])
    >>> model.fit([[0, 0], [2, 0], [4, 1], [6, 1]], [0, 0, 1, 1]).predict_proba([[3, 1]])
    array([[0.25, 0.75]])
    """

    _rules: ClassVar[dict[str, params.Rule]] = {"estimators": _MEMBERS, "priors": PRIORS}

    def __init__(self, estimators: Any, priors: Any = None) -> None:
        self.estimators = estimators
        self.priors = priors

    @classmethod
    def _warmup_example(cls) -> None:
        return None

    def _named(self) -> dict[str, Any]:
        valid = _MEMBERS.allows(self.estimators)
        return {name: model for name, model, _ in self.estimators} if valid else {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also each classifier by its name, and its parameters as name__parameter."""
        found = super().get_params(deep)
        for name, model in self._named().items() if deep else ():
            found |= {name: model} | {f"{name}__{k}": v for k, v in model.get_params().items()}
        return found

    def set_params(self, **changes: Any) -> Self:
        """Set any of the parameters that `get_params` lists."""
        self.estimators = changes.pop("estimators", self.estimators)
        if changes.keys() & self._named():
            self.estimators = [(n, changes.pop(n, model), c) for n, model, c in self.estimators]
        return super().set_params(**changes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [get_tags(model).input_tags for model in self._named().values()]
        tags.input_tags.sparse = all(member.sparse for member in members)
        tags.input_tags.allow_nan = all(member.allow_nan for member in members)
        return tags

    def _table(self, X: Any, reset: bool) -> Any:
        """X in a form whose columns can be picked. Its values are for the members to check."""
        if sp.issparse(X):
            X = to_scipy(check_matrix(X, finite=False))
        elif not hasattr(X, "columns") and not (isinstance(X, np.ndarray) and X.ndim == 2):
            X = to_numbers(X, "X")
        check_columns(self, X, X.shape[1], reset)
        return X

    def _positions(self, name: str, columns: Any, shape: tuple[int, int]) -> Array:
        names = {column: at for at, column in enumerate(getattr(self, "feature_names_in_", ()))}
        try:
            if not isinstance(columns, slice):
                columns = np.asarray(columns)
                if columns.dtype.kind in "OU":
                    columns = np.vectorize(names.__getitem__, [int])(columns)
            positions = np.asarray(np.arange(shape[1])[columns])
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(
                f"The columns of {name!r} in estimators are not in X: {error}"
            ) from None
        if not positions.size:
            raise ValueError(
                f"X has {shape[1]} feature(s) (shape={shape}) while a minimum of 1 is required "
                f"for each classifier; {name!r} gets none."
            )
        return positions

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a copy of each classifier to its columns."""
        X = self._table(X, reset=True)
        labels = check_labels(y, X.shape[0])
        self.columns_ = [self._positions(name, own, X.shape) for name, _, own in self.estimators]
        if (uses := np.bincount(np.hstack(self.columns_))).max() > 1:
            raise ValueError(
                f"estimators use column {uses.argmax()} twice, and would count it twice."
            )
        self.estimators_ = []
        for (name, model, _), columns in zip(self.estimators, self.columns_, strict=True):
            with _blaming(name):
                self.estimators_.append(
                    fitted_copy(model, _take(X, columns), labels, sample_weight)
                )
        self.classes_ = np.asarray(self.estimators_[0].classes_)
        if not all(np.array_equal(model.classes_, self.classes_) for model in self.estimators_):
            raise ValueError("The classifiers in estimators must have the same classes_.")
        self.training_priors_ = np.array(
            [training_priors(model, labels, sample_weight) for model in self.estimators_]
        )
        shares = class_shares(self.classes_, labels, sample_weight)
        priors = shares if self.priors is None else self.priors
        self.priors_ = check_priors(priors, self.classes_, "priors")
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's posterior given all the classifiers' columns."""
        self._require_fitted()
        X, logs = self._table(X, reset=False), []
        for member, model, own in zip(
            self.estimators, self.estimators_, self.columns_, strict=True
        ):
            with _blaming(member[0]):
                logs.append(log_posteriors(model, _take(X, own)))
        trained = self._fitted_array("training_priors_", (len(logs), len(self.classes_)))
        return reweigh(logs, list(trained), self.priors_)

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class."""
        picks = self.predict_proba(X).argmax(1)
        return self.classes_.take(picks)
